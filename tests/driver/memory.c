/* What CUDA does with memory, and what the kernels do to it. These run on the simulator and on a GPU alike.
 */
#include "driver/kernels.h"
#include "helpers.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void copy(void *to, const void *from, size_t bytes)
{
    CHECK_CUDA(driver.cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, PTDS));
}

TEST(a_check_counts_exactly_the_words_that_differ)
{
    char *ptr = device_memory(4 * MIB);
    test_fill_late(PTDS, ptr, 4 * MIB, 7);
    test_expect(PTDS, ptr, 4 * MIB, 7);
    CHECK_EQ(test_wrong_words(), 0);
    test_expect(PTDS, ptr, 4 * MIB, 8);
    CHECK_EQ(test_wrong_words(), MIB);
    test_fill(PTDS, ptr + 1024, 403, 8);
    CHECK_CUDA(driver.cuMemsetD8Async((CUdeviceptr)ptr + MIB + 2, 0, 8, PTDS));
    test_expect(PTDS, ptr, 4 * MIB, 7);
    CHECK_EQ(test_wrong_words(), 100 + 3);
}

enum { ARENA_BYTES = 16384 };

/* Does the same random thing to the device's bytes and to the host's model of them. */
static void change_both(char *ptr, char *model, uint64_t *random)
{
    size_t half = ARENA_BYTES / 2, bytes = test_random(random) % (half / 2);
    size_t to = test_random(random) % (half / 2), from = test_random(random) % (half / 2);
    uint32_t seed = (uint32_t)test_random(random);
    *(seed & 4 ? &to : &from) += half;
    switch (seed % 4) {
    case 0:
        to = round_down(to, 4);
        test_fill(PTDS, ptr + to, bytes, seed);
        for (size_t i = 0; i < bytes / 4; i++)
            memcpy(model + to + 4 * i, &(uint32_t){kernels_word(seed, i)}, 4);
        break;
    case 1:
        CHECK_CUDA(driver.cuMemsetD8Async((CUdeviceptr)ptr + to, seed >> 8, bytes, PTDS));
        memset(model + to, (int)(seed >> 8), bytes);
        break;
    default:
        copy(ptr + to, seed % 4 == 2 ? ptr + from : model + from, bytes);
        memcpy(model + to, model + from, bytes);
    }
}

TEST(fills_and_copies_at_any_offset_and_across_pages_match_a_model_on_the_host)
{
    static char model[ARENA_BYTES], found[ARENA_BYTES];
    char *base = reserve_addresses(2 * PAGE_BYTES);
    char *ptr = base + PAGE_BYTES - ARENA_BYTES / 8;
    uint64_t random = 1;
    map_page(base, PAGE_BYTES, new_page(PAGE_BYTES));
    map_page(base + PAGE_BYTES, PAGE_BYTES, new_page(PAGE_BYTES));
    copy(ptr, model, ARENA_BYTES);
    for (int round = 0; round < 50; round++) {
        for (int change = 0; change < 10; change++)
            change_both(ptr, model, &random);
        copy(found, ptr, ARENA_BYTES);
        CHECK(memcmp(found, model, ARENA_BYTES) == 0);
    }
}

TEST(a_copy_to_pinned_memory_arrives_only_when_its_stream_gets_there)
{
    volatile uint32_t *host = pinned_memory(4096);
    void *ptr = device_memory(4096);
    test_fill(PTDS, ptr, 4096, 3);
    struct test_gate *gate = test_gate_close(PTDS);
    copy((void *)host, ptr, 4096);
    CHECK_EQ(host[1], 0);
    test_gate_open(gate);
    CHECK_CUDA(driver.cuStreamSynchronize(PTDS));
    CHECK_EQ(host[1], kernels_word(3, 1));
}

TEST(a_page_moves_with_its_bytes_while_the_device_is_busy)
{
    CUstream giver = test_stream(), taker = test_stream();
    char *from = reserve_addresses(2 * PAGE_BYTES), *to = from + PAGE_BYTES;
    CUmemGenericAllocationHandle page = new_page(PAGE_BYTES);
    map_page(from, PAGE_BYTES, page);
    struct test_gate *gate = test_gate_close(giver);
    test_fill(giver, from, PAGE_BYTES, 1);
    CUevent freed = test_record(giver);
    map_page(to, PAGE_BYTES, page);
    CHECK_CUDA(driver.cuStreamWaitEvent(taker, freed, 0));
    test_expect(taker, to, PAGE_BYTES, 1);
    test_fill_late(taker, to, PAGE_BYTES, 2);
    test_gate_open(gate);
    CHECK_CUDA(driver.cuEventSynchronize(freed));
    CHECK_CUDA(driver.cuMemUnmap((CUdeviceptr)from, PAGE_BYTES));
    CHECK_CUDA(driver.cuMemRelease(page));
    test_expect(taker, to, PAGE_BYTES, 2);
}

TEST(terabytes_can_be_reserved_and_only_whole_pages_mapped)
{
    size_t bytes = 8192 * GIB;
    char *base = reserve_addresses(bytes);
    CUmemGenericAllocationHandle page = new_page(2 * PAGE_BYTES);
    CHECK(driver.cuMemMap((CUdeviceptr)base, PAGE_BYTES, PAGE_BYTES, page, 0) != CUDA_SUCCESS);
    map_page(base, 2 * PAGE_BYTES, page);
    map_page(base + 2 * PAGE_BYTES, PAGE_BYTES, new_page(PAGE_BYTES));
    CHECK_CUDA(driver.cuMemUnmap((CUdeviceptr)base, 3 * PAGE_BYTES));
    CHECK_CUDA(driver.cuMemAddressFree((CUdeviceptr)base, bytes));
}

TEST(a_plain_free_waits_for_the_device)
{
    void *ptr = device_memory(32 * MIB);
    CUstream stream = test_stream();
    test_hold(stream, 100);
    CUevent event = test_record(stream);
    CHECK_CUDA(driver.cuMemFree((CUdeviceptr)ptr));
    CHECK_CUDA(driver.cuEventQuery(event));
}

TEST(a_refused_allocation_leaves_the_context_working)
{
    CUdeviceptr ptr = 0;
    CHECK_RESULT(driver.cuMemAlloc(&ptr, 4096 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
    char *small = device_memory(1);
    CHECK_EQ((uintptr_t)small % 512, 0);
    CHECK_EQ((uintptr_t)device_memory(1) % 512, 0);
    CHECK_RESULT(driver.cuMemFree((CUdeviceptr)small + 256), CUDA_ERROR_INVALID_VALUE);
    test_sync();
}

TEST(either_kind_of_free_takes_either_kind_of_pointer)
{
    PFN_cuMemAllocAsync_v11020 allocate = find_call("cuMemAllocAsync", 11020, true);
    PFN_cuMemFreeAsync_v11020 release = find_call("cuMemFreeAsync", 11020, true);
    CUdeviceptr ptr = 0;
    CHECK_CUDA(release((CUdeviceptr)device_memory(MIB), NULL));
    CHECK_CUDA(allocate(&ptr, MIB, NULL));
    test_fill(PTDS, (void *)ptr, MIB, 1);
    test_expect(PTDS, (void *)ptr, MIB, 1);
    test_sync();
    CHECK_CUDA(driver.cuMemFree(ptr));
}

TEST(ipc_refuses_mapped_pages_and_exports_the_whole_chunk_of_an_interior_pointer)
{
    CUdeviceptr chunk = (CUdeviceptr)device_memory(32 * MIB), start = 0;
    char *mapped = reserve_addresses(PAGE_BYTES);
    CUipcMemHandle whole = {0}, interior = {0};
    size_t bytes = 0;
    map_page(mapped, PAGE_BYTES, new_page(PAGE_BYTES));
    CHECK(driver.cuIpcGetMemHandle(&whole, (CUdeviceptr)mapped) != CUDA_SUCCESS);
    CHECK_CUDA(driver.cuIpcGetMemHandle(&whole, chunk));
    CHECK_CUDA(driver.cuIpcGetMemHandle(&interior, chunk + 4 * MIB));
    CHECK(memcmp(&whole, &interior, sizeof whole) == 0);
    CHECK_CUDA(driver.cuMemGetAddressRange(&start, &bytes, chunk + 4 * MIB));
    CHECK(start == chunk && bytes == 32 * MIB);
}

static void import_and_answer(int from_exporter)
{
    CUipcMemHandle handle;
    CUdeviceptr ptr = 0;
    test_use_device(0);
    CHECK_EQ(read(from_exporter, &handle, sizeof handle), sizeof handle);
    CHECK_CUDA(driver.cuIpcOpenMemHandle(&ptr, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    test_expect(PTDS, (void *)ptr, 4 * MIB, 1);
    test_fill(PTDS, (void *)ptr, 4 * MIB, 2);
    CHECK_EQ(test_wrong_words(), 0);
    CHECK_CUDA(driver.cuIpcCloseMemHandle(ptr));
    _exit(EXIT_SUCCESS);
}

TEST_WITH(two_processes_share_an_allocation, TEST_BARE)
{
    int ends[2], status = 0;
    CUipcMemHandle handle;
    CHECK_EQ(pipe(ends), 0);
    pid_t importer = fork();
    close(ends[importer ? 0 : 1]);
    if (!importer)
        import_and_answer(ends[0]);
    test_use_device(0);
    void *ptr = device_memory(4 * MIB);
    test_fill(PTDS, ptr, 4 * MIB, 1);
    test_sync();
    CHECK_CUDA(driver.cuIpcGetMemHandle(&handle, (CUdeviceptr)ptr));
    CHECK_EQ(write(ends[1], &handle, sizeof handle), sizeof handle);
    CHECK_EQ(waitpid(importer, &status, 0), importer);
    CHECK_EQ(status, 0);
    test_expect(PTDS, ptr, 4 * MIB, 2);
}
