#include "preload/captures.h"

#include "base/host.h"
#include "preload/real.h"
#include "preload/sites.h"

#include <pthread.h>
#include <unistd.h>

#define POLL_US 20

struct capture {
    struct capture *next;
    CUstream stream;  /* on which it began */
    pthread_t thread; /* tells one per-thread stream from another */
    unsigned long long context_id;
};

/* A capture raises its count and then reads the waits; a wait does the opposite. So one sees the other. */
atomic_uint captures_open_count;
static atomic_uint waits_under_way;

static pthread_mutex_t captures_lock = PTHREAD_MUTEX_INITIALIZER;
static struct capture *captures; /* under captures_lock */

bool captures_exclude(void)
{
    if (captures_open())
        return false;
    atomic_fetch_add(&waits_under_way, 1);
    if (!captures_open())
        return true;
    captures_admit();
    return false;
}

void captures_admit(void)
{
    atomic_fetch_sub(&waits_under_way, 1);
}

static void before_begin(void)
{
    site_current(); /* so that the context's end is noticed; opening a site is not for a capturing thread */
    atomic_fetch_add(&captures_open_count, 1);
    forebay_wide_fences_hold();
    while (atomic_load(&waits_under_way))
        usleep(POLL_US);
}

static void after_end(void)
{
    forebay_wide_fences_release();
    atomic_fetch_sub(&captures_open_count, 1);
}

static CUresult after_begin(CUresult result, CUstream stream)
{
    if (result) {
        after_end();
        return result;
    }
    /* Without its record a capture counts as open for good, which is slow but safe. */
    struct capture *capture = host_alloc(sizeof *capture);
    if (!capture)
        return result;
    *capture = (struct capture){.stream = stream, .thread = pthread_self()};
    driver.cuCtxGetId(NULL, &capture->context_id);
    pthread_mutex_lock(&captures_lock);
    capture->next = captures;
    captures = capture;
    pthread_mutex_unlock(&captures_lock);
    return result;
}

static bool began_on(const struct capture *capture, const void *stream)
{
    return capture->stream == stream &&
           (stream != CU_STREAM_PER_THREAD || pthread_equal(capture->thread, pthread_self()));
}

static bool began_in(const struct capture *capture, const void *context_id)
{
    return capture->context_id == *(const unsigned long long *)context_id;
}

/* Unlinks the oldest that matches: by now a newer one may have begun on the same handle. */
static struct capture *take(bool (*matches)(const struct capture *, const void *), const void *key)
{
    struct capture **oldest = NULL;
    pthread_mutex_lock(&captures_lock);
    for (struct capture **link = &captures; *link; link = &(*link)->next)
        if (matches(*link, key))
            oldest = link;
    struct capture *capture = oldest ? *oldest : NULL;
    if (capture)
        *oldest = capture->next;
    pthread_mutex_unlock(&captures_lock);
    return capture;
}

static bool close_capture(struct capture *capture)
{
    if (!capture)
        return false;
    host_free(capture, sizeof *capture);
    after_end();
    return true;
}

void captures_forget(unsigned long long context_id)
{
    while (close_capture(take(began_in, &context_id))) {
    }
}

/* An end that fails has still ended the capture in some cases, and not in others. */
static CUresult after_end_call(CUresult result, CUstream stream)
{
    if (!result || !captures_include(stream))
        close_capture(take(began_on, stream));
    return result;
}

CUresult hook_cuStreamBeginCapture(CUstream stream)
{
    before_begin();
    return after_begin(real.cuStreamBeginCapture(stream), or_legacy(stream));
}

CUresult hook_cuStreamBeginCapture_ptsz(CUstream stream)
{
    before_begin();
    return after_begin(real.cuStreamBeginCapture_ptsz(stream), or_per_thread(stream));
}

CUresult hook_cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    before_begin();
    return after_begin(real.cuStreamBeginCapture_v2(stream, mode), or_legacy(stream));
}

CUresult hook_cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode)
{
    before_begin();
    return after_begin(real.cuStreamBeginCapture_v2_ptsz(stream, mode), or_per_thread(stream));
}

CUresult hook_cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                          const void *edges, size_t count, CUstreamCaptureMode mode)
{
    before_begin();
    CUresult result = real.cuStreamBeginCaptureToGraph(stream, graph, nodes, edges, count, mode);
    return after_begin(result, or_legacy(stream));
}

CUresult hook_cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode *nodes,
                                               const void *edges, size_t count, CUstreamCaptureMode mode)
{
    before_begin();
    CUresult result = real.cuStreamBeginCaptureToGraph_ptsz(stream, graph, nodes, edges, count, mode);
    return after_begin(result, or_per_thread(stream));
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
        close_capture(take(began_on, stream));
    return result;
}
