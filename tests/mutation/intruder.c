/* Its flags are relaxed, so that they order nothing for ThreadSanitizer. */
#include "intruder.h"

#include <pthread.h>

static pthread_t thread;
static void (*intrusion)(void);
static atomic_bool called, finished;
static _Thread_local bool is_intruder; /* it may meet the same wrapped driver call */

static bool is_set_within(atomic_bool *flag, int limit_ms)
{
    for (int waited_ms = 0; !atomic_load_explicit(flag, memory_order_relaxed); waited_ms++) {
        if (waited_ms == limit_ms)
            return false;
        test_sleep_ms(1);
    }
    return true;
}

static void *intrude(void *context)
{
    is_intruder = true;
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
    CHECK(is_set_within(&called, 10000));
    intrusion();
    atomic_store_explicit(&finished, true, memory_order_relaxed);
    return NULL;
}

void intruder_start(void (*action)(void))
{
    intrusion = action;
    CHECK_EQ(pthread_create(&thread, NULL, intrude, test_use_device(0)), 0);
}

void check_intruder_is_kept_out(void)
{
    if (is_intruder)
        return;
    atomic_store_explicit(&called, true, memory_order_relaxed);
    CHECK(!is_set_within(&finished, 50));
}

void intruder_let_in(void)
{
    atomic_store_explicit(&called, true, memory_order_relaxed);
    CHECK(is_set_within(&finished, 10000));
}

void intruder_join(void)
{
    CHECK(called);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}
