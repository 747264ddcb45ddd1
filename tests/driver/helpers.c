#include "helpers.h"

#include <dlfcn.h>

void *find_call(const char *name, int version, bool per_thread)
{
    PFN_cuGetProcAddress_v12000 resolve = dlsym(driver.library, "cuGetProcAddress_v2");
    cuuint64_t flags =
        per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    void *address = NULL;
    CHECK(resolve);
    CHECK_CUDA(resolve(name, &address, version, flags, NULL));
    return address;
}

void *device_memory(size_t bytes)
{
    CUdeviceptr ptr = 0;
    CHECK_CUDA(driver.cuMemAlloc(&ptr, bytes));
    return (void *)ptr;
}

void *pinned_memory(size_t bytes)
{
    void *ptr = NULL;
    CHECK_CUDA(driver.cuMemHostAlloc(&ptr, bytes, 0));
    return memset(ptr, 0, bytes);
}

unsigned long long id_of(CUstream stream)
{
    unsigned long long id = 0;
    CHECK_CUDA(driver.cuStreamGetId(stream, &id));
    return id;
}

char *reserve_addresses(size_t bytes)
{
    CUdeviceptr ptr = 0;
    CHECK_CUDA(driver.cuMemAddressReserve(&ptr, bytes, 0, 0, 0));
    return (char *)ptr;
}

CUmemGenericAllocationHandle new_page(size_t bytes)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemGenericAllocationHandle page = 0;
    CHECK_CUDA(driver.cuMemCreate(&page, bytes, &properties, 0));
    return page;
}

void map_page(void *at, size_t bytes, CUmemGenericAllocationHandle page)
{
    CUmemAccessDesc grant = {{.type = CU_MEM_LOCATION_TYPE_DEVICE}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK_CUDA(driver.cuMemMap((CUdeviceptr)at, bytes, 0, page, 0));
    CHECK_CUDA(driver.cuMemSetAccess((CUdeviceptr)at, bytes, &grant, 1));
}

void begin_capture(CUstream stream)
{
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraph end_capture(CUstream stream)
{
    CUgraph graph = NULL;
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    return graph;
}

CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec executable = NULL;
    CHECK_CUDA(driver.cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

CUstreamCaptureStatus capture_status(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CHECK_CUDA(driver.cuStreamIsCapturing(stream, &status));
    return status;
}

void set_capture_mode(CUstreamCaptureMode mode)
{
    CHECK_CUDA(driver.cuThreadExchangeStreamCaptureMode(&mode));
}

void follow(CUstream waiter, CUstream stream)
{
    CUevent event = test_record(stream);
    CHECK_CUDA(driver.cuStreamWaitEvent(waiter, event, 0));
    CHECK_CUDA(driver.cuEventDestroy(event));
}

void close_own_gate(void *gate)
{
    *(struct test_gate **)gate = test_gate_close(PTDS);
}

void take_report(forebay_sim_report_kind kind, const char *words)
{
    CHECK_CONTAINS(forebay_sim_report_text(), words);
    CHECK_GT(forebay_sim_reports(kind), 0);
    CHECK_EQ(forebay_sim_reports(kind == FOREBAY_SIM_RACE ? FOREBAY_SIM_MISUSE : FOREBAY_SIM_RACE), 0);
    forebay_sim_clear_reports();
}
