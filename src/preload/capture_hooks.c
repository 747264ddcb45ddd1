/* The hooks on the calls that begin and end a graph capture. */
#include "preload/captures.h"
#include "preload/contexts.h"
#include "preload/real.h"

static void before_begin(void)
{
    /* The context needs a record so that its end is noticed, and a capturing thread must not make one. */
    contexts_current();
    captures_before_begin();
}

/* An end that fails has still ended the capture in some cases, and not in others. */
static CUresult after_end_call(CUresult result, CUstream stream)
{
    if (!result || !captures_include(stream))
        captures_end(stream);
    return result;
}

CUresult hook_cuStreamBeginCapture(CUstream stream)
{
    before_begin();
    return captures_after_begin(real.cuStreamBeginCapture(stream), or_legacy(stream));
}

CUresult hook_cuStreamBeginCapture_ptsz(CUstream stream)
{
    before_begin();
    return captures_after_begin(real.cuStreamBeginCapture_ptsz(stream), or_per_thread(stream));
}

CUresult hook_cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    before_begin();
    return captures_after_begin(real.cuStreamBeginCapture_v2(stream, mode), or_legacy(stream));
}

CUresult hook_cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode)
{
    before_begin();
    return captures_after_begin(real.cuStreamBeginCapture_v2_ptsz(stream, mode), or_per_thread(stream));
}

CUresult hook_cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                          const void *edges, size_t count, CUstreamCaptureMode mode)
{
    before_begin();
    CUresult result = real.cuStreamBeginCaptureToGraph(stream, graph, nodes, edges, count, mode);
    return captures_after_begin(result, or_legacy(stream));
}

CUresult hook_cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                               const void *edges, size_t count, CUstreamCaptureMode mode)
{
    before_begin();
    CUresult result = real.cuStreamBeginCaptureToGraph_ptsz(stream, graph, nodes, edges, count, mode);
    return captures_after_begin(result, or_per_thread(stream));
}

CUresult hook_cuStreamBeginRecaptureToGraph(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                                            void *callback, void *user)
{
    before_begin();
    CUresult result = real.cuStreamBeginRecaptureToGraph(stream, mode, graph, callback, user);
    return captures_after_begin(result, or_legacy(stream));
}

CUresult hook_cuStreamBeginRecaptureToGraph_ptsz(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                                                 void *callback, void *user)
{
    before_begin();
    CUresult result = real.cuStreamBeginRecaptureToGraph_ptsz(stream, mode, graph, callback, user);
    return captures_after_begin(result, or_per_thread(stream));
}

CUresult hook_cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    return after_end_call(real.cuStreamEndCapture(stream, graph), or_legacy(stream));
}

CUresult hook_cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph)
{
    return after_end_call(real.cuStreamEndCapture_ptsz(stream, graph), or_per_thread(stream));
}

CUresult hook_cuStreamDestroy_v2(CUstream stream)
{
    CUresult result = real.cuStreamDestroy_v2(stream);
    if (!result && captures_open())
        captures_end(stream);
    return result;
}
