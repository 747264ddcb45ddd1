/* A sample is an array of frames, the innermost first: native ones as far as the Python interpreter, if that
 * is running on the thread, and then Python's own. */
#include "tags/stacks.h"

#include "tags/frames.h"

#include <stdlib.h>
#include <string.h>
#include <unwind.h>

enum {
    MOST_NATIVE_FRAMES = 48,
    MOST_PYTHON_FRAMES = 48,
    MOST_FRAMES = MOST_NATIVE_FRAMES + MOST_PYTHON_FRAMES
};

STATIC_INTERNER(stacks, MOST_STACKS);

/* ---- Sampling ---- */

struct walk {
    uint64_t *frames;
    size_t count;
    uintptr_t caller; /* 0 once the walk has come to it */
    bool in_python;
};

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    uintptr_t address = _Unwind_GetIP(context);
    if (walk->caller && address != walk->caller)
        return _URC_NO_REASON;
    walk->caller = 0;
    if (!address || (walk->in_python && python_holds_code(address)))
        return _URC_END_OF_STACK;
    walk->frames[walk->count++] = address - 1; /* which lies within the call, and so on its line */
    return walk->count < MOST_NATIVE_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Steps of the golden ratio spread more evenly than random numbers, and fall in step with no loop. */
static bool is_sampled(uint64_t bytes, uint64_t sample_bytes)
{
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t phase;
    phase = (phase ? phase : atomic_fetch_add(&threads, 1) * GOLDEN_MULTIPLIER) + GOLDEN_MULTIPLIER;
    return (double)(phase >> 11) * 0x1p-53 * (double)sample_bytes < (double)bytes;
}

uint16_t stacks_sample(uint64_t bytes, uint64_t sample_bytes, const void *caller)
{
    uint64_t frames[MOST_FRAMES];
    uint64_t python_frames[MOST_PYTHON_FRAMES];
    if (!is_sampled(bytes, sample_bytes))
        return ID_NONE;
    size_t python_count = python_read_frames(python_frames, MOST_PYTHON_FRAMES);
    struct walk walk = {.frames = frames, .caller = (uintptr_t)caller, .in_python = python_count > 0};
    _Unwind_Backtrace(take_frame, &walk);
    memcpy(frames + walk.count, python_frames, python_count * sizeof *frames);
    size_t count = walk.count + python_count;
    return count ? interner_add(&stacks, frames, count * sizeof *frames) : ID_OTHER;
}

/* ---- Naming ---- */

/* Inlining makes more names than frames. */
struct names {
    struct frame_name of[2 * MOST_FRAMES];
    size_t count;
};

static void keep_name(const struct frame_name *name, void *argument)
{
    struct names *names = argument;
    /* What the CUDA runtime does inside one of its calls has no names when it is linked statically. */
    if (name->kind == FRAME_OF_CUDA_CALL)
        names->count = 0;
    if (name->kind != FRAME_UNSHOWN && names->count < COUNT_OF(names->of))
        names->of[names->count++] = *name;
}

/* The innermost of the frames that come nearest to being the program's. */
static size_t find_site(const struct names *names)
{
    size_t site = 0;
    for (size_t i = 1; i < names->count; i++)
        if (names->of[i].kind > names->of[site].kind)
            site = i;
    return site;
}

static char *join(const struct names *names)
{
    size_t kept = 0;
    size_t bytes = 0;
    for (; kept < names->count && bytes + strlen(names->of[kept].text) + 2 <= STACK_TEXT_BYTES; kept++)
        bytes += strlen(names->of[kept].text) + 2;
    size_t site = min_u64(find_site(names), kept - 1);
    /* Compiled programs nearly all allocate through a helper of their own, which alone would tell nothing. */
    bool with_caller = site + 1 < kept && names->of[site].kind == FRAME_OF_PROGRAM &&
                       names->of[site + 1].kind == FRAME_OF_PROGRAM;
    char *text = kept ? malloc(bytes) : NULL;
    for (char *out = text; text && kept--;) {
        *out++ = kept == site || kept == site + with_caller ? FRAME_SITE : FRAME_OTHER;
        out = stpcpy(out, names->of[kept].text);
        *out++ = kept ? '\n' : '\0';
    }
    return text;
}

static char *describe(const struct interned *stack)
{
    struct names *names = calloc(1, sizeof *names);
    for (size_t at = 0; names && at < stack->length; at += sizeof(uint64_t)) {
        uint64_t frame;
        memcpy(&frame, stack->bytes + at, sizeof frame);
        (frame & PYTHON_FRAME ? python_name_frame : native_name_frame)(frame, keep_name, names);
    }
    char *text = names ? join(names) : NULL;
    free(names);
    return text;
}

const char *stack_text(uint16_t stack)
{
    struct interned *item = interner_get(&stacks, stack);
    if (!item)
        return stack ? OTHER_TEXT : "";
    char *known = atomic_load(&item->description);
    char *made = known ? NULL : describe(item);
    if (made && atomic_compare_exchange_strong(&item->description, &known, made))
        return made;
    free(made);
    return known ? known : OTHER_TEXT;
}
