// The answer that every run on the GPU must match, found with none of the GPU's operators.
#include "data.hpp"

#include <cstdint>
#include <future>
#include <vector>

namespace dataframe
{

static reference answer_share(const shape &job, std::uint32_t first_batch)
{
    reference share{answer(regions), 0, 0};
    for (std::uint32_t number = first_batch; number < job.batches; number += job.threads) {
        const batch source(job, number);
        share.rows += source.rows;
        for (std::uint32_t row = 0; row < source.rows; row++) {
            const sale one = source.at(row);
            if (one.day >= days_kept)
                continue;
            share.rows_kept++;
            if (!customer_exists(one.customer, job.threads))
                continue;
            total &sum = share.totals[region_of(one.customer)];
            sum.sales++;
            sum.revenue += one.cents * (100 - discount_of(one.customer));
        }
    }
    return share;
}

reference answer_on_cpu(const shape &job)
{
    std::vector<std::future<reference>> shares;
    for (std::uint32_t thread = 0; thread < job.threads; thread++)
        shares.push_back(std::async(std::launch::async, answer_share, job, thread));

    reference whole{answer(regions), 0, 0};
    for (auto &pending : shares) {
        const reference share = pending.get();
        add_to(whole.totals, share.totals);
        whole.rows += share.rows;
        whole.rows_kept += share.rows_kept;
    }
    return whole;
}

} // namespace dataframe
