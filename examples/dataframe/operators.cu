// The operators, in Thrust. As in a columnar library, each step finds row numbers and then gathers columns.
#include "operators.hpp"

#include <rmm/exec_policy.hpp>

#include <cuda/std/functional>
#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace dataframe
{

using row_number = std::uint32_t;
using numbers = thrust::counting_iterator<row_number>;

static rmm::exec_policy_nosync policy(memory from)
{
    return rmm::exec_policy_nosync(own_stream(), from);
}

template <class T> static column<T> make_column(std::size_t rows, memory from)
{
    return column<T>(rows, own_stream(), from);
}

template <class Step> static void for_each_row(std::size_t rows, memory from, Step step)
{
    thrust::for_each_n(policy(from), numbers(0), static_cast<int>(rows), step);
}

// The numbers of the rows whose flag is set.
static column<row_number> rows_where(const column<bool> &flags, memory from)
{
    auto rows = make_column<row_number>(flags.size(), from);
    const row_number *end = thrust::copy_if(policy(from), numbers(0), numbers(flags.size()), flags.begin(),
                                            rows.begin(), cuda::std::identity{});
    rows.resize(end - rows.begin(), own_stream());
    return rows;
}

// Sorts the keys, and gives the row that each came from.
static column<row_number> sort_keys(column<std::uint32_t> &keys, memory from)
{
    auto order = make_column<row_number>(keys.size(), from);
    row_number *origin = order.data();
    for_each_row(keys.size(), from, [=] __device__(row_number row) { origin[row] = row; });
    thrust::stable_sort_by_key(policy(from), keys.begin(), keys.end(), order.begin());
    return order;
}

// For each key, the first row of sorted that is not less.
static column<row_number> search(const column<std::uint32_t> &sorted, const column<std::uint32_t> &keys,
                                 memory from)
{
    auto rows = make_column<row_number>(keys.size(), from);
    thrust::lower_bound(policy(from), sorted.begin(), sorted.end(), keys.begin(), keys.end(), rows.begin());
    return rows;
}

static sales gather(const sales &input, const row_number *rows, std::size_t count, memory from)
{
    sales output(count, from);
    const std::uint32_t *customer = input.customer.data();
    const std::int64_t *cents = input.cents.data();
    std::uint32_t *to_customer = output.customer.data();
    std::int64_t *to_cents = output.cents.data();
    for_each_row(count, from, [=] __device__(row_number row) {
        to_customer[row] = customer[rows[row]];
        to_cents[row] = cents[rows[row]];
    });
    return output;
}

template <class T> static std::vector<T> to_host(const column<T> &values, std::size_t rows)
{
    std::vector<T> copy(rows);
    copy_rows(copy.data(), values.data(), rows);
    finish_own_stream();
    return copy;
}

sales scan_and_filter(const batch &source, memory from)
{
    sales all(source.rows, from);
    auto days = make_column<std::uint16_t>(source.rows, from);
    std::uint32_t *customer = all.customer.data();
    std::int64_t *cents = all.cents.data();
    std::uint16_t *day = days.data();
    for_each_row(source.rows, from, [=] __device__(row_number row) {
        const sale one = source.at(row);
        customer[row] = one.customer;
        cents[row] = one.cents;
        day[row] = one.day;
    });

    auto flags = make_column<bool>(source.rows, from);
    bool *keep = flags.data();
    for_each_row(source.rows, from, [=] __device__(row_number row) { keep[row] = day[row] < days_kept; });
    const auto kept = rows_where(flags, from);
    return gather(all, kept.data(), kept.size(), from);
}

std::vector<sales> split_by_customer(sales &&input, std::uint32_t partitions, memory from)
{
    const sales table = std::move(input);
    auto keys = make_column<std::uint32_t>(table.rows(), from);
    const std::uint32_t *customer = table.customer.data();
    std::uint32_t *key = keys.data();
    for_each_row(table.rows(), from,
                 [=] __device__(row_number row) { key[row] = customer[row] % partitions; });
    const auto order = sort_keys(keys, from);

    auto bounds = make_column<std::uint32_t>(partitions + 1, from);
    std::uint32_t *bound = bounds.data();
    for_each_row(bounds.size(), from, [=] __device__(row_number row) { bound[row] = row; });
    const auto starts = to_host(search(keys, bounds, from), bounds.size());

    std::vector<sales> pieces;
    for (std::uint32_t part = 0; part < partitions; part++)
        pieces.push_back(gather(table, order.data() + starts[part], starts[part + 1] - starts[part], from));
    return pieces;
}

regional_sales join_customers(sales &&input, const shape &job, std::uint32_t partition, memory from)
{
    const sales table = std::move(input);
    const std::uint32_t customers = customers_in_partition(job), partitions = job.threads;
    auto ids = make_column<std::uint32_t>(customers, from);
    auto homes = make_column<std::uint32_t>(customers, from);
    auto discounts = make_column<std::uint8_t>(customers, from);
    std::uint32_t *id = ids.data(), *home = homes.data();
    std::uint8_t *discount = discounts.data();
    for_each_row(customers, from, [=] __device__(row_number row) {
        id[row] = customer_id(row, partition, partitions);
        home[row] = region_of(id[row]);
        discount[row] = discount_of(id[row]);
    });

    const auto candidates = search(ids, table.customer, from);
    auto flags = make_column<bool>(table.rows(), from);
    const std::uint32_t *customer = table.customer.data();
    const row_number *right = candidates.data();
    bool *found = flags.data();
    for_each_row(table.rows(), from, [=] __device__(row_number row) {
        found[row] = right[row] < customers && id[right[row]] == customer[row];
    });
    const auto matches = rows_where(flags, from);

    regional_sales output{make_column<std::uint32_t>(matches.size(), from),
                          make_column<std::int64_t>(matches.size(), from)};
    const row_number *left = matches.data();
    const std::int64_t *cents = table.cents.data();
    std::uint32_t *region = output.region.data();
    std::int64_t *revenue = output.revenue.data();
    for_each_row(matches.size(), from, [=] __device__(row_number row) {
        const row_number buyer = right[left[row]];
        region[row] = home[buyer];
        revenue[row] = cents[left[row]] * (100 - discount[buyer]);
    });
    return output;
}

void group_by_region(regional_sales &&input, answer &sum, memory from)
{
    regional_sales table = std::move(input);
    const std::size_t rows = table.region.size();
    const auto order = sort_keys(table.region, from);
    auto singles = make_column<total>(rows, from);
    const row_number *origin = order.data();
    const std::int64_t *revenue = table.revenue.data();
    total *single = singles.data();
    for_each_row(rows, from, [=] __device__(row_number row) { single[row] = {1, revenue[origin[row]]}; });

    auto keys = make_column<std::uint32_t>(regions, from);
    auto totals = make_column<total>(regions, from);
    const auto ends = thrust::reduce_by_key(policy(from), table.region.begin(), table.region.end(),
                                            singles.begin(), keys.begin(), totals.begin());
    const std::size_t groups = ends.first - keys.begin();
    const auto host_keys = to_host(keys, groups);
    const auto host_totals = to_host(totals, groups);
    for (std::size_t group = 0; group < groups; group++)
        sum.at(host_keys[group]) = sum.at(host_keys[group]) + host_totals[group];
}

} // namespace dataframe
