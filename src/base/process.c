#include "base/process.h"

#include "base/lock.h"

#include <forebay/forebay.h>

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's interface behind C++'s thread_local. */
extern int __cxa_thread_atexit_impl(void (*hook)(void *), void *argument, void *library);
extern void *__dso_handle;
/* NOLINTEND(bugprone-reserved-identifier) */

atomic_bool process_over;
static atomic_bool forked;
static atomic_uint entered;

bool process_is_forked(void)
{
    return atomic_load(&forked);
}

bool process_enter(void)
{
    atomic_fetch_add(&entered, 1);
    if (!atomic_load(&process_over))
        return true;
    process_leave();
    return false;
}

void process_leave(void)
{
    atomic_fetch_sub(&entered, 1);
}

static void end_process(void)
{
    if (atomic_exchange(&process_over, true))
        return;
    while (atomic_load(&entered))
        sched_yield();
}

static void end_main(void *unused)
{
    (void)unused;
    end_process();
}

static void end_in_child(void)
{
    atomic_store(&forked, true);
    atomic_store(&process_over, true);
}

bool process_at_thread_exit(void (*hook)(void *), void *argument)
{
    return __cxa_thread_atexit_impl(hook, argument, &__dso_handle) == 0;
}

/* glibc has gettid only from 2.30. */
uint32_t process_thread_id(void)
{
    return (uint32_t)syscall(SYS_gettid);
}

bool process_on_main_thread(void)
{
    return process_thread_id() == (uint32_t)getpid();
}

/* exit runs the main thread's thread_local destructors before any static destructor, whereas an atexit
 * handler runs after those of the objects built later than it. */
__attribute__((constructor)) static void watch_main(void)
{
    if (process_on_main_thread())
        process_at_thread_exit(end_main, NULL);
}

void process_watch(void)
{
    (void)atexit(end_process); /* for a library loaded, or an exit called, on another thread */
    pthread_atfork(NULL, NULL, end_in_child);
}

static void (*_Atomic wait_hook)(void);

void forebay_set_wait_hook(void (*hook)(void))
{
    atomic_store(&wait_hook, hook);
}

void process_may_wait(void)
{
    void (*hook)(void) = atomic_load(&wait_hook);
    assert(holds_no_lock_from(RANK_REGISTRY));
    if (hook)
        hook();
}
