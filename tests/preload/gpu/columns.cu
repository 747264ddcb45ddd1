/* A Thrust program that sorts columns and keeps them all, which takes about 2 GiB. */
#include <cstdint>
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/inner_product.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <vector>

struct scramble {
    std::uint64_t factor;

    __device__ std::uint64_t operator()(std::uint64_t row) const
    {
        return row * factor % 1000003;
    }
};

int main()
{
    std::vector<thrust::device_vector<std::uint64_t>> columns(15);
    std::uint64_t factor = 7919;
    for (auto &column : columns) {
        column.resize(1 << 24);
        thrust::tabulate(column.begin(), column.end(), scramble{factor += 2});
        thrust::sort(column.begin(), column.end());
    }
    for (const auto &column : columns) {
        const std::uint64_t sum =
            thrust::inner_product(column.begin(), column.end(), columns[0].begin(), std::uint64_t{0});
        std::printf("%llu\n", static_cast<unsigned long long>(sum));
    }
}
