/* The CUDA driver, loaded on first use. Nothing links libcuda.
 * Every call is the legacy-stream form, so pass CU_STREAM_PER_THREAD by name. */
#ifndef FOREBAY_DRIVER_DRIVER_H
#define FOREBAY_DRIVER_DRIVER_H

#include "base/base.h"
#include "driver/calls.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <forebay/forebay.h>

/* CUgraphEdgeData, which headers before CUDA 12.3 lack. All zeros is an ordinary dependency. */
struct edge_data {
    unsigned char from_port, to_port, type, reserved[5];
};

/* cuda.h renames some calls by macro. The members are renamed alike, so driver.cuMemAlloc(...) works. */
struct driver {
#define DRIVER_MEMBER(name, version) PFN_##name##_v##version name;
    DRIVER_CALLS(DRIVER_MEMBER)
#undef DRIVER_MEMBER
    CUresult (*cuCtxRecordEvent)(CUcontext, CUevent); /* NULL before CUDA 12.5 */
    /* cuStreamGetCaptureInfo and cuGraphGetEdges with edge data. Both are NULL before CUDA 12.3. */
    CUresult (*get_capture_info_with_data)(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                           const CUgraphNode **, const struct edge_data **, size_t *);
    CUresult (*get_edges_with_data)(CUgraph, CUgraphNode *, CUgraphNode *, struct edge_data *, size_t *);
    /* cuStreamGetCtx, naming a green context apart from its primary one. NULL before CUDA 12.5. */
    CUresult (*get_stream_contexts)(CUstream, CUcontext *, void **green);
    int version; /* such as 13000 */
    bool simulated;
    void *library; /* from dlopen */
};

/* Written once, by the first driver_load that succeeds. */
extern struct driver driver;

/* Loads and initialises the driver that FOREBAY_DRIVER names: unset or "cuda" for libcuda.so.1, "sim" for
 * the simulated one, or a path. Cheap after the first success, and tried again after a failure.
 * FOREBAY_E_NO_DEVICE says which is missing: the library, a real one in place of the stub, or a device.
 * FOREBAY_E_SHUTDOWN once the process is over. */
forebay_status driver_load(void);

/* Before the first driver_load: take the calls from this cuGetProcAddress_v2, and open no library. */
void driver_set_resolver(PFN_cuGetProcAddress_v12000 resolver);

/* Keeps a message that names the call and the driver's error, and returns FOREBAY_E_CUDA. */
forebay_status driver_fail(CUresult result, const char *call) __attribute__((cold));

static inline forebay_status driver_status(CUresult result, const char *call)
{
    return likely(result == CUDA_SUCCESS) ? FOREBAY_OK : driver_fail(result, call);
}

/* Makes a call and gives its forebay_status. */
#define DRIVER(name, ...) driver_status(driver.name(__VA_ARGS__), #name)

/* False too if the driver will not say. */
static inline bool is_outside_capture(CUstream stream)
{
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

#endif
