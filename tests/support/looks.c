#include "looks.h"

void (*test_after_look)(struct stamp stamp, bool answer);

static bool tell(struct stamp stamp, bool answer)
{
#ifndef NDEBUG
    unsigned ranks = held_ranks; /* the hook stands for another thread, which holds no lock */
    held_ranks = 0;
#endif
    if (test_after_look)
        test_after_look(stamp, answer);
#ifndef NDEBUG
    held_ranks = ranks;
#endif
    return answer;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sends the pool's looks here. */
bool __real_stamp_is_done(struct stamp stamp);
bool __real_stamp_is_recorded(struct stamp stamp);

bool __wrap_stamp_is_done(struct stamp stamp)
{
    return tell(stamp, __real_stamp_is_done(stamp));
}

bool __wrap_stamp_is_recorded(struct stamp stamp)
{
    return tell(stamp, __real_stamp_is_recorded(stamp));
}
/* NOLINTEND(bugprone-reserved-identifier) */
