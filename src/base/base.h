/* Small things that every layer uses. */
#ifndef FOREBAY_BASE_BASE_H
#define FOREBAY_BASE_BASE_H

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define LEAST_PAGE_BYTES (2 * MIB) /* of device memory; every page is a multiple of it */
#define CACHE_LINE_BYTES 64
#define OWN_LINE _Alignas(CACHE_LINE_BYTES) /* the member starts a cache line */

/* 2^64 over the golden ratio. Multiplying by it spreads evenly spaced numbers over the high bits. */
#define GOLDEN_MULTIPLIER UINT64_C(0x9E3779B97F4A7C15)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0 when b is the larger. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* Both take a power of two. */
static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return round_down(value + unit - 1, unit);
}

static inline uint64_t clamp_u64(uint64_t value, uint64_t least, uint64_t most)
{
    return max_u64(least, min_u64(value, most));
}

static inline unsigned log2_floor(uint64_t value)
{
    return 63U - (unsigned)__builtin_clzll(value | 1);
}

static inline uint64_t power_of_two_floor(uint64_t value)
{
    return (uint64_t)1 << log2_floor(value);
}

static inline uint64_t power_of_two_ceil(uint64_t value)
{
    return value <= 1 ? 1 : (uint64_t)2 << log2_floor(value - 1);
}

/* Starts to fetch a cache line that is about to be written. Any address will do. */
ALWAYS_INLINE void prefetch_to_write(uintptr_t address)
{
#ifdef __x86_64__ /* where the builtin asks only to read, unless told which processor it is for */
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((void *)address, 1);
#endif
}

static inline void atomic_raise(_Atomic uint64_t *value, uint64_t least)
{
    uint64_t seen = atomic_load(value);
    while (seen < least && !atomic_compare_exchange_weak(value, &seen, least)) {
    }
}

#endif
