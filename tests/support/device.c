/* Contexts, streams, kernels and gates, through the driver's table alone, so that they act alike on the
 * simulator and on a GPU. */
#include "driver/kernels.h"
#include "support.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_BENCHES = 256, GATES = 32768, MS = 1000000, LATE_MS = 5 };

struct test_gate {
    struct kernels_flag flag;
};

struct pinned {
    uint64_t wrong_words;
    struct test_gate gates[GATES]; /* used in turn */
};

/* What the harness keeps in one context. It is made ahead of need, since making it may wait for the GPU,
 * break a capture or move a gauge. */
struct bench {
    CUcontext context;
    unsigned long long id;
    struct kernels kernels;
    struct pinned *pinned;
    atomic_uint gates_used;
    atomic_bool expecting;
};

static struct bench benches[MOST_BENCHES];
static atomic_int bench_count;
static pthread_mutex_t bench_lock = PTHREAD_MUTEX_INITIALIZER;

static struct bench *find_bench(unsigned long long id)
{
    for (int i = atomic_load(&bench_count); i-- > 0;)
        if (benches[i].id == id)
            return &benches[i];
    return NULL;
}

static struct bench *add_bench(unsigned long long id)
{
    CHECK(bench_count < MOST_BENCHES);
    struct bench *added = &benches[bench_count];
    added->id = id;
    CHECK_CUDA(driver.cuCtxGetCurrent(&added->context));
    CHECK_OK(kernels_load(&added->kernels));
    CHECK_CUDA(driver.cuMemHostAlloc((void **)&added->pinned, sizeof *added->pinned, 0));
    added->pinned->wrong_words = 0;
    bench_count++;
    return added;
}

/* Takes no lock once it exists: a lock here would order the test's threads and hide their races. */
static struct bench *current_bench(void)
{
    unsigned long long id = 0;
    CHECK_CUDA(driver.cuCtxGetId(NULL, &id));
    struct bench *found = find_bench(id);
    if (found)
        return found;
    pthread_mutex_lock(&bench_lock);
    found = find_bench(id);
    found = found ? found : add_bench(id);
    pthread_mutex_unlock(&bench_lock);
    return found;
}

static void need_device(int device)
{
    forebay_status status = driver_load();
    if (status == FOREBAY_E_NO_DEVICE && !test_simulated()) {
        puts(forebay_last_error());
        exit(EXIT_NO_GPU);
    }
    CHECK_OK(status);
    int count = 0;
    CHECK_CUDA(driver.cuDeviceGetCount(&count));
    if (device < count)
        return;
    if (!test_simulated())
        test_skip("needs more GPUs");
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_DEVICES, (uint64_t)device + 1), 0);
}

CUcontext test_use_device(int device)
{
    CUcontext context = NULL;
    need_device(device);
    CHECK_CUDA(driver.cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
    current_bench();
    return context;
}

CUcontext test_new_context(int device)
{
    CUcontext context = NULL;
    need_device(device);
    CHECK_CUDA(driver.cuCtxCreate(&context, 0, device));
    current_bench();
    return context;
}

void test_reset_device(int device)
{
    CHECK_CUDA(driver.cuDevicePrimaryCtxReset(device));
    test_use_device(device);
}

static CUstream new_stream(unsigned flags)
{
    CUstream stream = NULL;
    CHECK_CUDA(driver.cuStreamCreate(&stream, flags));
    leftovers_note_stream(stream);
    return stream;
}

CUstream test_stream(void)
{
    return new_stream(CU_STREAM_NON_BLOCKING);
}

CUstream test_blocking_stream(void)
{
    return new_stream(CU_STREAM_DEFAULT);
}

CUevent test_event(void)
{
    CUevent event = NULL;
    CHECK_CUDA(driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUevent test_record(CUstream stream)
{
    CUevent event = test_event();
    CHECK_CUDA(driver.cuEventRecord(event, stream));
    return event;
}

void test_sync(void)
{
    CHECK_CUDA(driver.cuCtxSynchronize());
}

bool test_event_finishes(CUevent event, unsigned limit_ms)
{
    uint64_t deadline_ns = test_now_ns() + (uint64_t)limit_ms * MS;
    /* Several tries even if this thread has lost the CPU, since the simulator lags by queries, not time. */
    for (int tries = 0; tries < 3 || test_now_ns() < deadline_ns; tries++) {
        CUresult result = driver.cuEventQuery(event);
        if (result == CUDA_SUCCESS)
            return true;
        CHECK_RESULT(result, CUDA_ERROR_NOT_READY);
        test_sleep_ms(tries ? 1 : 0);
    }
    return false;
}

bool test_stream_finishes(CUstream stream, unsigned limit_ms)
{
    CUevent event = test_record(stream);
    bool finished = test_event_finishes(event, limit_ms);
    CHECK_CUDA(driver.cuEventDestroy(event));
    return finished;
}

void test_fill(CUstream stream, void *ptr, size_t bytes, uint32_t seed)
{
    CHECK_OK(kernels_fill(&current_bench()->kernels, stream, ptr, bytes, seed, 0));
}

void test_fill_late(CUstream stream, void *ptr, size_t bytes, uint32_t seed)
{
    CHECK_OK(kernels_fill(&current_bench()->kernels, stream, ptr, bytes, seed, (uint64_t)LATE_MS * MS));
}

void test_spin(CUstream stream, uint64_t spin_ns)
{
    CHECK_OK(kernels_spin(&current_bench()->kernels, stream, spin_ns));
}

void test_expect(CUstream stream, const void *ptr, size_t bytes, uint32_t seed)
{
    struct bench *bench = current_bench();
    atomic_store_explicit(&bench->expecting, true, memory_order_relaxed); /* must order no threads */
    CHECK_OK(kernels_check(&bench->kernels, stream, ptr, bytes, seed, &bench->pinned->wrong_words));
}

uint64_t test_wrong_words(void)
{
    struct bench *bench = current_bench();
    test_sync();
    return __atomic_exchange_n(&bench->pinned->wrong_words, 0, __ATOMIC_RELAXED);
}

void check_expectations(void)
{
    for (int i = 0; i < bench_count; i++) {
        unsigned long long id = 0;
        if (!atomic_exchange(&benches[i].expecting, false) || driver.cuCtxGetId(benches[i].context, &id) ||
            id != benches[i].id)
            continue;
        CHECK_CUDA(driver.cuCtxSetCurrent(benches[i].context));
        CHECK_EQ(test_wrong_words(), 0);
    }
}

void open_leftover_gates(void)
{
    for (struct bench *bench = benches; bench < benches + bench_count; bench++) {
        unsigned long long id = 0;
        unsigned used = atomic_exchange(&bench->gates_used, 0);
        if (!used || bench->context != benches[0].context || driver.cuCtxGetId(bench->context, &id) ||
            id != bench->id)
            continue;
        for (unsigned i = 0; i < used && i < GATES; i++)
            bench->pinned->gates[i].flag.open = 1;
    }
}

static struct test_gate *close_gate(CUstream stream, unsigned limit_ms)
{
    struct bench *bench = current_bench();
    unsigned index = atomic_fetch_add_explicit(&bench->gates_used, 1, memory_order_relaxed) % GATES;
    struct test_gate *gate = &bench->pinned->gates[index];
    gate->flag.open = 0;
    gate->flag.timed_out = 0;
    CHECK_OK(kernels_wait(&bench->kernels, stream, &gate->flag, (uint64_t)limit_ms * MS));
    return gate;
}

struct test_gate *test_gate_close(CUstream stream)
{
    return close_gate(stream, test_simulated() ? 10000 : 5000);
}

void test_gate_open(struct test_gate *gate)
{
    if (gate->flag.timed_out)
        FAIL("a gate passed its time limit: something waited for it on the host");
    gate->flag.open = 1;
}

void test_hold(CUstream stream, unsigned hold_ms)
{
    close_gate(stream, hold_ms);
}
