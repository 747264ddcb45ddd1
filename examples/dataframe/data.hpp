// The job's two tables and its query:
//
//     select region, count(*), sum(cents * (100 - discount))
//     from sales join customers on sales.customer = customers.id
//     where day < 73 group by region
//
// Every value is a function of its row's number, so the GPU and the CPU read the same tables from no file.
#ifndef DATAFRAME_DATA_HPP
#define DATAFRAME_DATA_HPP

#include <cstddef>
#include <cstdint>
#include <vector>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

namespace dataframe
{

struct shape {
    const char *name;
    std::uint32_t threads; // and as many partitions
    std::uint32_t batches;
    std::uint32_t mean_rows; // of a batch
};

constexpr shape shapes[] = {
    {"large", 8, 32, 4U << 20},
    {"small", 8, 512, 128U << 10},
    {"tiny", 4, 12, 256U << 10}, // for tests and traces
};

constexpr std::uint32_t regions = 1000;
constexpr std::uint16_t days_kept = 73;
constexpr std::uint32_t hot_customer = 1;

ANYWHERE inline std::uint64_t mix(std::uint64_t value)
{
    for (int round = 0; round < 2; round++) {
        value = (value + 1) * 0x9E3779B97F4A7C15ULL;
        value ^= value >> 32;
    }
    return value;
}

// Scales the low 32 of some random bits to below bound.
ANYWHERE inline std::uint32_t below(std::uint32_t bound, std::uint64_t bits)
{
    return static_cast<std::uint32_t>((bits & 0xFFFFFFFFU) * bound >> 32);
}

inline std::uint32_t customer_ids(const shape &job)
{
    return 2 * job.mean_rows;
}

struct sale {
    std::uint32_t customer;
    std::int64_t cents;
    std::uint16_t day;
};

// Batches have 0.25 to 1.75 times the mean of rows, and the filter keeps 20% to 100% of each. One customer
// makes a quarter of all sales.
struct batch {
    std::uint64_t seed;
    std::uint32_t rows, days, customers;

    batch(const shape &job, std::uint32_t number)
        : seed(mix(number)), rows(job.mean_rows / 4 + below(job.mean_rows / 2 * 3, seed)),
          days(days_kept * 100 / (20 + below(81, seed >> 32))), customers(customer_ids(job))
    {
    }

    [[nodiscard]] ANYWHERE sale at(std::uint32_t row) const
    {
        const std::uint64_t who = mix(seed + row), what = mix(who);
        return {who >> 62 == 0 ? hot_customer : below(customers, who), 1 + below(100000, what),
                static_cast<std::uint16_t>(below(days, what >> 32))};
    }
};

// A partition holds the ids with one remainder. One in eight of them has no customer, and drops out of the
// join.
inline bool customer_exists(std::uint32_t id, std::uint32_t partitions)
{
    return id / partitions % 8 != 7;
}

// The id in a row of a partition's customers, which are sorted by it.
ANYWHERE inline std::uint32_t customer_id(std::uint32_t row, std::uint32_t partition,
                                          std::uint32_t partitions)
{
    return (row + row / 7) * partitions + partition;
}

inline std::uint32_t customers_in_partition(const shape &job)
{
    return (customer_ids(job) / job.threads / 8 + 1) * 7;
}

ANYWHERE inline std::uint32_t region_of(std::uint32_t id)
{
    return below(regions, mix(id));
}

ANYWHERE inline std::uint8_t discount_of(std::uint32_t id)
{
    return static_cast<std::uint8_t>(below(30, mix(id) >> 32));
}

struct total {
    std::int64_t sales, revenue;

    ANYWHERE total operator+(const total &other) const
    {
        return {sales + other.sales, revenue + other.revenue};
    }
    bool operator==(const total &other) const
    {
        return sales == other.sales && revenue == other.revenue;
    }
};

// A total for each region.
using answer = std::vector<total>;

inline void add_to(answer &sum, const answer &part)
{
    for (std::uint32_t region = 0; region < regions; region++)
        sum[region] = sum[region] + part[region];
}

// The query, row by row on the CPU.
struct reference {
    answer totals;
    std::size_t rows;      // of sales
    std::size_t rows_kept; // by the filter
};
reference answer_on_cpu(const shape &job);

} // namespace dataframe

#endif
