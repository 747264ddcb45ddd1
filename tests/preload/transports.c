/* What transports such as NCCL and UCX ask the driver about a buffer. Each answer for a block of ours must be
 * the one that the driver gives for a block of its own. */
#include "hooked.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum source { DEVICE, ORDERED, PINNED };

struct block {
    bool bare;
    enum source source;
    CUdeviceptr start;
    size_t bytes;
};

/* Addresses and ids differ between two blocks, so an answer holds what a transport would make of them. */
struct answer {
    CUresult result;
    uint64_t value;
};

static struct answer attribute_at(struct block block, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    struct answer answer = {0};
    answer.result = DRIVER_CALL(cuPointerGetAttribute, block.bare)(&answer.value, attribute, ptr);
    return answer;
}

static CUdeviceptr last_byte(struct block block)
{
    return block.start + block.bytes - 1;
}

static struct answer as_it_is(struct block block, CUpointer_attribute attribute)
{
    return attribute_at(block, attribute, last_byte(block));
}

static struct answer among_several(struct block block, CUpointer_attribute attribute)
{
    struct answer answer = {0};
    answer.result = DRIVER_CALL(cuPointerGetAttributes, block.bare)(1, &attribute, &(void *){&answer.value},
                                                                    last_byte(block));
    return answer;
}

static struct answer as_an_offset(struct block block, CUpointer_attribute attribute)
{
    struct answer answer = as_it_is(block, attribute);
    return (struct answer){answer.result, answer.result ? 0 : answer.value - block.start};
}

static struct answer alike_at_both_ends(struct block block, CUpointer_attribute attribute)
{
    struct answer answer = as_it_is(block, attribute);
    return (struct answer){answer.result, answer.value == attribute_at(block, attribute, block.start).value};
}

/* The driver's own pools map 32 MiB at a time. Every other block, and each of ours, has one mapping. */
static bool is_mapped_in_pieces(struct block block)
{
    return block.bare && block.source == ORDERED;
}

static struct answer alike_in_one_mapping(struct block block, CUpointer_attribute attribute)
{
    struct answer answer = alike_at_both_ends(block, attribute);
    return (struct answer){answer.result, answer.value || is_mapped_in_pieces(block)};
}

static struct answer mapping_covers_it(struct block block, CUpointer_attribute attribute)
{
    struct answer base = as_it_is(block, attribute);
    uint64_t bytes = as_it_is(block, CU_POINTER_ATTRIBUTE_MAPPING_SIZE).value;
    CUdeviceptr first_byte = is_mapped_in_pieces(block) ? last_byte(block) : block.start;
    return (struct answer){base.result, base.value <= first_byte && base.value + bytes > last_byte(block)};
}

static struct answer after_setting(struct block block, CUpointer_attribute attribute)
{
    CUresult result = DRIVER_CALL(cuPointerSetAttribute, block.bare)(&(unsigned){1}, attribute, block.start);
    return result ? (struct answer){result, 0} : as_it_is(block, attribute);
}

/* Asking for the tokens also makes the block's copies synchronous. */
static struct answer after_asking_for_tokens(struct block block, CUpointer_attribute attribute)
{
    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens;
    CHECK_CUDA(DRIVER_CALL(cuPointerSetAttribute, block.bare)(&(unsigned){0}, attribute, block.start));
    CUresult result =
        DRIVER_CALL(cuPointerGetAttribute, block.bare)(&tokens, CU_POINTER_ATTRIBUTE_P2P_TOKENS, block.start);
    return (struct answer){result, as_it_is(block, attribute).value};
}

static struct answer address_range(struct block block, CUpointer_attribute unused)
{
    CUdeviceptr start = 0;
    size_t bytes = 0;
    (void)unused;
    CUresult result = DRIVER_CALL(cuMemGetAddressRange_v2, block.bare)(&start, &bytes, last_byte(block));
    return (struct answer){result, start == block.start ? bytes : 0};
}

static struct answer page_handle(struct block block, CUpointer_attribute unused)
{
    CUmemGenericAllocationHandle handle = 0;
    (void)unused;
    return (struct answer){DRIVER_CALL(cuMemRetainAllocationHandle, block.bare)(&handle, (void *)block.start),
                           0};
}

static struct answer page_access(struct block block, CUpointer_attribute unused)
{
    unsigned long long flags = 0;
    (void)unused;
    CUresult result = DRIVER_CALL(cuMemGetAccess, block.bare)(
        &flags, &(CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, 0}, block.start);
    return (struct answer){result, flags};
}

static struct answer pinned_flags(struct block block, CUpointer_attribute unused)
{
    unsigned flags = 0;
    (void)unused;
    CUresult result = DRIVER_CALL(cuMemHostGetFlags, block.bare)(&flags, (void *)last_byte(block));
    return (struct answer){result, flags};
}

static struct answer pinned_address(struct block block, CUpointer_attribute unused)
{
    CUdeviceptr ptr = 0;
    (void)unused;
    CUresult result = DRIVER_CALL(cuMemHostGetDevicePointer_v2, block.bare)(&ptr, (void *)block.start, 0);
    return (struct answer){result, ptr == block.start};
}

static struct answer ipc_handle(struct block block, CUpointer_attribute unused)
{
    (void)unused;
    return (struct answer){DRIVER_CALL(cuIpcGetMemHandle, block.bare)(&(CUipcMemHandle){{0}}, block.start),
                           0};
}

static struct answer pool_export(struct block block, CUpointer_attribute unused)
{
    (void)unused;
    return (struct answer){
        DRIVER_CALL(cuMemPoolExportPointer, block.bare)(&(CUmemPoolPtrExportData){{0}}, block.start), 0};
}

/* Exports the block, widened to whole host pages as the call requires. The value says whether the file has
 * that length. */
static struct answer dma_buf(struct block block, CUpointer_attribute unused)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    CUdeviceptr start = round_down(block.start, page_bytes);
    size_t bytes = round_up(block.start + block.bytes, page_bytes) - start;
    int file = -1;
    (void)unused;
    struct answer answer = {DRIVER_CALL(cuMemGetHandleForAddressRange, block.bare)(
                                &file, start, bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0),
                            0};
    if (!answer.result) {
        answer.value = lseek(file, 0, SEEK_END) == (off_t)bytes;
        close(file);
    }
    return answer;
}

static struct answer managed_advice(struct block block, CUpointer_attribute unused)
{
    (void)unused;
    return (struct answer){DRIVER_CALL(cuMemRangeGetAttribute, block.bare)(&(int){0}, sizeof(int),
                                                                           CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY,
                                                                           block.start, block.bytes),
                           0};
}

static struct answer managed_advice_among_several(struct block block, CUpointer_attribute unused)
{
    (void)unused;
    return (struct answer){DRIVER_CALL(cuMemRangeGetAttributes, block.bare)(
                               &(void *){&(int){0}}, &(size_t){sizeof(int)},
                               &(CUmem_range_attribute){CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY}, 1, block.start,
                               block.bytes),
                           0};
}

#define ATTRIBUTE(ask, name)                           \
    {                                                  \
#name, ask, CU_POINTER_ATTRIBUTE_##name, false \
    }

static const struct query {
    const char *name;
    struct answer (*ask)(struct block block, CUpointer_attribute attribute);
    CUpointer_attribute attribute;
    bool needs_gpu; /* The simulated driver lacks the call, and the library has no hook for it. */
} queries[] = {
    {"cuMemGetAddressRange", .ask = address_range},
    {"cuMemRetainAllocationHandle", .ask = page_handle},
    {"cuMemGetAccess", .ask = page_access},
    {"cuMemHostGetFlags", .ask = pinned_flags},
    {"cuMemHostGetDevicePointer", .ask = pinned_address},
    {"cuIpcGetMemHandle", .ask = ipc_handle},
    {"cuMemPoolExportPointer", pool_export, .needs_gpu = true},
    {"cuMemGetHandleForAddressRange", dma_buf, .needs_gpu = true},
    {"cuMemRangeGetAttribute", managed_advice, .needs_gpu = true},
    {"cuMemRangeGetAttributes", managed_advice_among_several, .needs_gpu = true},
    {"IS_HW_DECOMPRESS_CAPABLE", as_it_is, .attribute = IS_HW_DECOMPRESS_CAPABLE},
    {"IS_HW_DECOMPRESS_CAPABLE", among_several, .attribute = IS_HW_DECOMPRESS_CAPABLE},
    ATTRIBUTE(as_it_is, CONTEXT),
    ATTRIBUTE(among_several, CONTEXT),
    ATTRIBUTE(as_it_is, MEMORY_TYPE),
    ATTRIBUTE(as_an_offset, DEVICE_POINTER),
    ATTRIBUTE(as_an_offset, HOST_POINTER),
    ATTRIBUTE(as_it_is, SYNC_MEMOPS),
    ATTRIBUTE(after_setting, SYNC_MEMOPS),
    ATTRIBUTE(after_asking_for_tokens, SYNC_MEMOPS),
    ATTRIBUTE(alike_at_both_ends, BUFFER_ID),
    ATTRIBUTE(as_it_is, IS_MANAGED),
    ATTRIBUTE(as_it_is, DEVICE_ORDINAL),
    ATTRIBUTE(as_it_is, IS_LEGACY_CUDA_IPC_CAPABLE),
    ATTRIBUTE(as_an_offset, RANGE_START_ADDR),
    ATTRIBUTE(as_it_is, RANGE_SIZE),
    ATTRIBUTE(among_several, RANGE_SIZE),
    ATTRIBUTE(as_it_is, MAPPED),
    ATTRIBUTE(as_it_is, ALLOWED_HANDLE_TYPES),
    ATTRIBUTE(as_it_is, IS_GPU_DIRECT_RDMA_CAPABLE),
    ATTRIBUTE(as_it_is, ACCESS_FLAGS),
    ATTRIBUTE(as_it_is, MEMPOOL_HANDLE),
    ATTRIBUTE(mapping_covers_it, MAPPING_BASE_ADDR),
    ATTRIBUTE(alike_in_one_mapping, MEMORY_BLOCK_ID),
};

static const struct way {
    const char *options;
    enum source source;
} ways[] = {{"", DEVICE}, {"", ORDERED}, {"", PINNED}, {"mode=fast", DEVICE}, {"backing=plain", ORDERED}};

static struct block take(bool bare, size_t bytes)
{
    struct block block = {.bare = bare, .source = ways[test_variant].source, .bytes = bytes};
    void *on_host = NULL;
    CHECK_CUDA(block.source == PINNED    ? DRIVER_CALL(cuMemAllocHost_v2, bare)(&on_host, bytes)
               : block.source == ORDERED ? DRIVER_CALL(cuMemAllocAsync, bare)(&block.start, bytes, NULL)
                                         : DRIVER_CALL(cuMemAlloc_v2, bare)(&block.start, bytes));
    block.start = on_host ? (CUdeviceptr)on_host : block.start;
    return block;
}

static void give(struct block block)
{
    CHECK_CUDA(block.source == PINNED    ? DRIVER_CALL(cuMemFreeHost, block.bare)((void *)block.start)
               : block.source == ORDERED ? DRIVER_CALL(cuMemFreeAsync, block.bare)(block.start, NULL)
                                         : DRIVER_CALL(cuMemFree_v2, block.bare)(block.start));
}

/* The two differences that docs/transports.md states. */
static bool is_excused(const struct query *query, struct answer found)
{
    /* The driver exports some blocks of its own pools and refuses others, and ours must all be exported. */
    if (query->ask == dma_buf && ways[test_variant].source == ORDERED)
        return !found.result && found.value;
    /* Under mode=fast a block says truly what it cannot do. */
    return strcmp(ways[test_variant].options, "mode=fast") == 0 && !found.value &&
           (query->ask == ipc_handle
                ? found.result == CUDA_ERROR_NOT_SUPPORTED
                : query->attribute == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE ||
                      query->attribute == CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE);
}

/* The block that is asked about has a neighbour, and may be a larger one that has been freed. */
TEST_EACH(every_query_about_a_pointer_has_the_drivers_own_answer, TEST_GROUPED, COUNT_OF(ways))
{
    const size_t sizes[] = {1000, 3 * MIB + 1, 300 * MIB};
    int differences = 0;
    start(ways[test_variant].options);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct block neighbour = take(false, sizes[i]);
        give(take(false, sizes[i] + 20));
        struct block drivers = take(true, sizes[i]);
        struct block ours = take(false, sizes[i]);
        for (const struct query *query = queries; query < queries + COUNT_OF(queries); query++) {
            if (query->needs_gpu && test_simulated())
                continue;
            struct answer wanted = query->ask(drivers, query->attribute);
            struct answer found = query->ask(ours, query->attribute);
            if ((wanted.result == found.result && wanted.value == found.value) || is_excused(query, found))
                continue;
            differences++;
            printf("%s of %zu bytes: error %d and value %llu, where the driver has %d and %llu\n",
                   query->name, sizes[i], found.result, (unsigned long long)found.value, wanted.result,
                   (unsigned long long)wanted.value);
        }
        give(drivers);
        give(neighbour);
        give(ours);
    }
    CHECK_EQ(differences, 0);
}

TEST_EACH(no_block_inherits_the_synchronous_copies_that_come_with_tokens, TEST_GROUPED, COUNT_OF(ways))
{
    start(ways[test_variant].options);
    struct block block = take(false, 1000);
    DRIVER_CALL(cuPointerGetAttribute, false)
    (&(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS){0}, CU_POINTER_ATTRIBUTE_P2P_TOKENS, block.start);
    CHECK_EQ(as_it_is(block, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS).value, block.source != PINNED);
    give(block);
    block = take(false, 1000);
    CHECK_EQ(as_it_is(block, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS).value, 0);
    give(block);
}

TEST_EACH(no_block_inherits_the_id_or_the_settings_of_another, TEST_GROUPED, COUNT_OF(ways))
{
    uint64_t ids[20];
    start(ways[test_variant].options);
    struct block neighbour = take(false, 1000);
    ids[0] = as_it_is(neighbour, CU_POINTER_ATTRIBUTE_BUFFER_ID).value;
    for (size_t i = 1; i < COUNT_OF(ids); i++) {
        struct block block = take(false, 1000);
        CHECK_EQ(as_it_is(block, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS).value, 0);
        CHECK_CUDA(after_setting(block, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS).result);
        ids[i] = among_several(block, CU_POINTER_ATTRIBUTE_BUFFER_ID).value;
        for (size_t earlier = 0; earlier < i; earlier++)
            CHECK_NE(ids[i], ids[earlier]);
        give(block);
        test_sync();
        CHECK_NE(as_it_is(block, CU_POINTER_ATTRIBUTE_BUFFER_ID).value, ids[i]);
    }
    CHECK_EQ(as_it_is(neighbour, CU_POINTER_ATTRIBUTE_BUFFER_ID).value, ids[0]);
    give(neighbour);
}

TEST_WITH(copies_of_a_mapped_block_become_synchronous_when_a_transport_asks, TEST_BARE)
{
    enum { CONTEXT_SYNCS_COPIES = 0x80 };
    unsigned before = 0, after = 0;
    start("");
    struct block block = {.start = ordered_alloc(MIB, NULL), .bytes = MIB};
    CHECK_CUDA(DRIVER_CALL(cuCtxGetFlags, true)(&before));
    CHECK_CUDA(after_setting(block, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS).result);
    CHECK_CUDA(DRIVER_CALL(cuCtxGetFlags, true)(&after));
    CHECK_EQ(after ^ before, CONTEXT_SYNCS_COPIES);
}

SIM_PRELOADED(fast_blocks_can_be_copied_between_devices_that_have_no_peer_access)
{
    setenv("FOREBAY_SIM_DEVICES", "2", 1);
    setenv("FOREBAY_SIM_PEER_ACCESS", "0", 1);
    start("mode=fast");
    CUdeviceptr from = device_alloc(MIB);
    test_use_device(1);
    CHECK_CUDA(driver.cuMemcpyAsync(device_alloc(MIB), from, MIB, NULL));
}
