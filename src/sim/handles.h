/* Objects that callers know by address. Their memory is never freed, so any handle, dead or made up, can be
 * checked. Each such struct starts with a struct handle. */
#ifndef FOREBAY_SIM_HANDLES_H
#define FOREBAY_SIM_HANDLES_H

#include "sim/core.h"

struct handle {
    atomic_bool live;
    struct handle *next_free;
    struct handle *newer, *older; /* among the live ones */
};

struct handles {
    size_t object_bytes;
    bool reuse_at_once; /* else a dead handle rests a while, so that a late use of it is seen */
    _Atomic(char *) chunks[24];
    size_t chunk_count, used_of_last;
    struct handle *newest_live;
    struct handle *first_free, *last_free;
    size_t free_count;
};

#define HANDLES_OF(type) .object_bytes = sizeof(type)

/* Zeroed, but for its handle. */
void *handle_new(struct handles *handles);
void handle_free(struct handles *handles, void *object);
/* The object, or NULL. handle_exists takes dead ones too. Neither needs the lock. */
void *handle_find(struct handles *handles, const void *address);
void *handle_exists(struct handles *handles, const void *address);
/* visit may free the object that it is given, and no other of its kind. */
void handles_visit(struct handles *handles, void (*visit)(void *object, void *argument), void *argument);

#endif
