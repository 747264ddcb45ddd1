/* One block in src/lane: freed by its owner or by another lane, on its way through the freer's queue and the
 * owner's inbox, and given to the commons. A stretch under one lock that takes no stamp is one step. */

mtype:place = { LIVE, CLAIMED, IN_QUEUE, IN_INBOX, IN_HEAP, IN_COMMONS, BEING_TAKEN, RELEASED };
mtype:place place = LIVE;
byte holder;        /* the lane that has it, or had it last */
byte stamps[LANES]; /* the block's, by clock; 0 for none */
bool pinned[LANES];

#define FREER 1 /* the lane that makes every foreign free */

inline hand_out(lane)
{
    assert((kernels & ~(stream[lane] | seen)) == 0);
    place = LIVE;
    holder = lane
}

/* ---- fast.h and queue.c: a free, once it has claimed the block ---- */

inline lane_free(lane)
{
    clock_stamp(lane, stamp);
    d_step { stamps[lane] = stamp; stamp = 0; place = IN_HEAP }
}

/* Only a per-thread stream's block gets a new stamp of its owner's. Any other keeps its old one. */
inline queue_foreign_free(per_thread)
{
    place = (broken == QUEUED_BEFORE_STAMPS -> IN_QUEUE : CLAIMED);
    if
    :: per_thread && broken != NO_OWNER_STAMP -> clock_stamp(holder, stamps[holder])
    :: d_step { broken == FREE_FORGETS_OLD_STAMP; stamps[holder] = 0 }
    :: else
    fi;
    if
    :: broken == NO_FREER_STAMP
    :: else -> clock_stamp(FREER, stamps[FREER])
    fi;
    place = (place == CLAIMED -> IN_QUEUE : place)
}

/* ---- queue.c, spans.c and scavenge.c: what any thread may do at any time ---- */

#define FREER_IS_DONE IS_DONE(FREER, stamps[FREER])

proctype scavenger()
{
    do
    :: d_step { /* queue_send, whether or not the free is done */
           place == IN_QUEUE;
           stamps[FREER] = (FREER_IS_DONE || broken == SEND_DROPS_STAMP -> 0 : stamps[FREER]);
           place = IN_INBOX
       }
    :: d_step { /* bring_home */
           place == IN_INBOX;
           place = (FREER_IS_DONE || broken == COLLECT_IGNORES_STAMP -> IN_HEAP : IN_COMMONS);
           stamps[FREER] = (place == IN_HEAP -> 0 : stamps[FREER])
       }
    :: d_step { /* lane_give */
           place == IN_HEAP;
           stamps[holder] = (broken == GIFT_DROPS_STAMP -> 0 : stamps[holder]);
           place = IN_COMMONS
       }
    od
}

/* ---- table.c ---- */

/* Of the freer's lane, which holds no memory. Under the table's lock and the lane's, nothing can pin it. */
inline retire()
{
    d_step {
        if
        :: (!pinned[FREER] || broken == RETIRE_IGNORES_PINS) &&
           (place != IN_QUEUE || broken == RETIRE_IGNORES_QUEUE) &&
           (IS_DONE(FREER, clock[FREER].wanted) || broken == RETIRE_IGNORES_STAMPS) ->
           assert(place != IN_QUEUE); /* the queue is cleared */
           clock_finish(FREER, clock[FREER].next)
        :: else
        fi
    }
}

/* ---- Claiming the block's entry in its owner's table. Only the story of the double free needs this. ---- */

mtype:entry = { BLOCK_LIVE, BLOCK_CLAIMED, OTHER_LIVE };
mtype:entry entry = BLOCK_LIVE;
bool owner_locked;
bool is_shared; /* other lanes may claim without the owner's lock */
bool is_freed;

inline claim_succeeds()
{
    assert(!is_freed);
    is_freed = true;
    entry = BLOCK_CLAIMED;
    won = true
}

/* A compare-and-swap of the whole key, which holds the block's address. */
inline entry_claim()
{
    d_step {
        if
        :: entry == BLOCK_LIVE || (entry == OTHER_LIVE && broken == CLAIM_IGNORES_ADDRESS) -> claim_succeeds()
        :: else
        fi
    }
}

inline lock_owner()
{
    d_step { !owner_locked; owner_locked = true }
}

/* The owner may then merge the block, and use its entry for another. */
inline claim_as_owner()
{
    lock_owner();
    if
    :: is_shared && broken != OWNER_IGNORES_SHARING -> entry_claim()
    :: else -> /* a load and then a store */
       if
       :: entry == BLOCK_LIVE -> d_step { claim_succeeds() }
       :: else
       fi
    fi;
    if
    :: won -> entry = OTHER_LIVE
    :: skip
    fi;
    owner_locked = false
}

/* The first foreign free of any of the lane's blocks goes under the owner's lock, and shares the lane. */
inline claim_as_freer()
{
    if
    :: broken == SHARED_WITHOUT_LOCK -> is_shared = true
    :: else -> lock_owner(); is_shared = true; maybe(entry_claim()); owner_locked = false
    fi;
    if
    :: entry == BLOCK_LIVE -> entry_claim() /* after table_find */
    :: else
    fi
}
