/* The calls are looked up by hand, since the headers of CUDA 12.0 lack them. */
#include "test.h"

#include <dlfcn.h>

static void *find(const char *name)
{
    void *call = dlsym(driver.library, name);
    if (!call || driver.version < 12050)
        test_skip("green contexts need CUDA 12.5");
    return call;
}

CUstream test_green_stream(void)
{
    enum { RESOURCE_OF_PROCESSORS = 1, WITH_DEFAULT_STREAM = 1 };
    CUresult (*get_resource)(CUdevice, void *, int) = find("cuDeviceGetDevResource");
    CUresult (*describe)(void **, void *, unsigned) = find("cuDevResourceGenerateDesc");
    CUresult (*create)(void **, void *, CUdevice, unsigned) = find("cuGreenCtxCreate");
    CUresult (*create_stream)(CUstream *, void *, unsigned, int) = find("cuGreenCtxStreamCreate");
    uint64_t resource[128] = {0};
    void *description = NULL;
    void *green = NULL;
    CUstream stream = NULL;
    CHECK_CUDA(get_resource(0, resource, RESOURCE_OF_PROCESSORS));
    CHECK_CUDA(describe(&description, resource, 1));
    CHECK_CUDA(create(&green, description, 0, WITH_DEFAULT_STREAM));
    CHECK_CUDA(create_stream(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    return stream;
}
