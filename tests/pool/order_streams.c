/* A block that crosses streams is never handed out early, also when a stream is destroyed on the way. */
#include "rounds.h"

static struct actor *write_and_free(struct actor *actor)
{
    struct load load = take(actor);
    write_late(actor, &load);
    give_back(actor, &load);
    return actor;
}

ORDER_TEST(another_stream_waits_for_the_one_that_freed)
{
    write_and_free(new_stream());
    check_next_owner(new_stream());
}

ORDER_TEST(the_legacy_stream_and_non_blocking_streams_wait_for_each_other)
{
    write_and_free(on_stream(LEGACY));
    struct actor *stream = new_stream();
    check_next_owner(stream);
    write_and_free(stream);
    check_next_owner(on_stream(LEGACY));
}

ORDER_TEST(a_new_stream_with_a_dead_streams_handle_waits_for_it)
{
    struct actor *old = write_and_free(new_stream());
    CUstream handle = old->stream;
    end_actor(old);
    struct actor *heir = new_stream();
    if (test_simulated())
        CHECK_EQ(heir->stream, handle);
    check_next_owner(heir);
}

ORDER_TEST(free_on_the_origin_waits_for_a_destroyed_stream)
{
    struct actor *owner = new_stream();
    struct load load = take(owner);
    write_late(owner, &load);
    end_actor(owner);
    give_back_on(on_stream(LEGACY), &load, FOREBAY_STREAM_ORIGIN);
    check_next_owner(new_stream());
}

ORDER_TEST(free_on_the_origin_is_not_misled_by_a_reused_handle)
{
    struct actor *owner = new_stream();
    struct load load = take(owner);
    write_late(owner, &load);
    end_actor(owner);
    struct actor *heir = new_stream();
    (void)try_alloc(round_pool(), 256, heir->stream); /* so that the pool has met it */
    give_back_on(heir, &load, FOREBAY_STREAM_ORIGIN);
    check_next_owner(heir);
}

ORDER_TEST(a_refused_request_that_gathered_free_lists_loses_no_order)
{
    write_and_free(new_stream());
    CUstream gatherer = new_stream()->stream;
    char *small = ALLOC(round_pool(), 256, gatherer);
    CHECK_STATUS(try_alloc(round_pool(), LOAD_BYTES, gatherer),
                 round_is_limited() ? FOREBAY_E_OUT_OF_MEMORY : FOREBAY_OK);
    FREE(round_pool(), small, gatherer);
    check_next_owner(new_stream());
}

ORDER_TEST(order_passes_through_an_owner_that_never_touched_the_block)
{
    write_and_free(new_stream());
    struct actor *between = new_thread();
    struct load load = take(between);
    give_back(between, &load);
    check_next_owner(new_stream());
}

ORDER_TEST(the_allocating_stream_waits_for_the_one_that_freed)
{
    struct actor *owner = new_stream(), *freer = new_stream();
    struct load load = take(owner);
    order_after(freer->stream, owner->stream);
    write_late(freer, &load);
    give_back(freer, &load);
    check_next_owner(owner);
}

/* The first stream was told to wait, but the block is freed on one that has no order with either. */
ORDER_TEST(an_unused_block_freed_on_another_stream_keeps_its_old_order)
{
    write_and_free(new_stream());
    struct load load = take(new_stream());
    struct actor *freer = new_stream();
    give_back(freer, &load);
    check_next_owner(freer);
}

ORDER_TEST(free_waits_for_each_of_many_streams_named_by_use)
{
    enum { USERS = 10 };
    struct actor *owner = new_stream();
    struct load load = take(owner);
    test_sync();
    for (size_t i = 0; i < USERS; i++) {
        struct actor *user = new_stream();
        use(user, &load);
        use(user, &load);
        write_part_late(user, &load, i, USERS);
        if (i % 3 == 0)
            end_actor(user);
    }
    give_back(owner, &load);
    check_next_owner(owner);
}

ORDER_TEST(use_covers_work_queued_after_the_users_last_event)
{
    struct actor *owner = new_stream(), *user = new_stream();
    struct load load = take(owner);
    use(user, &load);
    CHECK_OK(forebay_pool_trim(round_pool(), 0));
    (void)try_alloc(round_pool(), 256, user->stream);
    test_sync();
    write_late(user, &load);
    give_back_on(owner, &load, FOREBAY_STREAM_ORIGIN);
    check_next_owner(owner);
}

ORDER_TEST(free_on_all_streams_waits_for_streams_that_the_pool_never_saw)
{
    struct actor *owner = new_stream(), *stranger = new_stream(), *parked = new_thread();
    struct load load = take(owner);
    test_sync();
    write_part_late(stranger, &load, 0, 2);
    write_part_late(parked, &load, 1, 2);
    give_back_on(owner, &load, FOREBAY_STREAM_ALL);
    check_next_owner(owner);
}

ORDER_TEST(a_merged_range_waits_for_the_stream_of_every_part)
{
    struct load load = take(new_stream());
    test_sync();
    for (size_t first = 0; first < 4 && first < load.count; first++) {
        struct load share = {.block_bytes = load.block_bytes};
        for (size_t i = first; i < load.count; i += 4)
            share.blocks[share.count++] = load.blocks[i];
        struct actor *freer = first % 2 ? new_stream() : new_thread();
        write_late(freer, &share);
        give_back(freer, &share);
    }
    check_next_owner(new_stream());
}
