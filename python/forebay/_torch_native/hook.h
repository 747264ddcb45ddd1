/* What libforebay_torch.so does for both ways of serving PyTorch: the allocator of this folder, and the
 * pluggable one that stands in where that cannot be compiled. Any thread may make any call. One that fails
 * throws, unless it returns a status. */
#ifndef FOREBAY_TORCH_HOOK_H
#define FOREBAY_TORCH_HOOK_H

#include <forebay/forebay.h>

extern "C" {

/* ---- Pools and blocks ---- */

/* NULL until PyTorch has needed one on that device. */
FOREBAY_API forebay_pool *forebay_torch_find_pool(int device);
FOREBAY_API forebay_pool *forebay_torch_make_pool(int device);

/* Neither is counted in the figures. */
FOREBAY_API forebay_status forebay_torch_take_block(size_t bytes, int device, forebay_stream stream,
                                                    void **ptr);
FOREBAY_API void forebay_torch_give_block(void *ptr, int device);

/* Trims every pool. */
FOREBAY_API void forebay_torch_trim();

/* The fraction lowers the pool's limit, and never raises it above what the pool's options set. */
FOREBAY_API void forebay_torch_set_memory_fraction(double fraction, int device);
FOREBAY_API double forebay_torch_memory_fraction(int device);

/* ---- The figures of torch.cuda.memory_stats ---- */

struct forebay_torch_figure {
    int64_t current, peak, allocated, freed;
};

/* Each array is for all blocks, for those of at most 1 MiB and for the others, as PyTorch's are. */
struct forebay_torch_figures {
    forebay_torch_figure allocation[3], allocated_bytes[3], requested_bytes[3], reserved_bytes[3];
    int64_t num_ooms;
};

/* These three also tell PyTorch's profiler, if it is listening. */
FOREBAY_API void forebay_torch_count_alloc(void *ptr, size_t bytes, int device);
FOREBAY_API void forebay_torch_count_free(void *ptr, size_t bytes, int device);
FOREBAY_API void forebay_torch_count_refusal(size_t bytes, int device);

FOREBAY_API void forebay_torch_read_figures(int device, forebay_torch_figures *figures);
FOREBAY_API void forebay_torch_reset_peaks(int device);
FOREBAY_API void forebay_torch_reset_totals(int device);
}

namespace forebay_torch
{

constexpr int max_devices = 128; // c10::DeviceIndex is an int8_t
constexpr size_t most_small_bytes = size_t{1} << 20;

constexpr size_t block_bytes(size_t requested_bytes)
{
    return (requested_bytes + 511) / 512 * 512;
}

inline bool is_refusal(forebay_status status)
{
    return status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN;
}

// Libraries that retry with a smaller batch look for these opening words.
constexpr const char *refusal_opening = "CUDA out of memory. forebay: ";

inline forebay_stats stats_of(forebay_pool *pool)
{
    forebay_stats stats{};
    stats.size = sizeof stats;
    if (pool != nullptr)
        forebay_pool_stats(pool, &stats);
    return stats;
}

} // namespace forebay_torch

#endif
