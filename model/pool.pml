/* One block's way between three threads, each on its own stream. Whoever is handed the block must come after
 * every kernel that its earlier owners queued on it.
 *
 * Most inlines of these files have the names of the functions in src/ that they stand for. */

#include "cases.pml"

byte story, broken; /* from the environment, so that one verifier checks them all */
byte faults_left = 1;
bool handed_over; /* to the thread that will free it */

#define maybe(step) if :: step :: skip fi

#include "clock.pml"
#include "lane.pml"
#include "commons.pml"

#define LOCALS CLOCK_LOCALS; byte c, stamp; bool won

/* A block in the lane's own heap is handed out with no look at any stamp. */
inline alloc(lane)
{
    if
    :: d_step { place == IN_HEAP && holder == lane; hand_out(lane) }
    :: commons_take(lane); d_step { hand_out(lane) }
    fi
}

/* ---- src/stream/call.c ---- */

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
    lane_free(0);
    clock_close(0, on)
}

/* ---- The threads ---- */

proctype owner()
{
    LOCALS;
    if
    :: story == STORY_OWN_FREE ->
       launch(0); lane_free(0); maybe(clock_record(0, 0));
       alloc(0); launch(0); lane_free(0); maybe(clock_record(0, 0))
    :: story == STORY_FOREIGN_FREE ->
       launch(0); handed_over = true; maybe(clock_record(0, 0)); alloc(0)
    :: story == STORY_HANDED_ON || story == STORY_PAGE_MOVE ->
       launch(0); lane_free(0); maybe(clock_record(0, 0))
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
       handed_over = true; maybe(stamp_poll(FREER, clock[FREER].wanted)); retire(); clock_record(0, 0)
    :: story == STORY_DOUBLE_FREE ->
       claim_as_owner()
    :: story == STORY_NEVER_USED ->
       launch(0); lane_free(0); alloc(0); handed_over = true; clock_record(0, 0)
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
       commons_take(1);
       d_step { holder = 1; place = IN_HEAP };
       maybe(clock_record(1, 1))
    :: story == STORY_FOREIGN_FREE || story == STORY_THREAD_EXIT || story == STORY_LANE_REUSE ->
       handed_over;
       launch(FREER);
       atomic { pinned[FREER] = true; clock_reopen(FREER) };
       queue_foreign_free(true);
       maybe(clock_record(FREER, FREER));
       pinned[FREER] = false
    :: story == STORY_DOUBLE_FREE ->
       claim_as_freer()
    :: story == STORY_NEVER_USED ->
       handed_over; queue_foreign_free(false); clock_record(FREER, FREER)
    :: story == STORY_PAGE_MOVE ->
       if
       :: commons_release()
       :: commons_unmap_vacated()
       fi
    :: else
    fi
}

proctype thief()
{
    LOCALS;
    if
    :: story == STORY_PAGE_MOVE -> commons_supply(2); d_step { hand_out(2) }
    :: else -> alloc(2)
    fi
}

init {
    atomic {
        c_code {
            now.story = atoi(getenv("STORY"));
            now.broken = atoi(getenv("BROKEN"));
        };
        run owner();
        run neighbour();
        run thief();
        run scavenger()
    }
}
