/* Time on the host, for intervals and deadlines. */
#ifndef FOREBAY_BASE_MONOTONIC_H
#define FOREBAY_BASE_MONOTONIC_H

#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return timespec_ns(now);
}

/* Since 1970, for telling the user when something happened. */
static inline uint64_t calendar_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_ns(now);
}

static inline double seconds_since(uint64_t start_ns)
{
    return (double)(monotonic_ns() - start_ns) / NS_PER_SECOND;
}

#endif
