/* Sorts and reduces by key, with Thrust's own allocations. Usage: thrust_loop repeating | varying
 * For each line on stdin it runs the loop, and prints its seconds and a checksum. */
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

constexpr int rounds = 96;

struct scatter {
    __host__ __device__ unsigned operator()(unsigned row) const
    {
        return row * 2654435761U % 50021;
    }
};

static unsigned group_by(size_t rows)
{
    thrust::device_vector<unsigned> keys(rows), values(rows), groups(rows), sums(rows);
    thrust::tabulate(keys.begin(), keys.end(), scatter());
    thrust::sequence(values.begin(), values.end());
    thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
    auto ends = thrust::reduce_by_key(keys.begin(), keys.end(), values.begin(), groups.begin(), sums.begin());
    return thrust::reduce(sums.begin(), sums.begin() + (ends.second - sums.begin()) / 2);
}

int main(int argc, char **argv)
{
    bool varying = argc > 1 && strcmp(argv[1], "varying") == 0;
    std::mt19937 random(1);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        unsigned checksum = 0;
        auto start = std::chrono::steady_clock::now();
        for (int round = 0; round < rounds; round++)
            checksum = checksum * 31 + group_by(200000 + (varying ? random() % 700001 : round % 8 * 100000));
        std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        printf("%.9f %u\n", time.count(), checksum);
        fflush(stdout);
    }
}
