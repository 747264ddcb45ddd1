/* The few kernels that the demo, the benchmarks and the tests run. They are PTX loaded through the driver,
 * so nothing needs nvcc, and the simulated driver knows them by name. */
#ifndef FOREBAY_DRIVER_KERNELS_H
#define FOREBAY_DRIVER_KERNELS_H

#include "driver/driver.h"

struct kernels {
    CUmodule module;
    CUfunction empty, spin, fill, check, wait;
};

/* Loads them into the current context, whose threads may all share them. Loading may wait for the GPU.
 * The launches below need that context current, and may be captured. */
forebay_status kernels_load(struct kernels *kernels);
void kernels_unload(struct kernels *kernels);

/* A pattern is 32-bit words, counted from the pointer that the kernel is given, which is 4-byte aligned.
 * Bytes past the last whole word are left alone. Two seeds differ in every word. */
static inline uint32_t kernels_word(uint32_t seed, uint64_t index)
{
    return (seed + 1) * 0x9E3779B1U + (uint32_t)index;
}

forebay_status kernels_empty(const struct kernels *kernels, CUstream stream);

/* Keeps the stream busy, with one GPU thread. */
forebay_status kernels_spin(const struct kernels *kernels, CUstream stream, uint64_t spin_ns);

/* Writes the seed's pattern, delay_ns after it starts. */
forebay_status kernels_fill(const struct kernels *kernels, CUstream stream, void *ptr, size_t bytes,
                            uint32_t seed, uint64_t delay_ns);

/* Adds the number of words that differ from the seed's pattern to *wrong_words, which is in device or pinned
 * memory. The add is atomic, so any number of streams may share one counter. */
forebay_status kernels_check(const struct kernels *kernels, CUstream stream, const void *ptr, size_t bytes,
                             uint32_t seed, uint64_t *wrong_words);

/* What kernels_wait watches. It lives in pinned memory, starts as zeros and outlives the kernel. */
struct kernels_flag {
    _Atomic uint32_t open;      /* the host sets it */
    _Atomic uint32_t timed_out; /* the kernel sets it when it gives up */
};

/* Keeps the stream busy until the flag is open or limit_ns have passed. */
forebay_status kernels_wait(const struct kernels *kernels, CUstream stream, struct kernels_flag *flag,
                            uint64_t limit_ns);

#endif
