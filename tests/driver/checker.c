/* The order checker reports what has no order, and only that. */
#include "helpers.h"

#include <malloc.h>

static void take_race(const char *words)
{
    take_report(FOREBAY_SIM_RACE, words);
}

static void touch(CUstream stream, const void *ptr, size_t bytes, bool writes)
{
    CHECK_CUDA(forebay_sim_access(stream, ptr, bytes, writes));
}

SIM_TEST(accesses_race_when_they_share_a_byte_and_one_writes)
{
    CUstream first = test_stream(), second = test_stream();
    for (int kinds = 0; kinds < 4; kinds++) {
        char *ptr = device_memory(4096);
        touch(first, ptr + 100, 100, kinds & 1);
        touch(second, ptr, 100, kinds & 2);
        touch(second, ptr + 200, 100, kinds & 2);
        CHECK_EQ(forebay_sim_reports(FOREBAY_SIM_RACE), 0);
        touch(second, ptr + 199, 100, kinds & 2);
        if (kinds)
            take_race(kinds & 1 ? "after a write" : "after a read");
    }
}

SIM_TEST(a_write_must_follow_every_reader)
{
    CUstream readers[] = {test_stream(), test_stream()}, writer = test_stream();
    char *ptr = device_memory(4096);
    touch(readers[0], ptr, 4096, false);
    touch(readers[1], ptr + 1024, 1024, false);
    follow(writer, readers[1]);
    touch(writer, ptr + 1024, 4, true);
    take_race("after a read");
}

SIM_TEST(order_passes_along_waits_and_covers_only_work_before_the_record)
{
    CUstream first = test_stream(), middle = test_stream(), last = test_stream();
    char *ptr = device_memory(4096);
    touch(first, ptr, 4, true);
    follow(middle, first);
    touch(first, ptr + 4, 4, true);
    follow(last, middle);
    touch(last, ptr, 4, true);
    CHECK_EQ(forebay_sim_reports(FOREBAY_SIM_RACE), 0);
    touch(last, ptr + 4, 4, true);
    take_race("no order");
}

static void write_on_own_stream(void *ptr)
{
    touch(PTDS, ptr, 4, true);
}

SIM_TEST(joining_a_thread_does_not_order_its_work_and_the_legacy_fence_does)
{
    char *ptr = device_memory(4096);
    test_on_thread(write_on_own_stream, ptr);
    test_on_thread(write_on_own_stream, ptr);
    take_race("no order");
    test_record(LEGACY);
    test_on_thread(write_on_own_stream, ptr);
}

SIM_TEST(only_a_query_that_succeeds_orders_later_work)
{
    char *ptr = device_memory(4096);
    CUstream stream = test_stream();
    touch(stream, ptr, 8, true);
    CUevent event = test_record(stream);
    CHECK_RESULT(driver.cuEventQuery(event), CUDA_ERROR_NOT_READY);
    test_on_thread(write_on_own_stream, ptr);
    take_race("no order");
    CHECK_CUDA(driver.cuEventQuery(event));
    test_on_thread(write_on_own_stream, ptr + 4);
}

SIM_TEST(a_long_queue_that_has_run_unasked_gives_no_order)
{
    char *ptr = device_memory(4096);
    CUstream stream = test_stream();
    touch(stream, ptr, 4, true);
    for (int i = 0; i < 10000; i++)
        test_spin(stream, 1);
    write_on_own_stream(ptr);
    take_race("no order");
}

SIM_TEST(a_late_write_spoils_the_bytes_of_an_owner_that_did_not_wait)
{
    CUstream old = test_stream(), fresh = test_stream();
    void *ptr = device_memory(4096);
    test_fill_late(old, ptr, 4096, 1);
    test_fill(fresh, ptr, 4096, 2);
    CHECK_CUDA(driver.cuStreamSynchronize(fresh));
    test_expect(fresh, ptr, 4096, 2);
    CHECK_EQ(test_wrong_words(), 1024);
    take_race("no order");
}

SIM_TEST(two_addresses_of_one_page_race)
{
    char *base = reserve_addresses(2 * PAGE_BYTES);
    CUmemGenericAllocationHandle page = new_page(PAGE_BYTES);
    map_page(base, PAGE_BYTES, page);
    map_page(base + PAGE_BYTES, PAGE_BYTES, page);
    touch(test_stream(), base, 4, true);
    touch(test_stream(), base + PAGE_BYTES, 4, true);
    take_race("no order");
}

SIM_TEST(unmapping_under_unseen_work_is_a_race_and_using_it_afterwards_a_misuse)
{
    char *ptr = reserve_addresses(PAGE_BYTES);
    map_page(ptr, PAGE_BYTES, new_page(PAGE_BYTES));
    test_fill(PTDS, ptr, PAGE_BYTES, 1);
    CHECK_CUDA(driver.cuMemUnmap((CUdeviceptr)ptr, PAGE_BYTES));
    take_race("may still use it");
    test_fill(PTDS, ptr, PAGE_BYTES, 1);
    take_report(FOREBAY_SIM_MISUSE, "not mapped");
    test_sync();
}

SIM_TEST(branches_of_a_graph_race_with_each_other)
{
    CUstream stream = test_stream(), branch = test_stream();
    void *ptr = device_memory(4096);
    begin_capture(stream);
    follow(branch, stream);
    test_fill(stream, ptr, 4096, 1);
    test_fill(branch, ptr, 4096, 2);
    follow(stream, branch);
    CUgraphExec executable = instantiate(end_capture(stream));
    CHECK_EQ(forebay_sim_reports(FOREBAY_SIM_RACE), 0);
    CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
    take_race("cuGraphLaunch");
}

SIM_TEST(the_host_races_until_it_has_seen_the_work_end)
{
    void *host = pinned_memory(4096);
    test_fill(PTDS, host, 4096, 1);
    forebay_sim_host_access(host, 4, false);
    take_race("the host reads");
    test_sync();
    forebay_sim_host_access(host, 4, true);
}

SIM_TEST(an_async_free_must_follow_the_blocks_users)
{
    CUdeviceptr ptr = 0;
    CHECK_CUDA(FIND_CALL(cuMemAllocAsync, 11020)(&ptr, 4096, PTDS));
    write_on_own_stream((void *)ptr);
    CHECK_CUDA(FIND_CALL(cuMemFreeAsync, 11020)(ptr, test_stream()));
    take_race("cuMemFreeAsync");
}

SIM_TEST(an_access_outside_its_allocation_or_its_contexts_reach_is_a_misuse)
{
    CUcontext owner = test_use_device(0);
    char *ptr = device_memory(512), *unopened = reserve_addresses(PAGE_BYTES);
    device_memory(512);
    touch(PTDS, ptr, 513, true);
    take_report(FOREBAY_SIM_MISUSE, "allocation's end");
    CHECK_CUDA(driver.cuMemMap((CUdeviceptr)unopened, PAGE_BYTES, 0, new_page(PAGE_BYTES), 0));
    touch(PTDS, unopened, 4, true);
    take_report(FOREBAY_SIM_MISUSE, "reach");
    test_use_device(1);
    touch(PTDS, ptr, 4, true);
    take_report(FOREBAY_SIM_MISUSE, "reach");
    CHECK_CUDA(driver.cuCtxEnablePeerAccess(owner, 0));
    touch(PTDS, ptr, 4, true);
}

SIM_TEST(dead_handles_are_misuse_whether_destroyed_or_lost_in_a_reset)
{
    CUstream stream = test_stream();
    CUevent destroyed = test_event(), lost = test_event();
    CHECK_CUDA(driver.cuEventDestroy(destroyed));
    test_event();
    CHECK_RESULT(driver.cuEventQuery(destroyed), CUDA_ERROR_INVALID_HANDLE);
    take_report(FOREBAY_SIM_MISUSE, "is dead");
    test_reset_device(0);
    CHECK_RESULT(driver.cuEventQuery(lost), CUDA_ERROR_INVALID_HANDLE);
    CHECK_RESULT(driver.cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
    CHECK_EQ(forebay_sim_reports(FOREBAY_SIM_MISUSE), 2);
    forebay_sim_clear_reports();
}

/* Compares the checker with the plainest one: full vector clocks, and every access kept. */
SIM_TEST(random_work_races_exactly_where_a_plain_model_says)
{
    enum { STREAMS = 5, STEPS = 30, ROUNDS = 400, BYTES = 256 };
    uint64_t random = 1, racy_rounds = 0;
    for (int round = 0; round < ROUNDS; round++) {
        CUstream streams[STREAMS];
        int clocks[STREAMS + 1][STREAMS] = {{0}}; /* the last is the host's */
        struct {
            int stream, tick, start, end;
            bool writes;
        } past[STEPS];
        int count = 0;
        bool raced = false;
        char *ptr = device_memory(BYTES);
        for (int i = 0; i < STREAMS; i++)
            streams[i] = test_stream();
        for (int step = 1; step <= STEPS && !raced; step++) {
            int on = (int)(test_random(&random) % STREAMS), other = (int)(test_random(&random) % STREAMS);
            uint64_t action = test_random(&random) % 8;
            if (action < 5) {
                int *learner = clocks[action ? on : STREAMS];
                action ? follow(streams[on], streams[other])
                       : CHECK_CUDA(driver.cuStreamSynchronize(streams[other]));
                for (int i = 0; i < STREAMS; i++)
                    learner[i] = learner[i] > clocks[other][i] ? learner[i] : clocks[other][i];
                continue;
            }
            int start = (int)(test_random(&random) % (BYTES - 48));
            int end = start + 1 + (int)(test_random(&random) % 48);
            bool writes = action == 5;
            for (int i = 0; i < count; i++)
                raced |= start < past[i].end && past[i].start < end && (writes || past[i].writes) &&
                         past[i].tick > clocks[on][past[i].stream] &&
                         past[i].tick > clocks[STREAMS][past[i].stream];
            clocks[on][on] = step;
            past[count++] = (__typeof__(past[0])){on, step, start, end, writes};
            touch(streams[on], ptr + start, (size_t)(end - start), writes);
            CHECK_EQ(forebay_sim_reports(FOREBAY_SIM_RACE), raced);
        }
        racy_rounds += raced;
        forebay_sim_clear_reports();
        for (int i = 0; i < STREAMS; i++)
            CHECK_CUDA(driver.cuStreamDestroy(streams[i]));
    }
    CHECK(racy_rounds > ROUNDS / 10 && racy_rounds < ROUNDS * 9 / 10);
}

SIM_TEST(many_streams_and_huge_blocks_take_little_host_memory)
{
    char *ptr = device_memory(64 * GIB);
    CUstream last = test_stream();
    size_t before = mallinfo2().uordblks;
    for (uint32_t round = 0; round < 20000; round++) {
        CUstream next = test_stream();
        follow(next, last);
        test_fill(next, ptr, 32 * GIB, round);
        CHECK_CUDA(driver.cuMemcpyAsync((CUdeviceptr)ptr + 32 * GIB, (CUdeviceptr)ptr, 32 * GIB, next));
        test_expect(next, ptr + 32 * GIB, 32 * GIB, round);
        CHECK_CUDA(driver.cuStreamDestroy(last));
        last = next;
        if (round % 100 == 0)
            test_sync();
    }
    CHECK_LT(mallinfo2().uordblks, before + MIB);
}
