#include "tags/labels.h"

#include <iconv.h>
#include <string.h>

/* Each name but an empty one takes two bytes of a path, so a deeper label would be too long anyway. */
enum { MOST_DEPTH = (FOREBAY_MOST_LABEL_BYTES + 1) / 2 };

STATIC_INTERNER(paths, FOREBAY_MOST_LABELS);
static atomic_bool is_used;

static _Thread_local struct {
    size_t depth;
    uint16_t labels[MOST_DEPTH + 1]; /* at each depth; the first stays ID_NONE */
} pushed;

const char *label_text(uint16_t label)
{
    return interner_text(&paths, label);
}

bool labels_are_used(void)
{
    return atomic_load(&is_used);
}

static uint16_t current_label(void)
{
    return pushed.depth <= MOST_DEPTH ? pushed.labels[pushed.depth] : ID_OTHER;
}

static bool is_utf8(char *text, size_t length)
{
    uint32_t letters[FOREBAY_MOST_LABEL_BYTES];
    char *out = (char *)letters;
    size_t room = sizeof letters;
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)decoder == -1)
        return false;
    bool is_valid = iconv(decoder, &text, &length, &out, &room) == 0;
    iconv_close(decoder);
    for (const uint32_t *letter = letters; (const char *)letter < out; letter++)
        is_valid &= *letter <= 0x10ffff; /* glibc takes longer forms than Unicode has */
    return is_valid;
}

static uint16_t label_within(uint16_t outer, const char *name)
{
    char path[FOREBAY_MOST_LABEL_BYTES];
    if (outer == ID_OTHER || !*name)
        return outer;
    const struct interned *start = interner_get(&paths, outer);
    size_t start_length = start ? start->length + 1 : 0;
    size_t length = start_length + strnlen(name, sizeof path + 1);
    if (length > sizeof path)
        return ID_OTHER;
    if (start)
        *(char *)mempcpy(path, start->bytes, start->length) = '/';
    memcpy(path + start_length, name, length - start_length);
    uint16_t label = interner_find(&paths, path, length);
    if (label)
        return label;
    bool may_add = atomic_load(&paths.count) < FOREBAY_MOST_LABELS && is_utf8(path, length) &&
                   (length != strlen(OTHER_TEXT) || memcmp(path, OTHER_TEXT, length) != 0);
    return may_add ? interner_add(&paths, path, length) : ID_OTHER;
}

uint16_t labels_push(const char *name)
{
    uint16_t outer = current_label();
    if (!labels_are_used())
        atomic_store(&is_used, true);
    if (++pushed.depth <= MOST_DEPTH)
        pushed.labels[pushed.depth] = label_within(outer, name);
    return current_label();
}

bool labels_pop(uint16_t *label)
{
    bool has_one = pushed.depth > 0;
    pushed.depth -= has_one;
    *label = current_label();
    return has_one;
}
