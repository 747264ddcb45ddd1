// The four allocators, each holding its whole limit before the job starts, and one timed and checked run.
#include "trial.hpp"
#include "job.hpp"

#include <forebay/rmm.hpp>

#include <rmm/logger.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_async_view_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <ratio>
#include <string>
#include <vector>

namespace dataframe
{
namespace
{

class limited_allocator
{
  public:
    limited_allocator(allocator kind, std::size_t limit_bytes) : resource_(make(kind, limit_bytes))
    {
    }

    memory resource()
    {
        return resource_;
    }

    // Whatever the driver reserves for its pool is memory too.
    [[nodiscard]] bool took_more_than(std::size_t limit_bytes) const
    {
        std::uint64_t bytes = 0;
        if (driver_pool_)
            check_cuda(cudaMemPoolGetAttribute(driver_pool_.get(), cudaMemPoolAttrReservedMemHigh, &bytes));
        return bytes > limit_bytes;
    }

  private:
    using any_resource = cuda::mr::any_resource<cuda::mr::device_accessible>;

    any_resource make(allocator kind, std::size_t bytes)
    {
        switch (kind) {
        case allocator::pool:
            return rmm::mr::pool_memory_resource(rmm::mr::cuda_memory_resource(), bytes, bytes);
        case allocator::arena:
            return rmm::mr::arena_memory_resource(rmm::mr::cuda_memory_resource(), bytes);
        case allocator::async:
            return rmm::mr::cuda_async_view_memory_resource(make_driver_pool(bytes));
        case allocator::forebay:
            break;
        }
        const std::string size = std::to_string(bytes);
        return forebay::memory_resource("device=0,limit=" + size + ",initial=" + size);
    }

    // The driver would round the size up to a step, and so past the limit.
    cudaMemPool_t make_driver_pool(std::size_t limit_bytes)
    {
        const std::size_t bytes =
            std::max<std::size_t>(limit_bytes / mib / driver_step_mib, 1) * driver_step_mib * mib;
        cudaMemPoolProps properties{};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        properties.maxSize = bytes;
        cudaMemPool_t made = nullptr;
        check_cuda(cudaMemPoolCreate(&made, &properties));
        driver_pool_.reset(made);
        std::uint64_t keep_bytes = UINT64_MAX;
        check_cuda(cudaMemPoolSetAttribute(made, cudaMemPoolAttrReleaseThreshold, &keep_bytes));

        // A pool that cannot give its whole size in one block grows as the job runs.
        void *all = nullptr;
        if (cudaMallocFromPoolAsync(&all, bytes, made, cudaStreamPerThread) == cudaSuccess)
            check_cuda(cudaFreeAsync(all, cudaStreamPerThread));
        return made;
    }

    std::unique_ptr<CUmemPoolHandle_st, decltype(&cudaMemPoolDestroy)> driver_pool_{nullptr,
                                                                                    cudaMemPoolDestroy};
    any_resource resource_;
};

// Pinning is slow and is no part of a trial, so the process keeps one room.
spill_room pin_spill_room(const std::vector<workload> &workloads)
{
    spill_room room{nullptr, nullptr, 1};
    for (const workload &each : workloads)
        room.rows = std::max(room.rows, each.expected.rows_kept);
    void *pinned = nullptr;
    check_cuda(cudaMallocHost(&pinned, room.rows * sales::row_bytes));
    room.cents = static_cast<std::int64_t *>(pinned);
    room.customer = reinterpret_cast<std::uint32_t *>(room.cents + room.rows);
    return room;
}

template <class Work> double time_ms(Work work)
{
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

outcome run_checked(const workload &load, const trial &request, spill_room room)
{
    const std::size_t limit_bytes = request.limit_mib * mib;
    outcome result;
    std::optional<limited_allocator> under_test;
    try {
        result.setup_ms = time_ms([&] {
            under_test.emplace(request.on, limit_bytes);
            check_cuda(cudaDeviceSynchronize());
        });
    } catch (const std::exception &refusal) {
        return ended(ending::out_of_memory,
                     (std::string("no allocator of that size: ") + refusal.what()).c_str());
    }

    job query(load.size, under_test->resource(), limit_bytes, room);
    answer totals;
    result.job_ms = time_ms([&] { totals = query.run(); });
    result.spilled_bytes = query.spilled_bytes();
    if (totals != load.expected.totals)
        return ended(ending::wrong_answer, "the totals differ from the CPU's");
    if (under_test->took_more_than(limit_bytes))
        return ended(ending::out_of_memory, "the allocator took more than its limit");
    return result;
}

} // namespace

outcome run_on_gpu(const std::vector<workload> &workloads, const trial &request)
{
    int devices = 0;
    if (const cudaError_t result = cudaGetDeviceCount(&devices); result != cudaSuccess)
        return ended(ending::no_gpu, cudaGetErrorString(result));
    try {
        check_cuda(cudaSetDevice(0));
        static const spill_room room = pin_spill_room(workloads);
        // RMM's pool would otherwise spend time on logging each refusal.
        rmm::default_logger().set_level(rapids_logger::level_enum::off);
        return run_checked(workloads[request.workload], request, room);
    } catch (const rmm::out_of_memory &refusal) {
        return ended(ending::out_of_memory, refusal.what());
    } catch (const std::exception &failure) {
        return ended(ending::failed, failure.what());
    }
}

} // namespace dataframe
