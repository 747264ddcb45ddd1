/* Counts this process's calls for the summary. Without option summary it counts nothing. */
#ifndef FOREBAY_PRELOAD_TALLY_H
#define FOREBAY_PRELOAD_TALLY_H

#include "driver/driver.h"
#include "preload/summary.h"

enum outcome { SERVED, REUSED /* served with a cached block */, PASSED_ON };

extern struct summary *tally_summary; /* or NULL; written once, before the service is on */

forebay_status tally_start(void);
/* Counts a call. Returns true when it is time to read the pools' peaks again. */
bool tally_add(enum call_kind kind, enum outcome outcome);
void tally_add_stream(CUstream stream, bool capturing);
void tally_peaks(enum call_kind kind, uint64_t live_bytes, uint64_t mapped_bytes);
/* Both need a summary. The second takes the sums of all pools' peaks of overflow and counts of waits. */
void tally_overflow(uint64_t bytes);
void tally_shortage(const forebay_stats *sum);
/* Prints the summary, unless `forebay run` will print it from the shared file. */
void tally_finish(void);
/* Prints the summary of a process in which no call was caught. */
void tally_print_empty(void);

static inline void tally(enum call_kind kind, enum outcome outcome)
{
    if (unlikely(tally_summary))
        tally_add(kind, outcome);
}

static inline void tally_stream(CUstream stream, bool capturing)
{
    if (unlikely(tally_summary))
        tally_add_stream(stream, capturing);
}

#endif
