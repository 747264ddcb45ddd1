/* A block that crosses threads is never handed out early, whatever has become of the thread that wrote it. */
#include "base/process.h"
#include "rounds.h"

#include <pthread.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

ORDER_TEST(two_threads_that_name_their_stream_alike_are_still_ordered)
{
    struct actor *first = new_thread();
    struct load load = take(first);
    write_late(first, &load);
    give_back(first, &load);
    check_next_owner(new_thread());
}

ORDER_TEST(foreign_free_waits_for_a_parked_owner)
{
    struct actor *owner = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    write_late(owner, &load);
    give_back(freer, &load);
    check_next_owner(freer);
}

ORDER_TEST(foreign_free_waits_for_an_owner_that_has_exited)
{
    struct actor *owner = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    write_late(owner, &load);
    end_actor(owner);
    give_back(freer, &load);
    check_next_owner(freer);
}

ORDER_TEST(foreign_free_waits_for_an_owner_that_exits_afterwards)
{
    struct actor *owner = new_thread();
    struct load load = take(owner);
    write_late(owner, &load);
    give_back(new_stream(), &load);
    end_actor(owner);
    check_next_owner(new_thread()); /* which may get the dead thread's stack and thread-local addresses */
}

static void do_other_work(void *unused)
{
    (void)unused;
    warm_lane(round_pool(), PER_THREAD);
    test_spin(PER_THREAD, 1000);
}

ORDER_TEST(foreign_free_waits_for_an_owner_that_took_other_work)
{
    struct actor *owner = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    write_late(owner, &load);
    give_back(freer, &load);
    act(owner, do_other_work, NULL);
    check_next_owner(freer);
}

static void go_idle(void *unused)
{
    (void)unused;
    CHECK_OK(forebay_thread_idle());
}

ORDER_TEST(an_event_from_before_the_owners_last_kernel_does_not_count)
{
    struct actor *owner = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    act(owner, go_idle, NULL);
    test_sync();
    write_late(owner, &load);
    give_back(freer, &load);
    check_next_owner(freer);
}

ORDER_TEST(an_idle_thread_hands_its_memory_on_in_order)
{
    struct actor *owner = new_thread();
    struct load load = take(owner);
    write_late(owner, &load);
    give_back(owner, &load);
    act(owner, go_idle, NULL);
    check_next_owner(new_stream());
}

ORDER_TEST(a_block_that_goes_home_waits_for_its_freer)
{
    struct actor *owner = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    test_sync();
    write_late(freer, &load);
    give_back(freer, &load);
    check_next_owner(owner);
}

ORDER_TEST(a_third_thread_waits_for_both_owner_and_freer)
{
    struct actor *owner = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    test_sync();
    write_part_late(owner, &load, 0, 2);
    write_part_late(freer, &load, 1, 2);
    give_back(freer, &load);
    end_actor(freer);
    check_next_owner(new_thread());
}

ORDER_TEST(free_on_the_origin_from_another_thread_waits_for_the_owner)
{
    struct actor *owner = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    write_late(owner, &load);
    give_back_on(freer, &load, FOREBAY_STREAM_ORIGIN);
    check_next_owner(freer);
}

ORDER_TEST(free_on_an_explicit_stream_waits_for_the_same_threads_default_stream)
{
    struct actor *owner = on_stream(PER_THREAD), *freer = new_stream();
    struct load load = take(owner);
    write_late(owner, &load);
    give_back(freer, &load);
    check_next_owner(freer);
}

ORDER_TEST(free_waits_for_a_thread_named_by_use)
{
    struct actor *owner = new_thread(), *user = new_thread(), *freer = new_thread();
    struct load load = take(owner);
    test_sync();
    use(user, &load);
    write_late(user, &load);
    give_back(freer, &load);
    check_next_owner(freer);
}

ORDER_TEST(the_owner_waits_for_a_user_that_has_exited)
{
    struct actor *owner = new_thread(), *user = new_thread();
    struct load load = take(owner);
    test_sync();
    use(user, &load);
    write_late(user, &load);
    end_actor(user);
    give_back(owner, &load);
    check_next_owner(owner);
}

/* ---- Calls from a thread's exit ---- */

static void write_and_free(void *load)
{
    struct actor self = {.stream = PER_THREAD};
    write_late(&self, load);
    give_back(&self, load);
}

static void arm_thread_local_destructor(void *load)
{
    CHECK(process_at_thread_exit(write_and_free, load));
}

ORDER_TEST(a_thread_local_destructor_after_the_pools_hook_is_ordered)
{
    struct actor *owner = new_thread();
    struct load load;
    act(owner, arm_thread_local_destructor, &load); /* before the pool's, so it runs after it */
    load = take(owner);
    end_actor(owner);
    check_next_owner(new_thread());
}

static void write_and_free_elsewhere(void *load)
{
    write_late(&(struct actor){.stream = PER_THREAD}, load);
    give_back(new_stream(), load);
}

static void arm_destructor_that_frees_elsewhere(void *load)
{
    CHECK(process_at_thread_exit(write_and_free_elsewhere, load));
}

ORDER_TEST(a_late_destructor_that_frees_on_another_stream_waits_for_its_own_kernel)
{
    struct actor *owner = new_thread();
    struct load load;
    act(owner, arm_destructor_that_frees_elsewhere, &load);
    load = take(owner);
    end_actor(owner);
    check_next_owner(new_thread());
}

static pthread_key_t key;

static void arm_key_destructor(void *load)
{
    CHECK_EQ(pthread_setspecific(key, load), 0);
}

static void only_free(void *load)
{
    give_back(&(struct actor){.stream = PER_THREAD}, load);
}

/* There the driver may have forgotten the thread, so an event would land on a new, empty stream. */
ORDER_TEST(free_from_a_key_destructor_waits_for_the_threads_real_stream)
{
    CHECK_EQ(pthread_key_create(&key, only_free), 0);
    struct actor *owner = new_thread();
    struct load load = take(owner);
    write_late(owner, &load);
    act(owner, arm_key_destructor, &load);
    end_actor(owner);
    check_next_owner(new_stream());
    CHECK_EQ(pthread_key_delete(key), 0);
}

static void only_write(void *load)
{
    write_late(&(struct actor){.stream = PER_THREAD}, load);
}

static void arm_both_destructors(void *load)
{
    CHECK(process_at_thread_exit(only_write, load));
    arm_key_destructor(load);
}

/* The kernel comes after the pool's hook, and the free after the driver has forgotten that stream. */
ORDER_TEST(free_from_a_key_destructor_waits_for_a_thread_local_destructors_kernel)
{
    CHECK_EQ(pthread_key_create(&key, only_free), 0);
    struct actor *owner = new_thread();
    struct load load;
    act(owner, arm_both_destructors, &load);
    load = take(owner);
    end_actor(owner);
    check_next_owner(new_stream());
    CHECK_EQ(pthread_key_delete(key), 0);
}

static void take_write_and_free(void *unused)
{
    (void)unused;
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable(); /* glibc never frees its record of a hook that is armed this late */
#endif
    struct load load = take(&(struct actor){.stream = PER_THREAD});
#ifdef __SANITIZE_ADDRESS__
    __lsan_enable();
#endif
    write_and_free(&load);
}

/* A hook that is first armed there never runs. */
ORDER_TEST(a_thread_that_first_meets_the_pool_in_a_key_destructor_strands_nothing)
{
    CHECK_EQ(pthread_key_create(&key, take_write_and_free), 0);
    struct actor *owner = new_thread();
    act(owner, arm_key_destructor, &key);
    end_actor(owner);
    check_next_owner(new_thread());
    CHECK_EQ(pthread_key_delete(key), 0);
}
