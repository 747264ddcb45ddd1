/* A debug build stops at the first lock that is taken out of order, with no need for the deadlock to happen.
 */
#include "base/lock.h"
#include "test.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct lock spin_locks[2];
static struct mutex walk = MUTEX_OF_RANK(RANK_LANE_WALK);
static struct mutex table = MUTEX_OF_RANK(RANK_LANE_TABLE);

static void in_order(void)
{
    mutex_lock(&walk);
    mutex_lock(&table);
    lock_take(&spin_locks[0], RANK_LANE);
    lock_release(&spin_locks[0], RANK_LANE);
    lock_take(&spin_locks[0], RANK_LANE);
    lock_take(&spin_locks[1], RANK_COMMONS);
}

static void lane_under_commons(void)
{
    lock_take(&spin_locks[0], RANK_COMMONS);
    lock_take(&spin_locks[1], RANK_LANE);
}

static void two_lanes(void)
{
    lock_take(&spin_locks[0], RANK_LANE);
    lock_take(&spin_locks[1], RANK_LANE);
}

static void walk_under_table(void)
{
    mutex_lock(&table);
    mutex_lock(&walk);
}

static void mutex_under_spin_lock(void)
{
    lock_take(&spin_locks[0], RANK_LANE);
    mutex_lock(&table);
}

static bool aborts(void (*take_locks)(void))
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        (void)signal(SIGABRT, SIG_DFL);
        take_locks();
        _exit(0);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

TEST_WITH(a_wrong_lock_order_is_caught, TEST_BARE)
{
#ifdef NDEBUG
    test_skip("only a build with assertions checks the order of locks");
#endif
    CHECK(!aborts(in_order));
    CHECK(aborts(lane_under_commons));
    CHECK(aborts(two_lanes));
    CHECK(aborts(walk_under_table));
    CHECK(aborts(mutex_under_spin_lock));
}
