/* A heap under seeded random calls, beside a model that keeps the state and the stamp of every quantum. */
#include "heap/heap.h"
#include "base/host.h"
#include "test.h"

static const struct tag no_tag;

#define BASE (64 * GIB)
#define SPAN_BYTES (4 * MIB)

enum { SPANS = 8, SPAN_QUANTA = SPAN_BYTES / QUANTUM_BYTES, MOST_LIVE = 400, STEPS = 4000 };
enum { SMALL_SPANS = 3 }; /* the first spans; the rest are for medium blocks */
enum quantum_state { ABSENT, FREE, LIVE };

static struct heap heap;
static uint8_t states[SPANS * SPAN_QUANTA];
static uint32_t stamps[SPANS * SPAN_QUANTA]; /* of the last free */
static struct block *first_blocks[SPANS];
static uint64_t live[MOST_LIVE];
static size_t live_count;
static uint64_t random_state;

static uint64_t below(uint64_t bound)
{
    return test_random(&random_state) % bound;
}

static size_t quantum_of(uint64_t address)
{
    CHECK(address >= BASE && address <= BASE + SPANS * SPAN_BYTES);
    return (address - BASE) / QUANTUM_BYTES;
}

static enum band band_of_span(size_t span)
{
    return span < SMALL_SPANS ? BAND_SMALL : BAND_MEDIUM;
}

static struct entry *find_live(const struct heap *in, uint64_t address)
{
    struct entry *entry = table_find(&in->table, address);
    return entry && entry_key(entry) & ENTRY_LIVE ? entry : NULL;
}

/* Every quantum must be in the state `from`, and no stamp on it may be later than seq. */
static void change(uint64_t address, uint64_t bytes, enum quantum_state from, enum quantum_state to,
                   uint64_t seq)
{
    for (size_t quantum = quantum_of(address), end = quantum_of(address + bytes); quantum < end; quantum++) {
        CHECK_EQ(states[quantum], from);
        CHECK_LE(stamps[quantum], seq);
        states[quantum] = (uint8_t)to;
        if (to != LIVE)
            stamps[quantum] = to == FREE ? (uint32_t)seq : 0;
    }
}

static uint64_t longest_free_run(enum band band)
{
    uint64_t longest = 0;
    for (size_t span = 0; span < SPANS; span++) {
        uint64_t run = 0;
        for (size_t i = 0; band_of_span(span) == band && i < SPAN_QUANTA; i++) {
            run = states[span * SPAN_QUANTA + i] == FREE ? run + QUANTUM_BYTES : 0;
            longest = max_u64(longest, run);
        }
    }
    return longest;
}

static void take(void)
{
    uint64_t bytes = QUANTUM_BYTES << below(14);
    bytes = round_up(bytes + below(bytes), QUANTUM_BYTES);
    uint64_t alignment = below(8) ? QUANTUM_BYTES : QUANTUM_BYTES << below(10);
    struct tag tag = below(2) ? (struct tag){.thread = (uint32_t)bytes} : no_tag;
    CHECK(heap_make_room(&heap));
    uint64_t address = heap_take(&heap, bytes, bytes - 1, alignment, tag);
    if (!address && below(8) == 0) {
        heap_flush_classes(&heap, 0);
        address = heap_take(&heap, bytes, bytes - 1, alignment, tag);
        uint64_t padded = bytes + alignment - QUANTUM_BYTES;
        if (!address) /* the bins may overlook a fit, but only one in the request's own bin */
            CHECK_LT(longest_free_run(band_of(bytes)), padded + padded / BIN_STEPS + QUANTUM_BYTES);
    }
    if (!address)
        return;
    const struct entry *entry = find_live(&heap, address);
    CHECK(entry);
    const struct block *block = heap_record(&heap, entry);
    CHECK_EQ(block->address, address);
    CHECK_EQ(entry->extra, bytes - 1);
    CHECK_EQ(heap_tag(&heap, entry).thread, tag.thread);
    CHECK(block->bytes >= bytes &&
          block->bytes <= bytes + (test_variant % 2 ? 0 : max_u64(bytes / 4, QUANTUM_BYTES)));
    CHECK_EQ(address % alignment, 0);
    size_t span = quantum_of(address) / SPAN_QUANTA;
    CHECK_EQ(band_of_span(span), band_of(bytes));
    CHECK_LE(quantum_of(block_end(block)), (span + 1) * SPAN_QUANTA);
    change(address, block->bytes, FREE, LIVE, heap_taken_seq(&heap, entry));
    live[live_count++] = address;
}

static void put(uint64_t seq)
{
    size_t index = below(live_count);
    uint64_t address = live[index];
    const struct block *first = first_blocks[quantum_of(address) / SPAN_QUANTA];
    struct entry *entry = find_live(&heap, address);
    CHECK(entry && key_address(entry_key(entry)) == address);
    uint64_t inside = address + below(entry->extra);
    CHECK_EQ(heap_find_holder(&heap, first, inside), entry);
    CHECK(!find_live(&heap, address + MAX_ADDRESS) && !find_live(&heap, address + 3 * MAX_ADDRESS));
    CHECK(inside == address || !find_live(&heap, inside));
    change(address, heap_record(&heap, entry)->bytes, LIVE, FREE, seq);
    CHECK(seq % 2 ? entry_claim(entry, 0) != 0 : entry_claim_alone(entry, 0));
    CHECK(!entry_claim(entry, 0) && !entry_claim_alone(entry, 0));
    heap_put(&heap, entry, seq);
    CHECK(!find_live(&heap, address) && !heap_find_holder(&heap, first, inside));
    live[index] = live[--live_count];
}

static void add_span(size_t span, uint64_t seq)
{
    uint64_t address = BASE + span * SPAN_BYTES;
    if (first_blocks[span])
        return;
    CHECK(heap_make_room(&heap));
    first_blocks[span] = heap_add_span(&heap, address, SPAN_BYTES, seq, band_of_span(span));
    change(address, SPAN_BYTES, ABSENT, FREE, seq);
}

/* Takes the span out of the heap if it is one free block. */
static void drop_span(size_t span)
{
    struct block *block = first_blocks[span];
    if (!block || block->state != BLOCK_FREE || block->bytes != SPAN_BYTES)
        return;
    change(block->address, SPAN_BYTES, FREE, ABSENT, block->seq);
    heap_remove_free(&heap, block);
    first_blocks[span] = NULL;
}

static void check_heap(void)
{
    const char *fault = heap_check(&heap);
    uint64_t held_bytes = 0;
    if (fault)
        FAIL("%s", fault);
    for (size_t span = 0; span < SPANS; span++)
        held_bytes += states[span * SPAN_QUANTA] == ABSENT ? 0 : SPAN_BYTES;
    CHECK_EQ(heap_held_bytes(&heap), held_bytes);
}

TEST_EACH(random_calls_never_overlap_blocks_lose_a_stamp_or_miss_a_fit, TEST_BARE, 4)
{
    random_state = (uint64_t)test_variant;
    heap_init(&heap);
    heap_size_classes(&heap, test_variant % 2 ? 0 : 64 * KIB);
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
    heap_flush_classes(&heap, 0);
    for (size_t span = 0; span < SPANS; span++)
        add_span(span, STEPS);
    CHECK_EQ(heap_largest_free_bytes(&heap), SPAN_BYTES);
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
    struct block *block =
        heap_record(&heap, find_live(&heap, heap_take(&heap, KIB, KIB, QUANTUM_BYTES, no_tag)));
    CHECK(!heap_check(&heap));
    block->bytes += QUANTUM_BYTES;
    CHECK(heap_check(&heap));
}

TEST_WITH(the_neighbours_of_a_removed_block_do_not_merge_across_it, TEST_BARE)
{
    uint64_t addresses[3];
    heap_init(&heap);
    add_span(0, 0);
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        addresses[i] = heap_take(&heap, KIB, KIB, QUANTUM_BYTES, no_tag);
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct entry *entry = find_live(&heap, addresses[i]);
        CHECK(entry_claim(entry, 0));
        i == 1 ? heap_remove_claimed(&heap, entry) : heap_put(&heap, entry, 1);
    }
    CHECK(!heap_check(&heap));
    CHECK_EQ(heap_held_bytes(&heap), SPAN_BYTES - KIB);
    CHECK_EQ(heap_take(&heap, 2 * KIB, 2 * KIB, QUANTUM_BYTES, no_tag), addresses[2]);
}

/* Such a page could not move, though no live block would be seen to touch it. */
TEST_WITH(a_block_larger_than_its_request_reaches_no_further_page, TEST_BARE)
{
    enum { ROUNDS = 200000, SLOTS = 64 };
    static struct heap own;
    uint64_t addresses[SLOTS] = {0};
    uint64_t larger = 0;
    heap_init(&own);
    heap_size_classes(&own, 64 * KIB);
    CHECK(heap_make_room(&own));
    heap_add_span(&own, BASE, SLOTS * MIB * 2, 0, BAND_SMALL);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        uint64_t *address = &addresses[below(SLOTS)];
        uint64_t bytes = QUANTUM_BYTES * (1 + below((MEDIUM_BYTES / QUANTUM_BYTES >> below(12)) - 1));
        struct entry *entry = *address ? find_live(&own, *address) : NULL;
        if (entry) {
            CHECK(entry_claim_alone(entry, 0));
            heap_put(&own, entry, round);
        }
        CHECK(heap_make_room(&own));
        *address = heap_take(&own, bytes, bytes, QUANTUM_BYTES, no_tag);
        CHECK(*address);
        uint64_t given_bytes = heap_record(&own, find_live(&own, *address))->bytes;
        larger += given_bytes > bytes;
        CHECK_EQ((*address + given_bytes - 1) / (2 * MIB), (*address + bytes - 1) / (2 * MIB));
    }
    CHECK_GT(larger, ROUNDS / 4);
    CHECK(!heap_check(&own));
    heap_clear(&own);
}
