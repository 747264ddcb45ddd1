/* One block's way between three threads, each on its per-thread stream: freed at home or abroad, taken from
 * a parked thread, and left by a thread that exits. Whoever is handed the block must come after every kernel
 * that its earlier owners queued on it.
 *
 * The inlines have the names of the functions in src/pool that they stand for. A stretch under a lane's lock
 * or the pool's that touches no clock is one step. */

#include "cases.pml"

byte story, broken; /* from the environment, so that one verifier checks them all */
byte faults_left = 1;

#include "clock.pml"

mtype:place = { LIVE, DETACHED, IN_HEAP, IN_INBOX, IN_COMMONS, BEING_TAKEN };
mtype:place place = LIVE;
byte holder;        /* the lane that has it, unless the commons does */
byte stamps[LANES]; /* the block's, by clock; 0 for none */
bool handed_over;   /* to the thread that will free it */
bool pinned[LANES];

#define LOCALS CLOCK_LOCALS; byte c, stamp
#define maybe(step) if :: step :: skip fi

inline hand_out(lane, on)
{
    assert((kernels & ~(stream[on] | seen)) == 0);
    place = LIVE;
    holder = lane
}

/* ---- free.c ---- */

inline free_at_home(lane)
{
    clock_stamp(lane, stamp);
    d_step { stamps[lane] = stamp; stamp = 0; place = IN_HEAP }
}

inline deliver(freer)
{
    place = (broken == PARCEL_BEFORE_STAMPS -> IN_INBOX : DETACHED);
    if
    :: broken == NO_FREER_STAMP
    :: else -> clock_stamp(freer, stamps[freer])
    fi;
    if
    :: broken == NO_OWNER_STAMP
    :: else -> clock_stamp(holder, stamps[holder])
    fi;
    place = (place == DETACHED -> IN_INBOX : place)
}

/* ---- sweep.c, wide.c and place.c ---- */

/* For each stamp of another lane: perhaps the legacy fence, and then a poll, or a wait on the GPU. A miss
 * that can get behind a stamp in neither way goes elsewhere, which here means that it stops. */
inline get_behind_span(lane)
{
    for (c : 0 .. LANES - 1) {
        if
        :: c == lane || IS_DONE(c, stamps[c])
        :: else ->
           if
           :: !IS_RECORDED(c, clock[c].wanted) -> clock_record(c, LEGACY)
           :: skip
           fi;
           if
           :: stamp_poll(c, stamps[c]); IS_DONE(c, stamps[c])
           :: IS_RECORDED(c, stamps[c]) -> stamp_wait(c, stamps[c], lane); stamp = 1
           fi
        fi
    };
    if
    :: stamp && broken != NO_STAMP_AFTER_WAIT -> clock_stamp(lane, stamps[lane])
    :: else
    fi;
    d_step {
        for (c : 0 .. LANES - 1) {
            stamps[c] = (c == lane -> stamps[c] : 0)
        };
        stamp = 0;
        c = 0
    }
}

/* Takes the block from the lane's own heap or inbox, or from another lane by way of the commons. */
inline take(lane)
{
    d_step {
        place == IN_HEAP || place == IN_INBOX;
        if
        :: broken == STEAL_DROPS_STAMPS && holder != lane -> stamps[holder] = 0
        :: else
        fi;
        place = BEING_TAKEN
    };
    get_behind_span(lane)
}

inline alloc(lane)
{
    take(lane);
    d_step { hand_out(lane, lane) }
}

/* ---- thread.c and call.c ---- */

/* A failed record ends the call with an error, and the block stays live. */
inline follow_forgotten_stream()
{
    clock_reopen(0);
    if
    :: broken == LATE_CALL_SKIPS_FENCE
    :: else -> stamp = clock[0].next; clock_record(0, LEGACY); IS_RECORDED(0, stamp)
    fi;
    if
    :: broken == LATE_CALL_DOES_NOT_WAIT
    :: else -> stamp = clock[0].recorded; stamp_wait(0, stamp, NEW_STREAM)
    fi
}

inline late_free(on)
{
    if
    :: on == NEW_STREAM -> follow_forgotten_stream()
    :: else
    fi;
    clock_reopen(0);
    free_at_home(0);
    clock_close(0, on)
}

/* ---- lanes.c ---- */

/* Of a lane that holds no memory. Under the table's lock and the lane's, nothing can pin it. */
inline retire(lane)
{
    d_step {
        if
        :: !pinned[lane] && (IS_DONE(lane, clock[lane].wanted) || broken == RETIRE_IGNORES_STAMPS) ->
           clock_finish(lane, clock[lane].next)
        :: else
        fi
    }
}

/* ---- The threads ---- */

proctype owner()
{
    LOCALS;
    if
    :: story == STORY_OWN_FREE ->
       launch(0); free_at_home(0); maybe(clock_record(0, 0));
       alloc(0); launch(0); free_at_home(0); maybe(clock_record(0, 0))
    :: story == STORY_FOREIGN_FREE ->
       launch(0); handed_over = true; maybe(clock_record(0, 0)); alloc(0)
    :: story == STORY_HANDED_ON ->
       launch(0); free_at_home(0); maybe(clock_record(0, 0))
    :: story == STORY_THREAD_EXIT ->
       launch(0); handed_over = true;
       clock_close(0, (broken == CLOSE_IN_KEY_DESTRUCTOR -> NEW_STREAM : 0))
    :: story == STORY_LATE_FREE ->
       launch(0); clock_close(0, 0); maybe(launch(0));
       if
       :: late_free(0)
       :: maybe(launch(NEW_STREAM)); late_free(NEW_STREAM)
       fi
    :: story == STORY_LANE_REUSE ->
       handed_over = true; retire(1); clock_record(0, 0)
    fi
}

proctype neighbour()
{
    LOCALS;
    if
    :: story == STORY_OWN_FREE -> /* a miss that is after some other block of that lane */
       if
       :: clock_record(0, LEGACY)
       :: stamp_poll(0, 1)
       fi
    :: story == STORY_HANDED_ON -> /* takes it as part of a span, and never uses it */
       take(1);
       d_step { holder = 1; place = IN_HEAP };
       maybe(clock_record(1, 1))
    :: story == STORY_FOREIGN_FREE || story == STORY_THREAD_EXIT || story == STORY_LANE_REUSE ->
       handed_over;
       launch(1);
       atomic { pinned[1] = true; clock_reopen(1) };
       deliver(1);
       maybe(clock_record(1, 1));
       pinned[1] = false
    :: else
    fi
}

proctype thief()
{
    LOCALS;
    alloc(2)
}

init {
    atomic {
        c_code {
            now.story = atoi(getenv("STORY"));
            now.broken = atoi(getenv("BROKEN"));
        };
        run owner();
        run neighbour();
        run thief()
    }
}
