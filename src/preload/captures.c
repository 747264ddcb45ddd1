#include "preload/captures.h"

#include "base/host.h"

#include <pthread.h>
#include <unistd.h>

#define POLL_US 20

struct capture {
    struct capture *next;
    CUstream stream;  /* on which it began */
    pthread_t thread; /* tells one per-thread stream from another */
    unsigned long long context_id;
};

/* A capture raises the first count and then reads the second, and a wait does the opposite. So when they
 * race, at least one sees the other. */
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

void captures_before_begin(void)
{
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

CUresult captures_after_begin(CUresult result, CUstream stream)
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

void captures_end(CUstream stream)
{
    close_capture(take(began_on, stream));
}
