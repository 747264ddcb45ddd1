/* What UCX links against and the simulated driver lacks. This is built as NVML, which UCX loads beside the
 * driver. It declares its own prototypes, since nearly every call is only refused. */
#include <string.h>

enum { NOT_SUPPORTED = 801, NVML_DRIVER_NOT_LOADED = 9, UUID_BYTES = 16 };

#define EXPORTED __attribute__((visibility("default")))
#define ANSWERS(name, result) \
    EXPORTED int name(void);  \
    int name(void)            \
    {                         \
        return result;        \
    }

ANSWERS(nvmlInit_v2, NVML_DRIVER_NOT_LOADED)
ANSWERS(nvmlShutdown, 0)
ANSWERS(cuMemExportToShareableHandle, NOT_SUPPORTED)
ANSWERS(cuMemImportFromShareableHandle, NOT_SUPPORTED)
ANSWERS(cuMemPoolExportPointer, NOT_SUPPORTED)
ANSWERS(cuMemPoolExportToShareableHandle, NOT_SUPPORTED)
ANSWERS(cuMemPoolImportFromShareableHandle, NOT_SUPPORTED)
ANSWERS(cuMemPoolImportPointer, NOT_SUPPORTED)
ANSWERS(cuMemRangeGetAttribute, NOT_SUPPORTED)
ANSWERS(cuStreamAddCallback, NOT_SUPPORTED)

EXPORTED const char *nvmlErrorString(int error);
EXPORTED int cuDeviceGetUuid_v2(char *uuid, int device);
EXPORTED int cuMemGetAllocationPropertiesFromHandle(int *properties, unsigned long long page);

const char *nvmlErrorString(int error)
{
    return error ? "the simulator has no NVML" : "success";
}

int cuDeviceGetUuid_v2(char *uuid, int device)
{
    memset(uuid, 1 + device, UUID_BYTES);
    return 0;
}

/* The first members of CUmemAllocationProp: a pinned page, with no handle type, on device 0. */
int cuMemGetAllocationPropertiesFromHandle(int *properties, unsigned long long page)
{
    (void)page;
    memcpy(properties, (int[]){1, 0, 1, 0}, 4 * sizeof *properties);
    return 0;
}
