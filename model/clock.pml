/* CUDA's order, and the clocks of src/order/clock.c. Each statement outside a d_step or atomic is one step
 * that other threads may come between, as each atomic access and driver call is in the code.
 *
 * No process plays the GPU. Every kernel on the block is a bit, a stream or an event is the set of kernels
 * that come before it, and a query may succeed or not at any time. */

#define LANES 3
#define SLOTS 2 /* fewer than the code has, so that they are soon recorded again */

/* Streams 0 to LANES - 1 are the threads' own. Thread 0's name means this one once the driver forgets it. */
#define NEW_STREAM LANES
#define LEGACY (LANES + 1)

byte stream[LANES + 1];
byte seen;    /* kernels that the host has seen end */
byte kernels; /* all so far */

typedef Clock {
    byte next = 1;
    byte wanted, recorded, done;
    byte seq[SLOTS];
    byte event[SLOTS];
    bool recording
};
Clock clock[LANES];

#define IS_DONE(c, stamp) ((stamp) <= clock[c].done)
#define IS_RECORDED(c, stamp) (IS_DONE(c, stamp) || (stamp) <= clock[c].recorded)
#define IS_CLOSED(c) (clock[c].recorded >= clock[c].next)
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* Each thread declares these. They are cleared after use, so that dead values make no new states. */
#define CLOCK_LOCALS byte number, slot; bool ok

inline launch(on)
{
    d_step {
        stream[on] = stream[on] | (kernels + 1);
        kernels = kernels * 2 + 1
    }
}

inline clock_stamp(c, into)
{
    into = clock[c].next;
    clock[c].wanted = MAX(clock[c].wanted, into)
}

inline clock_issue(c)
{
    d_step {
        number = clock[c].next;
        clock[c].next++
    }
}

inline publish(c)
{
    clock[c].seq[slot] = number;
    clock[c].recorded = MAX(clock[c].recorded, number)
}

/* In a finished slot, or else in any, which includes the one that the code picks. It may be refused. */
inline record_in(c, on)
{
    atomic {
        if
        :: IS_DONE(c, clock[c].seq[0]) -> slot = 0
        :: !IS_DONE(c, clock[c].seq[0]) && IS_DONE(c, clock[c].seq[1]) -> slot = 1
        :: else -> select(slot : 0 .. SLOTS - 1)
        fi;
        if
        :: broken == NUMBER_AFTER_RECORD
        :: else -> clock_issue(c)
        fi;
        if
        :: broken == PUBLISH_BEFORE_RECORD -> publish(c)
        :: else
        fi
    };
    if
    :: d_step {
           clock[c].event[slot] = (on == LEGACY -> stream[0] | stream[1] | stream[2] | stream[NEW_STREAM]
                                                 : stream[on]);
           ok = true
       }
    :: d_step {
           faults_left;
           faults_left--;
           ok = broken == IGNORE_FAILED_RECORD
       }
    fi;
    if
    :: d_step { ok && broken == NUMBER_AFTER_RECORD; clock_issue(c) }; publish(c)
    :: atomic { ok && broken != NUMBER_AFTER_RECORD; clock[c].seq[slot] = number };
       clock[c].recorded = MAX(clock[c].recorded, number)
    :: else
    fi
}

inline lock_recording(c)
{
    d_step {
        !clock[c].recording || broken == NO_RECORDING_LOCK;
        clock[c].recording = true
    }
}

inline unlock_recording(c)
{
    d_step {
        clock[c].recording = false;
        number = 0;
        slot = 0;
        ok = false
    }
}

inline clock_record(c, on)
{
    lock_recording(c);
    if
    :: IS_CLOSED(c)
    :: else -> record_in(c, on)
    fi;
    unlock_recording(c)
}

inline clock_close(c, on)
{
    lock_recording(c);
    if
    :: d_step { broken == CLOSE_WITHOUT_RECORD; ok = true }
    :: else -> record_in(c, on)
    fi;
    if
    :: d_step { ok; number = clock[c].next }; publish(c)
    :: else
    fi;
    unlock_recording(c)
}

inline clock_reopen(c)
{
    d_step {
        if
        :: IS_CLOSED(c) && broken != NO_REOPEN -> clock[c].next++
        :: else
        fi
    }
}

inline clock_finish(c, stamp)
{
    clock[c].done = MAX(clock[c].done, stamp);
    clock[c].recorded = MAX(clock[c].recorded, stamp)
}

/* Any slot that covers the stamp, with its number as read before its event is used; number 0 for none. */
inline covering_slot(c, stamp)
{
    atomic {
        if
        :: clock[c].seq[0] >= stamp -> slot = 0; number = clock[c].seq[0]
        :: clock[c].seq[1] >= stamp -> slot = 1; number = clock[c].seq[1]
        :: else
        fi
    }
}

/* A poll that finds its event complete. One that does not changes nothing. */
inline stamp_poll(c, stamp)
{
    covering_slot(c, stamp);
    if
    :: d_step { number; seen = seen | clock[c].event[slot] };
       if
       :: d_step { broken == NUMBER_READ_AFTER_QUERY; number = clock[c].seq[slot] }
       :: else
       fi;
       clock_finish(c, number)
    :: else
    fi;
    d_step { number = 0; slot = 0 }
}

inline stamp_wait(c, stamp, on)
{
    covering_slot(c, stamp);
    d_step {
        if
        :: IS_DONE(c, stamp) || broken == SKIP_WAIT
        :: else -> assert(number); stream[on] = stream[on] | clock[c].event[slot]
        fi;
        number = 0;
        slot = 0
    }
}
