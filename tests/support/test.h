/* The test harness, for C and C++. It supplies main.
 *
 *     program [--list] [--verbose] [--stop-at-failure] [PATTERN...]
 *
 * A pattern is a case's name, with shell wildcards. A case's output shows only when it fails.
 *
 * FOREBAY_DRIVER=sim runs the cases on the simulated driver, each in a process of its own. There a case also
 * fails if it ends with a race or misuse reported; one that expects a report checks for it and clears it.
 *
 * Otherwise they run on the GPU, and the program exits with 77 when there is none. A context costs far more
 * than a case, so there they take turns in one process, each on a new thread, and must not count on static
 * variables being fresh. FOREBAY_TEST_SHARE=1 runs the simulator that way too, and 0 a GPU the other way. */
#ifndef FOREBAY_TESTS_TEST_H
#define FOREBAY_TESTS_TEST_H

#include <cuda.h>
#include <forebay/forebay.h>
#include <forebay/sim.h> /* the harness forwards these, so tests call them as they are */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#else
#include "driver/driver.h"
#endif

/* ---- Cases ---- */

enum test_flags {
    TEST_SIM_ONLY = 1, /* left out on a GPU */
    TEST_GPU_ONLY = 2, /* left out on the simulator */
    TEST_BARE = 4,     /* has a process of its own, with no driver loaded; others start with device 0's
                          primary context current */
    TEST_ALONE = 8,    /* has a process of its own, even on a GPU */
    TEST_SLOW = 16,    /* may take 300 s, not 30 */
    TEST_GROUPED = 32  /* starts with a call of test_start_in_group */
};

#define TEST(name) TEST_EACH(name, 0, 1)
#define SIM_TEST(name) TEST_EACH(name, TEST_SIM_ONLY, 1)
#define TEST_WITH(name, flags) TEST_EACH(name, flags, 1)

/* That many cases, name/0, name/1 and so on, with the number in test_variant. */
#define TEST_EACH(name, flags, variants)                           \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        test_register(#name, name, flags, variants);               \
    }                                                              \
    static void name(void)

extern int test_variant;
void test_register(const char *name, void (*run)(void), unsigned flags, int variants);
bool test_simulated(void);

/* ---- Checks: any thread may make them, and the first that fails ends the case ---- */

void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((noreturn, format(printf, 3, 4)));
void test_skip(const char *reason) __attribute__((noreturn));
void test_check_status(const char *file, int line, const char *call, int found, int wanted);
void test_check_result(const char *file, int line, const char *call, int found, int wanted);
void test_check_contains(const char *file, int line, const char *text, const char *part);

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))

/* Integers or pointers, compared as uint64_t. */
#define CHECK_EQ(left, right) CHECK_COMPARE(left, ==, right, #left " == " #right)
#define CHECK_NE(left, right) CHECK_COMPARE(left, !=, right, #left " != " #right)
#define CHECK_LT(left, right) CHECK_COMPARE(left, <, right, #left " < " #right)
#define CHECK_LE(left, right) CHECK_COMPARE(left, <=, right, #left " <= " #right)
#define CHECK_GT(left, right) CHECK_COMPARE(left, >, right, #left " > " #right)
#define CHECK_GE(left, right) CHECK_COMPARE(left, >=, right, #left " >= " #right)
#define CHECK_COMPARE(left, relation, right, text)                               \
    do {                                                                         \
        unsigned long long left_ = (uint64_t)(left), right_ = (uint64_t)(right); \
        if (!(left_ relation right_))                                            \
            FAIL("%s, with %llu and %llu", text, left_, right_);                 \
    } while (0)

/* A forebay_status; a failure shows forebay_last_error(). */
#define CHECK_OK(call) test_check_status(__FILE__, __LINE__, #call, (call), FOREBAY_OK)
#define CHECK_STATUS(call, status) test_check_status(__FILE__, __LINE__, #call, (call), (status))
/* A CUresult. */
#define CHECK_CUDA(call) test_check_result(__FILE__, __LINE__, #call, (call), CUDA_SUCCESS)
#define CHECK_RESULT(call, result) test_check_result(__FILE__, __LINE__, #call, (call), (result))
#define CHECK_CONTAINS(text, part) test_check_contains(__FILE__, __LINE__, (text), (part))

/* ---- Contexts, streams and events: all fail the case on an error ---- */

/* Loads the driver, and makes the device's primary context current. Skips the case without that device;
 * the simulator grows one. */
CUcontext test_use_device(int device);
/* test_use_device(0) for a case that first sets something that a process reads only once. It shares a process
 * only with cases that name the same group. */
CUcontext test_start_in_group(const char *group);
/* Makes a context that is not primary, and leaves it current. */
CUcontext test_new_context(int device);
/* As cudaDeviceReset, and then the next runtime call: the same handle is current, with a new id. */
void test_reset_device(int device);

CUstream test_stream(void); /* non-blocking */
CUstream test_blocking_stream(void);
/* A stream of a green context on device 0, which lasts as long as the process. Skips the case before
 * CUDA 12.5. */
CUstream test_green_stream(void);
CUevent test_event(void);
CUevent test_record(CUstream stream); /* a new event, recorded */
void test_sync(void);                 /* the whole current context */

/* Whether the event, or the stream's work so far, ends within limit_ms. It polls, and does not block. */
bool test_event_finishes(CUevent event, unsigned limit_ms);
bool test_stream_finishes(CUstream stream, unsigned limit_ms);

/* ---- Captures. Each end fails the case if the capture was broken ---- */

void test_capture_begin(CUstream stream); /* in global mode */
/* Only the executable is kept: the graph itself is destroyed. */
CUgraphExec test_capture_end(CUstream stream);
/* Launches the graph on the stream, waits for it and destroys it. */
void test_capture_end_and_run(CUstream stream);
void test_capture_end_and_drop(CUstream stream);

/* ---- Kernels, in the current context. Stream 0 is the legacy stream: see FOREBAY_STREAM_DEFAULT ---- */

void test_fill(CUstream stream, void *ptr, size_t bytes, uint32_t seed);
/* Writes 5 ms late on a GPU. On the simulator all work is late, until the host asks after it. */
void test_fill_late(CUstream stream, void *ptr, size_t bytes, uint32_t seed);
void test_spin(CUstream stream, uint64_t spin_ns);
/* Queues a check against the seed. Wrong words fail the case at its end, unless test_wrong_words
 * took them. */
void test_expect(CUstream stream, const void *ptr, size_t bytes, uint32_t seed);
/* Synchronises the context, then takes the count of wrong words since it was last taken. */
uint64_t test_wrong_words(void);

/* A gate holds later work of its stream until it is opened, for at most 10 s, or 5 s on a GPU. Open it once,
 * from any thread. That fails the case if the limit has passed, since then something waited for the gate on
 * the host. On a GPU cuMemFree, cuMemFreeHost and module loading do, and over 32 streams share hardware
 * queues. */
struct test_gate;
struct test_gate *test_gate_close(CUstream stream);
void test_gate_open(struct test_gate *gate);
/* A gate that opens by itself, for calls that are meant to wait on the host. */
void test_hold(CUstream stream, unsigned hold_ms);

/* ---- Threads: each starts with its maker's context current ---- */

/* Runs run(argument) on a new thread, and returns once that has exited. */
void test_on_thread(void (*run)(void *), void *argument);
/* Runs run(index, argument) on that many threads, which start together, and joins them. */
void test_on_threads(int count, void (*run)(int, void *), void *argument);

/* A thread that stays parked between calls. A call returns when run(argument) has. */
struct test_worker;
struct test_worker *test_worker_start(void);
void test_worker_call(struct test_worker *worker, void (*run)(void *), void *argument);
void test_worker_exit(struct test_worker *worker); /* and joins it */

/* ---- Files ---- */

/* Once in a process: moves to an empty folder, which is removed at exit. */
void test_enter_new_folder(void);
/* Up to 1 MiB of the file, until the next call. */
const char *test_contents(const char *path);

/* ---- Small things ---- */

uint64_t test_now_ns(void);
/* This thread's processor time for that many calls of run(argument). It is the least of several tries, since
 * a busy machine can only add time. */
uint64_t test_cpu_time_ns(void (*run)(void *), void *argument, int calls);
void test_sleep_ms(unsigned ms);
uint64_t test_random(uint64_t *state); /* any state is a good seed */

#ifdef __cplusplus
}
#endif

#endif
