/* A heap under seeded random calls, beside a model that keeps the state and the stamp of every grain. */
#include "heap/heap.h"
#include "base/host.h"
#include "test.h"

#define BASE (64 * GIB)
#define SPAN_BYTES (2 * MIB)

enum { SPANS = 12, SPAN_GRAINS = SPAN_BYTES / QUANTUM_BYTES, MOST_LIVE = 400, STEPS = 4000 };
enum {
    SMALL_SPANS = 4,
    SECOND_REGION_SPAN = 9
}; /* the first spans are small; the last are of another region */
enum grain_state { ABSENT, FREE, LIVE };

static struct heap heap;
static uint8_t states[SPANS * SPAN_GRAINS];
static uint32_t stamps[SPANS * SPAN_GRAINS]; /* of the last free */
static uint64_t live[MOST_LIVE];
static size_t live_count;
static uint64_t random_state;

static uint64_t below(uint64_t bound)
{
    return test_random(&random_state) % bound;
}

static size_t grain_of(uint64_t address)
{
    CHECK(address >= BASE && address <= BASE + SPANS * SPAN_BYTES);
    return (address - BASE) / QUANTUM_BYTES;
}

static enum side side_of_span(size_t span)
{
    return span < SMALL_SPANS ? SIDE_SMALL : SIDE_LARGE;
}

static uint64_t region_of_span(size_t span)
{
    return span < SECOND_REGION_SPAN ? 1 : 2;
}

static bool joins_the_span_before(size_t span)
{
    return span > SMALL_SPANS && span != SECOND_REGION_SPAN;
}

/* Every grain must be in the state `from`, and no stamp on it may be later than seq. */
static void change(uint64_t address, uint64_t bytes, enum grain_state from, enum grain_state to, uint64_t seq)
{
    for (size_t grain = grain_of(address), end = grain_of(address + bytes); grain < end; grain++) {
        CHECK_EQ(states[grain], from);
        CHECK_LE(stamps[grain], seq);
        states[grain] = (uint8_t)to;
        if (to != LIVE)
            stamps[grain] = to == FREE ? (uint32_t)seq : 0;
    }
}

static uint64_t longest_free_run(enum side side)
{
    uint64_t longest = 0, run = 0;
    for (size_t span = 0; span < SPANS; span++) {
        run = joins_the_span_before(span) ? run : 0;
        for (size_t i = 0; side_of_span(span) == side && i < SPAN_GRAINS; i++) {
            run = states[span * SPAN_GRAINS + i] == FREE ? run + QUANTUM_BYTES : 0;
            longest = max_u64(longest, run);
        }
    }
    return longest;
}

static void take(void)
{
    uint64_t bytes = QUANTUM_BYTES << below(15);
    bytes = round_up(bytes + below(bytes), QUANTUM_BYTES);
    uint64_t alignment = below(8) ? QUANTUM_BYTES : QUANTUM_BYTES << below(10);
    struct entry *entry = heap_take_aligned(&heap, bytes, bytes - 1, alignment);
    if (!entry && below(8) == 0) {
        heap_clear_shelves(&heap, 0);
        entry = heap_take_aligned(&heap, bytes, bytes - 1, alignment);
        uint64_t padded = bytes + alignment - QUANTUM_BYTES;
        if (!entry) /* the bins may overlook a fit, but only one in the request's own bin */
            CHECK_LT(longest_free_run(side_of(bytes)), padded + padded / BIN_STEPS + QUANTUM_BYTES);
    }
    if (!entry)
        return;
    const struct block *block = heap_record(&heap, entry);
    CHECK_EQ(heap_requested_bytes(&heap, entry), bytes - 1);
    CHECK(block->bytes >= bytes &&
          block->bytes <= bytes + (test_variant % 2 ? 0 : max_u64(bytes / 4, QUANTUM_BYTES)));
    CHECK_EQ(block->address % alignment, 0);
    size_t first_span = grain_of(block->address) / SPAN_GRAINS;
    CHECK_EQ(side_of_span(first_span), side_of(bytes));
    for (size_t span = first_span + 1; span * SPAN_GRAINS < grain_of(block_end(block)); span++)
        CHECK(joins_the_span_before(span));
    change(block->address, block->bytes, FREE, LIVE, heap_taken_seq(&heap, entry));
    live[live_count++] = block->address;
}

static void put(uint64_t seq)
{
    size_t index = below(live_count);
    uint64_t address = live[index];
    struct entry *entry = heap_find(&heap, address);
    CHECK(entry && entry_address(entry) == address);
    uint64_t inside = address + below(heap_requested_bytes(&heap, entry));
    CHECK_EQ(heap_find_holder(&heap, inside), entry);
    CHECK(!heap_find(&heap, address + MAX_ADDRESS) && !heap_find(&heap, address + 3 * MAX_ADDRESS));
    CHECK(inside == address || !heap_find(&heap, inside));
    change(address, heap_block_bytes(&heap, entry), LIVE, FREE, seq);
    heap_put(&heap, entry, seq);
    CHECK(!heap_find(&heap, address) && !heap_find_holder(&heap, inside));
    live[index] = live[--live_count];
}

static void add_span(size_t span, uint64_t seq)
{
    struct span added = {BASE + span * SPAN_BYTES, SPAN_BYTES, seq, region_of_span(span), side_of_span(span)};
    if (states[span * SPAN_GRAINS] != ABSENT)
        return;
    CHECK(heap_reserve(&heap));
    heap_add_span(&heap, &added);
    change(added.address, added.bytes, ABSENT, FREE, seq);
}

/* Cuts one span's addresses out of the free block that covers them, if there is one. */
static void drop_span(size_t span)
{
    uint64_t address = BASE + span * SPAN_BYTES;
    enum side side = side_of_span(span);
    struct block *block = bins_first(&heap.bins[side], SPAN_BYTES);
    while (block && (block->address > address || block_end(block) < address + SPAN_BYTES))
        block = bins_next(&heap.bins[side], block);
    if (!block)
        return;
    CHECK(heap_reserve(&heap));
    if (side == SIDE_LARGE) {
        struct entry *entry = heap_carve(&heap, block, address, SPAN_BYTES, SPAN_BYTES);
        heap_detach(entry);
        block = heap_extract(&heap, entry, heap_taken_seq(&heap, entry));
        CHECK(heap_reserve(&heap));
    }
    change(address, SPAN_BYTES, FREE, ABSENT, block->seq);
    heap_drop(&heap, block, side, region_of_span(span));
}

static void check_heap(void)
{
    const char *fault = heap_check(&heap);
    uint64_t held_bytes = 0;
    if (fault)
        FAIL("%s", fault);
    for (size_t span = 0; span < SPANS; span++)
        held_bytes += states[span * SPAN_GRAINS] == ABSENT ? 0 : SPAN_BYTES;
    CHECK_EQ(heap_held_bytes(&heap), held_bytes);
}

TEST_EACH(random_calls_never_overlap_blocks_lose_a_stamp_or_miss_a_fit, TEST_BARE, 4)
{
    random_state = (uint64_t)test_variant;
    heap_init(&heap);
    if (test_variant % 2)
        heap.shelf_below_bytes = 0;
    for (uint64_t step = 1; step <= STEPS; step++) {
        uint64_t choice = below(100);
        uint64_t takes = step / 500 % 2 ? 35 : 65; /* fills and drains in turn */
        if (choice < takes && live_count < MOST_LIVE)
            take();
        else if (choice < 90 && live_count)
            put(step);
        else if (choice < 95)
            add_span(below(SPANS), step);
        else
            drop_span(below(SPANS));
        if (step % 16 == 0)
            check_heap();
    }
    while (live_count)
        put(STEPS);
    heap_clear_shelves(&heap, 0);
    for (size_t span = 0; span < SPANS; span++)
        add_span(span, STEPS);
    CHECK_EQ(heap_largest_free_bytes(&heap), (SECOND_REGION_SPAN - SMALL_SPANS) * SPAN_BYTES);
    for (size_t span = 0; span < SPANS; span++)
        drop_span(span);
    check_heap();
    CHECK(heap_held_bytes(&heap) == 0 && heap.table.count == 0);
    heap_clear(&heap);
    CHECK_EQ(host_bytes_in_use(), 0);
}

TEST_WITH(the_validator_sees_a_damaged_record, TEST_BARE)
{
    heap_init(&heap);
    add_span(0, 0);
    struct block *block = heap_record(&heap, heap_take(&heap, KIB, KIB));
    CHECK(!heap_check(&heap));
    block->bytes += QUANTUM_BYTES;
    CHECK(heap_check(&heap));
}

/* Such a page could not move, though no live block would be seen to touch it. */
TEST_WITH(a_block_larger_than_its_request_reaches_no_further_page, TEST_BARE)
{
    enum { ROUNDS = 200000, SLOTS = 64 };
    static struct heap own;
    uint64_t addresses[SLOTS] = {0};
    uint64_t larger = 0;
    heap_init(&own);
    CHECK(heap_reserve(&own));
    heap_add_span(&own, &(struct span){.address = BASE, .bytes = SLOTS * MIB * 2, .side = SIDE_SMALL});
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        uint64_t *address = &addresses[below(SLOTS)];
        uint64_t bytes = QUANTUM_BYTES * (1 + below((LARGE_BYTES / QUANTUM_BYTES >> below(12)) - 1));
        if (*address)
            heap_put(&own, heap_find(&own, *address), round);
        const struct entry *entry = heap_take(&own, bytes, bytes);
        CHECK(entry);
        *address = entry_address(entry);
        uint64_t given_bytes = heap_block_bytes(&own, entry);
        larger += given_bytes > bytes;
        CHECK_EQ((*address + given_bytes - 1) / (2 * MIB), (*address + bytes - 1) / (2 * MIB));
    }
    CHECK_GT(larger, ROUNDS / 4);
    CHECK(!heap_check(&own));
    heap_clear(&own);
}
