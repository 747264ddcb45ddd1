/* Finds a program's memory bugs: by guards and poison under debug=on, or by annotating blocks for
 * compute-sanitizer. Both wait for the GPU, and neither uses a wide fence or touches a capturing stream. */
#ifndef FOREBAY_OBSERVE_CHECKS_H
#define FOREBAY_OBSERVE_CHECKS_H

#include "observe/observe.h"

enum { GUARD_BYTES = 256 };

/* Poison is a NaN as a float of any width, and unmapped as a pointer. */
enum { POISON_BYTE = 0xff, GUARD_BYTE = 0xa5 };

struct checks;

/* Gives NULL, with success, when there is nothing to check. */
forebay_status checks_create(const struct options *options, const struct context *context,
                             struct checks **checks);
void checks_destroy(struct checks *checks);

/* These are the calls of observe.h. */
bool checks_alloc(struct checks *checks, const struct observed *call);
forebay_status checks_free(struct checks *checks, const struct observed *call);
void checks_region_added(struct checks *checks, uint64_t address, uint64_t bytes);
void checks_region_removed(struct checks *checks, uint64_t address, uint64_t bytes);

#endif
