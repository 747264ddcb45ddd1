/* Starting the driver, and what devices say of themselves. */
#include "sim/stream.h"

#include <stdio.h>

CUresult sim_cuInit(unsigned flags)
{
    TRY(valid(flags == 0));
    if (!setting(FOREBAY_SIM_DEVICES))
        return CUDA_ERROR_NO_DEVICE;
    process_start();
    return CUDA_SUCCESS;
}

CUresult sim_cuDriverGetVersion(int *version)
{
    TRY(valid(version));
    *version = (int)setting(FOREBAY_SIM_DRIVER_VERSION);
    return CUDA_SUCCESS;
}

CUresult device_check(CUdevice device)
{
    return device >= 0 && (uint64_t)device < setting(FOREBAY_SIM_DEVICES) ? CUDA_SUCCESS
                                                                          : CUDA_ERROR_INVALID_DEVICE;
}

bool device_reaches(CUdevice device, CUdevice peer)
{
    return device == peer || setting(FOREBAY_SIM_PEER_ACCESS);
}

CUresult sim_cuDeviceGet(CUdevice *device, int ordinal)
{
    TRY(valid(device));
    TRY(device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGetCount(int *count)
{
    TRY(valid(count));
    *count = (int)setting(FOREBAY_SIM_DEVICES);
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGetName(char *name, int length, CUdevice device)
{
    TRY(valid(name && length > 0));
    TRY(device_check(device));
    snprintf(name, (size_t)length, "forebay simulated device");
    return CUDA_SUCCESS;
}

static int attribute_of(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        return (int)setting(FOREBAY_SIM_VMM);
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
        return (int)setting(FOREBAY_SIM_HOST_POINTERS);
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return 9;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return 1024;
    default:
        return 0;
    }
}

CUresult sim_cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    TRY(valid(value));
    TRY(device_check(device));
    *value = attribute_of(attribute);
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    TRY(valid(bytes));
    TRY(device_check(device));
    *bytes = setting(FOREBAY_SIM_MEMORY_MIB) * MIB;
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    TRY(valid(can));
    TRY(device_check(device));
    TRY(device_check(peer));
    *can = device != peer && device_reaches(device, peer);
    return CUDA_SUCCESS;
}
