/* Inside a worker: load the driver and one entrant's module, then run the turns that the parent asks for. */
#include "harness/worker.h"
#include "workloads/workload.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct stage stage;

static int channel = -1;
static bool loaded;
static char options[4096];
static uint64_t device_bytes;

void bench_fail(const char *format, ...)
{
    struct reply reply = {.status = loaded ? FAILED : ABSENT};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reply.cause, sizeof reply.cause, format, arguments);
    va_end(arguments);
    if (channel < 0) {
        (void)fprintf(stderr, "forebay-bench: %s\n", reply.cause);
        (void)fflush(NULL);
        _exit(2);
    }
    reply.cause[strcspn(reply.cause, "\n")] = '\0';
    send(channel, &reply, sizeof reply, MSG_NOSIGNAL);
    _exit(1);
}

void *bench_alloc(size_t count, size_t bytes)
{
    size_t all_bytes = round_up(count * bytes + 1, CACHE_LINE_BYTES);
    void *memory = aligned_alloc(CACHE_LINE_BYTES, all_bytes);
    if (!memory) {
        bench_fail("out of host memory");
    }
    return memset(memory, 0, all_bytes);
}

void stage_refused(uint64_t bytes)
{
    bench_fail("an allocation of %llu bytes was refused. %s", (unsigned long long)bytes, stage_last_error());
}

uint64_t stage_free_bytes(void)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    must(DRIVER(cuMemGetInfo, &free_bytes, &total_bytes));
    device_bytes = total_bytes;
    return free_bytes;
}

bool stage_has_grown(uint64_t *least_free_bytes)
{
    uint64_t growth_bytes = excess(*least_free_bytes, stage_free_bytes());
    *least_free_bytes -= growth_bytes;
    return growth_bytes > stage.row->live_bytes / 32;
}

void stage_open_pool(uint64_t room_bytes, uint64_t limit_bytes)
{
    const struct peer_setup setup = {options, room_bytes, limit_bytes, device_bytes, &driver};
    const char *failure = stage.peer.open(&setup);
    if (failure) {
        bench_fail("%s", failure);
    }
}

void stage_close_pool(void)
{
    must(DRIVER(cuCtxSynchronize));
    stage.peer.close();
}

pthread_t stage_start_thread(void *(*run)(void *argument), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0) {
        bench_fail("cannot start a thread");
    }
    return thread;
}

void stage_start_library(void)
{
    stage_open_pool(256 * MIB, 0);
    stage.peer.free(stage_alloc(KIB, CU_STREAM_LEGACY), KIB, CU_STREAM_LEGACY);
    stage_close_pool();
}

/* The modules are found from the program's own place, so that the built tree can be moved. */
static void *open_module(const char *name)
{
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder)) {
        bench_fail("cannot find the program's own folder");
    }
    *strrchr(folder, '/') = '\0';
    char path[PATH_MAX + 64];
    (void)snprintf(path, sizeof path, "%s/../lib/bench/%s.so", folder, name);
    if (access(path, F_OK) != 0) {
        bench_fail("its module was not built");
    }
    return dlopen(path, RTLD_NOW);
}

/* Its names are global and come first, so forebay's module binds to them and not to this build's. */
static void load_baseline(void)
{
    void *library = dlopen(plan.baseline, RTLD_NOW | RTLD_GLOBAL);
    if (!library || !dlsym(library, "forebay_pool_create")) {
        bench_fail("%s", dlerror());
    }
}

static void load(enum entrant_id id)
{
    stage.entrant = &entrants[id];
    if (id == FOREBAY_TRACED) {
        (void)snprintf(options, sizeof options, "trace=%s/trace.csv", plan.trace_folder);
    } else {
        (void)snprintf(options, sizeof options, "%s", stage.entrant->options);
    }
    if (strcmp(stage.entrant->module, "torch") == 0) {
        unsetenv("PYTORCH_ALLOC_CONF");
        setenv("PYTORCH_CUDA_ALLOC_CONF", options, 1);
    }

    if (id == RELEASED) {
        load_baseline();
    }
    void *module = open_module(stage.entrant->module);
    const struct peer *peer = module ? dlsym(module, "bench_peer") : NULL;
    if (!peer) {
        bench_fail("%s", dlerror());
    }
    stage.peer = *peer;
    if (peer->extras) {
        stage.extras = *peer->extras;
    }

    must(context_primary(0, &stage.context));
    must(DRIVER(cuCtxSetCurrent, stage.context.handle));
    must(kernels_load(&stage.kernels));
    stage_free_bytes();
    loaded = true;
}

static struct hardware describe(void)
{
    struct hardware hardware = {.driver_version = driver.version,
                                .simulated = driver.simulated,
                                .free_bytes = stage_free_bytes(),
                                .total_bytes = device_bytes};
    must(DRIVER(cuDeviceGetName, hardware.device, sizeof hardware.device, stage.context.device));
    return hardware;
}

static void close_row(void)
{
    if (stage.row && stage.row->workload->close) {
        stage.row->workload->close();
    }
    stage.row = NULL;
}

static struct result measure(const struct row *row, unsigned repeat)
{
    if (stage.row != row) {
        close_row();
        stage.row = row;
        if (row->workload->open) {
            row->workload->open();
        }
    }
    struct result result = {0};
    row->workload->measure(repeat, &result);
    return result;
}

void worker_serve(enum entrant_id id, int socket)
{
    channel = socket;
    struct request request;
    /* The first request is read before anything can fail: closing a socket with unread data would reset
     * it, and the cause of the failure would be lost. */
    if (recv(channel, &request, sizeof request, 0) == sizeof request && request.kind != QUIT) {
        load(id);
    }
    while (loaded && request.kind != QUIT) {
        struct reply reply = {.status = DONE};
        if (request.kind == DESCRIBE) {
            reply.hardware = describe();
        } else if (request.kind == MEASURE && request.row) {
            reply.result = measure(request.row, request.repeat);
        } else {
            close_row();
        }
        send(channel, &reply, sizeof reply, MSG_NOSIGNAL);
        if (recv(channel, &request, sizeof request, 0) != sizeof request) {
            break;
        }
    }
    _exit(0);
}
