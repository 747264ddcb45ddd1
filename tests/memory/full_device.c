/* With no limit, a full device is the limit. These cases take nearly all of a GPU, so they run alone. */
#include "rig.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROOM (512 * MIB)

/* Stands for another library: takes all but about ROOM of the device. */
static CUdeviceptr take_the_rest(void)
{
    size_t free_bytes = 0, total_bytes = 0;
    CUdeviceptr ballast = 0;
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK_GT(free_bytes, ROOM);
    CHECK_CUDA(driver.cuMemAlloc(&ballast, round_down(free_bytes - ROOM, PAGE)));
    return ballast;
}

static void trim_hands_memory_over(void)
{
    forebay_pool *pool = pool_new("");
    CUdeviceptr other = 0;
    char *block = ALLOC(pool, ROOM * 3 / 4, PER_THREAD);
    paint_late(PER_THREAD, block, ROOM * 3 / 4, new_seed());
    FREE(pool, block, PER_THREAD);
    CHECK_RESULT(driver.cuMemAlloc(&other, ROOM * 3 / 4), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_CUDA(driver.cuMemAlloc(&other, ROOM * 3 / 4));

    CHECK_STATUS(try_alloc(pool, ROOM * 3 / 4, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_LT(stats_of(pool).mapped_bytes, ROOM / 8); /* a refusal does not keep the device's last bytes */
    CHECK_CUDA(driver.cuMemFree(other));
    CHECK_OK(try_alloc(pool, ROOM * 3 / 4, PER_THREAD));
    pool_end(pool);
}

static void free_memory_is_reclaimed_before_a_refusal(void)
{
    enum { BLOCK_BYTES = 32 << 20 };
    forebay_pool *pool = pool_new("headroom=100GiB");
    CUstream owner = test_stream(), taker = test_stream();
    void *blocks[ROOM / BLOCK_BYTES + 4];
    uint32_t count = 0;
    forebay_status status = FOREBAY_OK;
    while ((status = forebay_alloc(pool, BLOCK_BYTES, owner, &blocks[count])) == FOREBAY_OK)
        CHECK_LT(++count, COUNT_OF(blocks));
    CHECK_STATUS(status, FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "device");
    CHECK_GE(count, ROOM / BLOCK_BYTES - 2);

    /* Pages move, so every other block is enough. Chunks must be wholly free. */
    uint32_t stride = on_plain_backing() ? 1 : 2;
    be_late(owner);
    for (uint32_t i = 0; i < count; i++) {
        paint(owner, blocks[i], BLOCK_BYTES, i);
        if (i % stride == 0)
            FREE(pool, blocks[i], owner);
    }
    size_t bytes = (size_t)(count / stride - 1) * BLOCK_BYTES;
    char *large = ALLOC(pool, bytes, taker);
    paint(taker, large, bytes, count);
    check_intact(large, bytes, count);
    FREE(pool, large, taker);
    for (uint32_t i = 1; stride == 2 && i < count; i += 2) {
        check_intact(blocks[i], BLOCK_BYTES, i);
        FREE(pool, blocks[i], owner);
    }
    pool_end(pool);
}

TEST_WITH(a_full_device_counts_as_the_limit_and_trim_relieves_it, TEST_ALONE)
{
    CUdeviceptr ballast = take_the_rest();
    on_both_backings(trim_hands_memory_over);
    on_both_backings(free_memory_is_reclaimed_before_a_refusal);
    CHECK_CUDA(driver.cuMemFree(ballast));
}

/* Takes the memory when told to, says so, and keeps it until the socket closes. */
static void be_a_rival(int socket)
{
    char word = 0;
    CHECK_EQ(read(socket, &word, 1), 1);
    test_use_device(0);
    CUdeviceptr ballast = take_the_rest();
    CHECK_EQ(write(socket, &word, 1), 1);
    CHECK_EQ(read(socket, &word, 1), 0);
    CHECK_CUDA(driver.cuMemFree(ballast));
}

/* Each process has a simulator of its own, so tests/faults plays this there with a setting. */
TEST_EACH(a_pool_lives_on_what_it_has_while_a_rival_process_holds_the_rest, TEST_BARE | TEST_GPU_ONLY, 2)
{
    int ends[2];
    int status = 0;
    char word = 0;
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    pid_t rival = fork();
    CHECK(rival >= 0);
    close(ends[rival != 0]);
    if (rival == 0) {
        be_a_rival(ends[1]);
        _exit(0);
    }

    forebay_pool *pool = NULL;
    test_use_device(0);
    CHECK_OK(forebay_pool_create(test_variant ? "backing=plain" : "", &pool));
    CUstream first = test_stream(), second = test_stream();
    char *block = ALLOC(pool, 2 * ROOM, first);
    paint(first, block, 2 * ROOM, new_seed());
    CHECK_EQ(write(ends[0], &word, 1), 1);
    CHECK_EQ(read(ends[0], &word, 1), 1);

    uint32_t seed = new_seed();
    paint_late(first, block, 2 * ROOM, new_seed());
    FREE(pool, block, first);
    block = ALLOC(pool, 2 * ROOM, second);
    paint(second, block, 2 * ROOM, seed);
    CHECK_STATUS(try_alloc(pool, 2 * ROOM, second), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "device");

    close(ends[0]);
    CHECK_EQ(waitpid(rival, &status, 0), rival);
    CHECK_EQ(status, 0);
    CHECK_OK(try_alloc(pool, 2 * ROOM, second));
    check_intact(block, 2 * ROOM, seed);
    FREE(pool, block, second);
    pool_end(pool);
}
