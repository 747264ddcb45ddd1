/* Whether this process may still call CUDA: not after main has returned, and not in a forked child. */
#ifndef FOREBAY_BASE_PROCESS_H
#define FOREBAY_BASE_PROCESS_H

#include "base/base.h"

extern atomic_bool process_over;

static inline bool process_is_over(void)
{
    /* Relaxed: the flag guards no data, and process_enter settles the race with exit. */
    return atomic_load_explicit(&process_over, memory_order_relaxed);
}

/* In a forked child not even a lock is safe: its holder may have stayed behind. */
bool process_is_forked(void);

/* Called when the driver is loaded: from then on exit and fork end the process's use of CUDA. */
void process_watch(void);

/* Bracket CUDA calls that the program did not ask for, such as those at a thread's exit. The end of main
 * waits for the bracket to close. When enter returns false, make no call and do not leave. */
bool process_enter(void);
void process_leave(void);

/* Runs hook(argument) among the calling thread's thread_local destructors, where the driver still knows
 * the thread's PTDS; in a pthread key destructor it may not. Returns false if it could not be armed. */
bool process_at_thread_exit(void (*hook)(void *), void *argument);
bool process_on_main_thread(void);
/* The kernel's id of the calling thread. It makes a system call. */
uint32_t process_thread_id(void);

/* Calls the hook of forebay_set_wait_hook. Call it with no lock held, before anything that can take long. */
void process_may_wait(void);

#endif
