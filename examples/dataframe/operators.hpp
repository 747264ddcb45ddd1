// The job's operators. Each runs on the calling thread's per-thread default stream, takes its columns and
// its temporary storage from the resource that it is given, and frees the table that it consumes.
#ifndef DATAFRAME_OPERATORS_HPP
#define DATAFRAME_OPERATORS_HPP

#include "data.hpp"

#include <rmm/device_uvector.hpp>
#include <rmm/resource_ref.hpp>

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <vector>

namespace dataframe
{

using memory = rmm::device_async_resource_ref;

inline cuda::stream_ref own_stream()
{
    return cuda::stream_ref{cudaStreamPerThread};
}

inline void check_cuda(cudaError_t result)
{
    if (result != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(result));
}

template <class T> void copy_rows(T *to, const T *from, std::size_t rows)
{
    if (rows != 0)
        check_cuda(cudaMemcpyAsync(to, from, rows * sizeof(T), cudaMemcpyDefault, cudaStreamPerThread));
}

inline void finish_own_stream()
{
    check_cuda(cudaStreamSynchronize(cudaStreamPerThread));
}

template <class T> using column = rmm::device_uvector<T>;

struct sales {
    static constexpr std::size_t row_bytes = sizeof(std::uint32_t) + sizeof(std::int64_t);

    column<std::uint32_t> customer;
    column<std::int64_t> cents;

    sales(std::size_t rows, const memory &from)
        : customer(rows, own_stream(), from), cents(rows, own_stream(), from)
    {
    }
    [[nodiscard]] std::size_t rows() const
    {
        return customer.size();
    }
};

struct regional_sales {
    column<std::uint32_t> region;
    column<std::int64_t> revenue;
};

sales scan_and_filter(const batch &source, memory from);
// One table for each partition, in order.
std::vector<sales> split_by_customer(sales &&input, std::uint32_t partitions, memory from);
regional_sales join_customers(sales &&input, const shape &job, std::uint32_t partition, memory from);
// Adds each region's total to sum, on the host.
void group_by_region(regional_sales &&input, answer &sum, memory from);

} // namespace dataframe

#endif
