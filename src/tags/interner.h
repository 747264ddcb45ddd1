/* An interner gives each distinct run of bytes a small number, and keeps a copy of it. Nothing is ever
 * removed, so any thread may make any call, with no lock. */
#ifndef FOREBAY_TAGS_INTERNER_H
#define FOREBAY_TAGS_INTERNER_H

#include "base/base.h"

/* ID_OTHER stands for all that came when the interner was full, or host memory was out. */
enum { ID_NONE, ID_OTHER, ID_FIRST };

#define OTHER_TEXT "(other)"

/* One more than the highest number in an interner that holds this many, which is a power of two. */
#define INTERNER_IDS(most) (2 * (most) + ID_FIRST)

struct interned {
    uint64_t hash;
    size_t length;
    _Atomic(char *) description; /* for the interner's user, who may set it once, from malloc */
    char bytes[];                /* and a terminator; aligned as the members above */
};

struct interner {
    _Atomic(struct interned *) *by_id; /* INTERNER_IDS(most) of them, which start as NULL */
    uint32_t most;
    atomic_uint count;
};

#define STATIC_INTERNER(name, capacity)                                   \
    static _Atomic(struct interned *) name##_ids[INTERNER_IDS(capacity)]; \
    static struct interner name = {.by_id = name##_ids, .most = (capacity)}

/* For one that is not static. False when host memory is out. Destroy it either way. */
bool interner_create(struct interner *interner, uint32_t most);
void interner_destroy(struct interner *interner);

uint64_t bytes_hash(const char *bytes, size_t length);

/* The number that the bytes have, or ID_NONE. */
uint16_t interner_find(const struct interner *interner, const void *bytes, size_t length);
/* Gives them one if they have none. */
uint16_t interner_add(struct interner *interner, const void *bytes, size_t length);

/* NULL for a number that has not been given, and so for ID_NONE and ID_OTHER. */
static inline struct interned *interner_get(const struct interner *interner, uint16_t id)
{
    return atomic_load(&interner->by_id[id]);
}

/* Of an interner that holds texts. ID_NONE is the empty one. */
static inline const char *interner_text(const struct interner *interner, uint16_t id)
{
    return id == ID_NONE ? "" : id == ID_OTHER ? OTHER_TEXT : interner_get(interner, id)->bytes;
}

#endif
