/* The lock, callbacks, and host memory. */
#include "sim/core.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>

enum { PAUSE_NS = 200000 };

struct callback {
    struct callback *next;
    CUhostFn function;
    void *argument;
};

_Thread_local struct thread this_thread;
uint64_t gauges[FOREBAY_SIM_TIES + 1];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct callback *put_off;

/* ThreadSanitizer's, and null without it. It is told to overlook the lock and all that happens under it.
 * Otherwise any two driver calls would order their threads, and hide the caller's own races. */
#define ANNOTATION(name) extern void name(const char *, int) __attribute__((weak, visibility("default")))
ANNOTATION(AnnotateIgnoreSyncBegin);
ANNOTATION(AnnotateIgnoreSyncEnd);
ANNOTATION(AnnotateIgnoreWritesBegin); /* reads too */
ANNOTATION(AnnotateIgnoreWritesEnd);
extern void AnnotateHappensBefore(const char *, int, void *) __attribute__((weak, visibility("default")));
extern void AnnotateHappensAfter(const char *, int, void *) __attribute__((weak, visibility("default")));

void sim_lock(void)
{
    if (this_thread.lock_depth++)
        return;
    if (AnnotateIgnoreSyncBegin) {
        AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    }
    pthread_mutex_lock(&lock);
}

void sim_unlock(void)
{
    if (--this_thread.lock_depth)
        return;
    struct callback *due = put_off;
    put_off = NULL;
    pthread_mutex_unlock(&lock);
    if (AnnotateIgnoreSyncBegin) {
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
        AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
        if (this_thread.gave_callback) /* the one order that callers do rely on */
            AnnotateHappensBefore(__FILE__, __LINE__, &put_off);
        if (due)
            AnnotateHappensAfter(__FILE__, __LINE__, &put_off);
        this_thread.gave_callback = false;
    }
    while (due) {
        struct callback next = *due;
        free(due);
        run_callback(next.function, next.argument);
        due = next.next;
    }
}

void sim_pause(void)
{
    sim_unlock();
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    sim_lock();
}

void call_after_unlock(CUhostFn function, void *argument)
{
    struct callback *added = NEW(struct callback);
    *added = (struct callback){put_off, function, argument};
    put_off = added;
}

void run_callback(CUhostFn function, void *argument)
{
    this_thread.in_callback = true;
    function(argument);
    this_thread.in_callback = false;
}

void die(const char *cause)
{
    fprintf(stderr, "forebay's simulated driver: %s\n", cause);
    abort();
}

void *must_resize(void *old, size_t bytes)
{
    void *resized = realloc(old, bytes ? bytes : 1);
    if (!resized)
        die("out of host memory");
    return resized;
}

void *must_fit_one_more(void *array, size_t count, size_t element_bytes)
{
    bool is_full = count == 0 || count == power_of_two_ceil(count);
    return is_full ? must_resize(array, (2 * count + 1) * element_bytes) : array;
}

void *must_zeroed(size_t bytes)
{
    void *made = calloc(1, bytes ? bytes : 1);
    if (!made)
        die("out of host memory");
    return made;
}
