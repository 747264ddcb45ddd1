/* Atomics that are the only order between two threads. ThreadSanitizer reports a race if one is relaxed. */
#include "intruder.h"
#include "lane/private.h"
#include "pool/pool.h"

static struct clock lone_clock;
static forebay_pool *pool;

static void poll_first_stamp(void)
{
    CHECK(stamp_poll((struct stamp){&lone_clock, 1}));
}

SIM_TEST(a_slots_number_publishes_its_event)
{
    clock_init(&lone_clock);
    intruder_start(poll_first_stamp);
    CHECK_OK(clock_record(&lone_clock, CU_STREAM_LEGACY, NULL));
    intruder_let_in();
    intruder_join();
}

static int pinned_word; /* stands for what the GPU wrote, which only the thread that saw it end may read */

static void see_work_end(void)
{
    pinned_word = 1;
    clock_finish(&lone_clock, 1);
}

SIM_TEST(a_finished_stamp_passes_on_what_its_finisher_saw)
{
    clock_init(&lone_clock);
    intruder_start(see_work_end);
    intruder_let_in();
    CHECK(stamp_is_done((struct stamp){&lone_clock, 1}));
    CHECK_EQ(pinned_word, 1);
    intruder_join();
}

static int earlier_word; /* stands for what a thread wrote before it published something */

static void find_the_recorded_slot(void)
{
    CHECK_EQ(stamp_first_alike((struct stamp){&lone_clock, 2}), 2);
    CHECK_EQ(earlier_word, 1);
}

SIM_TEST(a_slots_number_passes_on_what_came_before_its_record)
{
    clock_init(&lone_clock);
    intruder_start(find_the_recorded_slot);
    earlier_word = 1;
    CHECK_OK(clock_record(&lone_clock, CU_STREAM_LEGACY, NULL));
    intruder_let_in();
    intruder_join();
}

static struct stamp_set *shared_set;

static void read_and_drop_set(void)
{
    CHECK_EQ(shared_set->stamps[0].seq, 1);
    stamp_set_drop(shared_set);
}

SIM_TEST(a_set_of_stamps_is_freed_after_its_other_holders_have_read_it)
{
    clock_init(&lone_clock);
    CHECK(stamp_set_add(&shared_set, (struct stamp){&lone_clock, 1}));
    stamp_set_share(shared_set);
    intruder_start(read_and_drop_set);
    intruder_let_in();
    stamp_set_drop(shared_set);
    intruder_join();
}

static struct owners owners;
static struct lock owners_lock;

static void set_owner(uint64_t address)
{
    lock_take(&owners_lock, RANK_LEAF);
    CHECK(owners_reserve(&owners));
    owners_set(&owners, address, MIB, &earlier_word);
    lock_release(&owners_lock, RANK_LEAF);
}

static void read_owner(void)
{
    CHECK_EQ(*(int *)owners_find(&owners, GIB), 1);
}

TEST_EACH(whoever_finds_an_owner_finds_it_filled_in, TEST_SIM_ONLY, 2)
{
    if (test_variant) /* so that the path is there already */
        set_owner(GIB + MIB);
    intruder_start(read_owner);
    earlier_word = 1;
    set_owner(GIB);
    intruder_let_in();
    intruder_join();
}

static struct heap heap;

static void claim_entry(void)
{
    struct entry *entry = table_find(&heap.table, GIB);
    CHECK(entry && entry_claim_named(entry, GIB, 0));
    CHECK_EQ(entry->extra, 100);
}

SIM_TEST(whoever_claims_an_entry_finds_it_filled_in)
{
    heap_init(&heap);
    intruder_start(claim_entry);
    table_insert(&heap.table, entry_name(GIB) | ENTRY_LIVE, 0, 100);
    intruder_let_in();
    intruder_join();
}

static void *used_block;
static int freers_word; /* stands for the use's stamp, which whoever sees the reference go must see too */

static void free_used_block(void)
{
    freers_word = 1;
    CHECK_OK(forebay_free(pool, used_block, FOREBAY_STREAM_LEGACY));
}

SIM_TEST(a_dropped_reference_passes_on_what_its_freer_did)
{
    CHECK_OK(forebay_pool_create("", &pool));
    CHECK_OK(forebay_alloc(pool, 256, FOREBAY_STREAM_LEGACY, &used_block));
    CHECK_OK(forebay_use(pool, used_block, test_stream()));
    struct lane *user = pool->lanes->all;
    CHECK_EQ(atomic_load(&user->references), 1);
    intruder_start(free_used_block);
    intruder_let_in();
    CHECK_EQ(atomic_load(&user->references), 0);
    CHECK_EQ(freers_word, 1);
    intruder_join();
}

static void check_destroy_frees_the_pool(void)
{
    CHECK_OK(forebay_pool_destroy(pool));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES), 0);
}

static void end_call(void)
{
    lane_unpin(streams_ready_lane(&pool->streams));
}

SIM_TEST(a_pool_is_freed_after_the_last_call_that_pinned_it)
{
    CHECK_OK(forebay_pool_create("initial=2MiB", &pool));
    lane_pin(streams_ready_lane(&pool->streams));
    intruder_start(end_call);
    intruder_let_in();
    check_destroy_frees_the_pool();
    intruder_join();
}

static CUgraph graph;

static void destroy_graph(void)
{
    CHECK_CUDA(driver.cuGraphDestroy(graph));
}

SIM_TEST(a_pool_is_freed_after_its_graphs_callback)
{
    CUstream stream = test_stream();
    void *block = NULL;
    CHECK_OK(forebay_pool_create("", &pool));
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_OK(forebay_alloc(pool, 256, stream, &block));
    CHECK_OK(forebay_free(pool, block, stream));
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    intruder_start(destroy_graph);
    intruder_let_in();
    check_destroy_frees_the_pool();
    intruder_join();
}
