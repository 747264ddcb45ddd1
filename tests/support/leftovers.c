/* Puts a shared process back as the next case expects it. Cases clean up nothing, and a stream that is left
 * would keep its place in one of the GPU's few hardware queues, where a gate holds up all that share it. */
#include "support.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_STREAMS = 1024, MOST_VARIABLES = 1024 };

static PFN_cuStreamDestroy_v4000 real_destroy; /* set once a case has shared the process */
static char *environment[MOST_VARIABLES + 1];
static size_t first_free_bytes;

static pthread_mutex_t streams_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long long context_id; /* the streams are those of this context, and go if it is reset */
static CUstream streams[MOST_STREAMS];
static size_t stream_count;

static bool in_watched_context(void)
{
    unsigned long long id = 0;
    return driver.cuCtxGetId(NULL, &id) == CUDA_SUCCESS && id == context_id;
}

void leftovers_note_stream(CUstream stream)
{
    if (!real_destroy || !in_watched_context())
        return;
    pthread_mutex_lock(&streams_lock);
    if (stream_count < MOST_STREAMS)
        streams[stream_count++] = stream;
    pthread_mutex_unlock(&streams_lock);
}

static CUresult forget_and_destroy(CUstream stream)
{
    pthread_mutex_lock(&streams_lock);
    for (size_t i = stream_count; i-- > 0;)
        if (streams[i] == stream)
            streams[i] = streams[--stream_count];
    pthread_mutex_unlock(&streams_lock);
    return real_destroy(stream);
}

void leftovers_watch(void)
{
    size_t total_bytes = 0;
    CHECK_CUDA(driver.cuCtxGetId(NULL, &context_id));
    if (real_destroy)
        return;
    real_destroy = driver.cuStreamDestroy;
    driver.cuStreamDestroy = forget_and_destroy;
    CHECK_CUDA(driver.cuMemGetInfo(&first_free_bytes, &total_bytes));
    for (size_t i = 0; environ[i]; i++) {
        CHECK(i < MOST_VARIABLES);
        environment[i] = environ[i];
    }
}

static void restore_environment(void)
{
    clearenv();
    for (char **variable = environment; *variable; variable++)
        putenv(*variable);
}

/* Peer access may have been turned on. */
static bool has_used_second_device(void)
{
    unsigned flags = 0;
    int active = 0;
    return driver.cuDevicePrimaryCtxGetState(1, &flags, &active) == CUDA_SUCCESS && active;
}

bool leftovers_clear(void)
{
    size_t free_bytes = 0, total_bytes = 0;
    restore_environment();
    if (!in_watched_context()) {
        stream_count = 0;
        test_use_device(0);
    }
    if (driver.cuCtxSynchronize() != CUDA_SUCCESS) /* a capture is open, or a kernel has faulted */
        return false;
    while (stream_count)
        CHECK_CUDA(real_destroy(streams[--stream_count]));
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    return free_bytes > first_free_bytes / 4 * 3 && !has_used_second_device();
}
