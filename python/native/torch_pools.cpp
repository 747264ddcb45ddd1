// The pool that serves PyTorch on each device, and its limit. Tensors are freed from static destructors too,
// so none of this state is ever destroyed.
#include "torch_pools.h"

#include "_torch_native/hook.h"
#include "hook_blocks.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <string>

using namespace forebay_torch;

namespace
{

std::atomic<forebay_pool *> pools[max_devices];
forebay_pool *(*pool_of_new_device)(int device);

struct fraction_limit {
    std::mutex lock;
    uint64_t own_bytes; // the limit that the pool would have with no fraction, or 0 for none
    uint64_t set_bytes; // the limit that the last fraction left it with
} fraction_limits[max_devices];

} // namespace

void forebay_torch::set_pools(forebay_pool *pool, int device, forebay_pool *(*other_pool)(int device))
{
    pools[device] = pool;
    pool_of_new_device = other_pool;
}

void forebay_torch::throw_unless_ok(forebay_status status)
{
    if (status != FOREBAY_OK)
        throw std::runtime_error(std::string("forebay: ") + forebay_last_error());
}

forebay_pool *forebay_torch_find_pool(int device)
{
    return pools[device];
}

forebay_pool *forebay_torch_make_pool(int device)
{
    if (forebay_pool *pool = pools[device])
        return pool;
    forebay_pool *pool = pool_of_new_device(device);
    if (pool == nullptr)
        throw std::runtime_error(std::string("forebay: no pool for device ") + std::to_string(device) + ": " +
                                 forebay_last_error());
    return pools[device] = pool;
}

forebay_status forebay_torch_take_block(size_t bytes, int device, forebay_stream stream, void **ptr)
{
    return hook_block_alloc(forebay_torch_make_pool(device), bytes, stream, ptr);
}

// An external stream may be gone by now, so the free does not name the one that allocated.
void forebay_torch_give_block(void *ptr, int device)
{
    // A destructor cannot throw, and with debug=on the user has asked to hear of this.
    if (forebay_free(pools[device], ptr, FOREBAY_STREAM_ORIGIN) == FOREBAY_E_CORRUPTED)
        std::fprintf(stderr, "forebay: %s\n", forebay_last_error());
}

void forebay_torch_trim()
{
    for (forebay_pool *pool : pools)
        if (pool != nullptr)
            throw_unless_ok(forebay_pool_trim(pool, 0));
}

void forebay_torch_set_memory_fraction(double fraction, int device)
{
    if (!(fraction >= 0 && fraction <= 1))
        throw std::invalid_argument("forebay: a memory fraction is from 0 to 1");
    forebay_pool *pool = forebay_torch_make_pool(device);
    fraction_limit &limit = fraction_limits[device];
    const std::lock_guard<std::mutex> guard(limit.lock);
    const forebay_stats stats = stats_of(pool);
    if (stats.limit_bytes != limit.set_bytes) // the pool's options or its configure call have set it
        limit.own_bytes = limit.set_bytes = stats.limit_bytes;
    uint64_t bytes = limit.own_bytes != 0 ? limit.own_bytes : UINT64_MAX;
    if (fraction < 1) {
        const auto share = static_cast<uint64_t>(fraction * static_cast<double>(stats.device_bytes));
        bytes = std::min(bytes, std::max(share, stats.page_bytes));
    }
    const std::string option = "limit=" + (bytes == UINT64_MAX ? "none" : std::to_string(bytes));
    throw_unless_ok(forebay_pool_configure(pool, option.c_str()));
    limit.set_bytes = stats_of(pool).limit_bytes;
}

double forebay_torch_memory_fraction(int device)
{
    const forebay_stats stats = stats_of(forebay_torch_make_pool(device));
    return stats.limit_bytes == 0 ? 1
                                  : std::min(1.0, static_cast<double>(stats.limit_bytes) /
                                                      static_cast<double>(stats.device_bytes));
}
