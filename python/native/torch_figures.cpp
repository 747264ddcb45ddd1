// What PyTorch has allocated on each device, for its statistics and its profiler. The reserved bytes are the
// whole pool's, and have no small part.
#include "torch_figures.h"

#include "_torch_native/hook.h"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>

using namespace forebay_torch;

namespace
{

enum kind { all, small, large };

struct alignas(64) device_figures {
    std::mutex lock;
    forebay_torch_figures figures;
    int64_t mapped_before_bytes; // these two are the pool's figures at the last reset of the totals
    int64_t mapped_total_before_bytes;
};

device_figures devices[max_devices];

struct c10_device {
    int8_t type; // 1 is CUDA
    int8_t index;
};

struct {
    bool (*is_listening)();
    void (*report_usage)(void *ptr, int64_t bytes, size_t allocated, size_t reserved, c10_device);
    void (*report_refusal)(int64_t bytes, size_t allocated, size_t reserved, c10_device);
} profiler;

template <typename Function> bool find(void *library, Function &function, const char *name)
{
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
}

bool is_profiling()
{
    return profiler.is_listening != nullptr && profiler.is_listening();
}

size_t reserved_bytes(int device)
{
    return stats_of(forebay_torch_find_pool(device)).mapped_bytes;
}

void change(forebay_torch_figure &figure, int64_t amount)
{
    figure.current += amount;
    figure.peak = std::max(figure.peak, figure.current);
    (amount > 0 ? figure.allocated : figure.freed) += std::abs(amount);
}

void count(void *ptr, size_t requested_bytes, int device, int64_t sign)
{
    if (ptr == nullptr)
        return;
    const int64_t bytes = sign * static_cast<int64_t>(block_bytes(requested_bytes));
    forebay_torch_figures &figures = devices[device].figures;
    std::unique_lock<std::mutex> guard(devices[device].lock);
    for (const kind which : {all, requested_bytes <= most_small_bytes ? small : large}) {
        change(figures.allocation[which], sign);
        change(figures.allocated_bytes[which], bytes);
        change(figures.requested_bytes[which], sign * static_cast<int64_t>(requested_bytes));
    }
    const int64_t allocated_bytes = figures.allocated_bytes[all].current;
    guard.unlock();
    if (is_profiling())
        profiler.report_usage(ptr, bytes, allocated_bytes, reserved_bytes(device),
                              {1, static_cast<int8_t>(device)});
}

template <typename Visit> void each_figure(forebay_torch_figures &figures, Visit visit)
{
    for (forebay_torch_figure *kinds : {figures.allocation, figures.allocated_bytes, figures.requested_bytes})
        std::for_each(kinds, kinds + 3, visit);
}

} // namespace

void forebay_torch::find_profiler(void *library)
{
    if (find(library, profiler.report_usage, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE") &&
        find(library, profiler.report_refusal, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"))
        find(library, profiler.is_listening, "_ZN3c1022memoryProfilingEnabledEv");
}

void forebay_torch_count_alloc(void *ptr, size_t bytes, int device)
{
    count(ptr, bytes, device, 1);
}

void forebay_torch_count_free(void *ptr, size_t bytes, int device)
{
    count(ptr, bytes, device, -1);
}

void forebay_torch_count_refusal(size_t bytes, int device)
{
    std::unique_lock<std::mutex> guard(devices[device].lock);
    devices[device].figures.num_ooms++;
    const int64_t allocated_bytes = devices[device].figures.allocated_bytes[all].current;
    guard.unlock();
    if (is_profiling())
        profiler.report_refusal(static_cast<int64_t>(bytes), allocated_bytes, reserved_bytes(device),
                                {1, static_cast<int8_t>(device)});
}

void forebay_torch_read_figures(int device, forebay_torch_figures *figures)
{
    const device_figures &own = devices[device];
    const std::lock_guard<std::mutex> guard(devices[device].lock);
    const forebay_stats stats = stats_of(forebay_torch_find_pool(device));
    *figures = own.figures;
    forebay_torch_figure &reserved = figures->reserved_bytes[all];
    reserved.current = static_cast<int64_t>(stats.mapped_bytes);
    reserved.peak = static_cast<int64_t>(stats.peak_mapped_bytes);
    reserved.allocated = static_cast<int64_t>(stats.mapped_total_bytes) - own.mapped_total_before_bytes;
    reserved.freed = own.mapped_before_bytes + reserved.allocated - reserved.current;
    figures->reserved_bytes[large] = reserved;
}

void forebay_torch_reset_peaks(int device)
{
    const std::lock_guard<std::mutex> guard(devices[device].lock);
    each_figure(devices[device].figures, [](forebay_torch_figure &figure) { figure.peak = figure.current; });
    if (forebay_pool *pool = forebay_torch_find_pool(device))
        forebay_pool_reset_peaks(pool);
}

void forebay_torch_reset_totals(int device)
{
    device_figures &own = devices[device];
    const std::lock_guard<std::mutex> guard(own.lock);
    const forebay_stats stats = stats_of(forebay_torch_find_pool(device));
    each_figure(own.figures, [](forebay_torch_figure &figure) { figure.allocated = figure.freed = 0; });
    own.figures.num_ooms = 0;
    own.mapped_before_bytes = static_cast<int64_t>(stats.mapped_bytes);
    own.mapped_total_before_bytes = static_cast<int64_t>(stats.mapped_total_bytes);
}
