/* Makes a thread sleep now and then just after it releases a lock, so that others get in between two locked
 * stretches of one call. ThreadSanitizer sees a missing lock only when that happens. The linker's --wrap
 * sends the calls here, and does so for the pool's own lock only in a build with that sanitizer. */
#include "test.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { ONE_IN = 8 };

static void maybe_pause(void)
{
    static _Thread_local uint64_t random;
    if (!random)
        random = (uint64_t)gettid();
    if (test_random(&random) % ONE_IN == 0)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1}, NULL);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's and the sanitizer's names. */
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
void __real___tsan_atomic8_store(volatile void *address, unsigned char value, int order)
    __attribute__((weak));

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int result = __real_pthread_mutex_unlock(mutex);
    maybe_pause();
    return result;
}

void __wrap___tsan_atomic8_store(volatile void *address, unsigned char value, int order)
{
    __real___tsan_atomic8_store(address, value, order);
    maybe_pause();
}
/* NOLINTEND(bugprone-reserved-identifier) */
