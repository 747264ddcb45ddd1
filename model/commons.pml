/* The block in src/commons and src/reclaim: taken by a miss behind its stamps, moved with its page to a new
 * address, or released to the driver. */

#define EACH_CLOCK c : 0 .. LANES - 1
#define MAY_TAKE(lane, c) (c == lane || IS_RECORDED(c, stamps[c]) || broken == TAKE_BEFORE_RECORD)

bool sought;        /* by a miss */
bool vacated;       /* the page has moved, and its old address is still mapped */
byte vacated_stamp; /* on clock 0, which is the only one that the story of the move stamps first */
byte old_kernels;   /* those that use the old address */

/* Before it takes, a miss may use the legacy fence for each other lane, and may poll. One that gains nothing
 * by that goes elsewhere, which here means that it stops. To keep the states few, one miss at a time is after
 * the block; the story of the own free has another thread's fence and poll beside it. */
inline fence_and_poll(lane)
{
    d_step { place == IN_COMMONS && !sought; sought = true };
    for (EACH_CLOCK) {
        if
        :: c == lane || IS_DONE(c, stamps[c])
        :: else ->
           if
           :: !IS_RECORDED(c, clock[c].wanted) -> clock_record(c, LEGACY)
           :: skip
           fi;
           if
           :: stamp_poll(c, stamps[c]); IS_DONE(c, stamps[c])
           :: MAY_TAKE(lane, c)
           fi
        fi
    };
    c = 0
}

#define IS_LET_THROUGH(lane) \
    (place == IN_COMMONS && MAY_TAKE(lane, 0) && MAY_TAKE(lane, 1) && MAY_TAKE(lane, 2))

/* The waits are queued with no lock, and a new stamp of the taker's stands for them from then on. */
inline accept(lane)
{
    for (EACH_CLOCK) {
        if
        :: c == lane || IS_DONE(c, stamps[c])
        :: else -> stamp_wait(c, stamps[c], lane); stamp = 1
        fi
    };
    if
    :: stamp && broken != NO_STAMP_AFTER_WAIT -> clock_stamp(lane, stamps[lane])
    :: else
    fi;
    d_step {
        for (EACH_CLOCK) {
            stamps[c] = (c == lane -> stamps[c] : 0)
        };
        stamp = 0;
        c = 0
    }
}

inline commons_take(lane)
{
    fence_and_poll(lane);
    d_step { IS_LET_THROUGH(lane); place = BEING_TAKEN; sought = false };
    accept(lane)
}

/* The page is claimed under the lock, mapped with none, and published under the lock again. */
inline commons_supply(lane)
{
    fence_and_poll(lane);
    d_step { IS_LET_THROUGH(lane); place = (broken == MOVE_BEFORE_CLAIM -> place : BEING_TAKEN) };
    d_step { assert(place == BEING_TAKEN || place == IN_COMMONS); old_kernels = kernels };
    d_step {
        place = BEING_TAKEN;
        vacated = true;
        vacated_stamp = stamps[0];
        stamps[0] = (broken == MOVE_DROPS_STAMPS -> 0 : stamps[0])
    };
    accept(lane)
}

inline commons_unmap_vacated()
{
    vacated;
    maybe(stamp_poll(0, vacated_stamp));
    IS_DONE(0, vacated_stamp) || broken == UNMAP_OLD_ADDRESS_AT_ONCE;
    d_step { assert((old_kernels & ~seen) == 0); vacated = false }
}

inline commons_release()
{
    place == IN_COMMONS;
    maybe(stamp_poll(0, stamps[0]));
    d_step {
        place == IN_COMMONS && (IS_DONE(0, stamps[0]) || broken == RELEASE_BUSY_PAGE);
        place = RELEASED
    };
    assert((kernels & ~seen) == 0)
}
