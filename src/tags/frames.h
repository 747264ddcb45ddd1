/* The two kinds of frame in a stack, and their names. A native frame is an address in the program's code. */
#ifndef FOREBAY_TAGS_FRAMES_H
#define FOREBAY_TAGS_FRAMES_H

#include "base/base.h"

#define PYTHON_FRAME ((uint64_t)1 << 63)

/* A later kind tells a user more about whose memory it is. */
enum frame_kind {
    FRAME_UNSHOWN,      /* of forebay's libraries, or of libc as it starts a thread */
    FRAME_OF_ALLOCATOR, /* CUDA, RMM, ATen, or a container of Thrust's or the standard library's */
    FRAME_OF_CUDA_CALL,
    FRAME_OF_PROGRAM,
    FRAME_OF_PYTHON_LIBRARY, /* Python's own, or one whose arrays the memory is for */
    FRAME_OF_PYTHON_PROGRAM
};

struct frame_name {
    enum frame_kind kind;
    char text[256]; /* "function (file:line)", or as much as is known, on one line */
};

/* Too long a function loses its end, and too long a file its start. line may be 0. */
struct frame_name frame_name(enum frame_kind kind, const char *function, const char *file, int line);

/* starts ends with NULL. */
bool begins_with_any(const char *text, const char *const *starts);

typedef void name_visitor(const struct frame_name *name, void *user);

/* Gives at least one name: several, the innermost first, where functions were inlined. */
void native_name_frame(uint64_t frame, name_visitor *visit, void *user);

/* The calling thread's Python frames, the innermost first. It needs no GIL. There are none in a process
 * without Python, or with one whose frames this file does not know. */
size_t python_read_frames(uint64_t *frames, size_t most);
/* Whether the address lies in the interpreter. Call it once python_read_frames has found frames. */
bool python_holds_code(uintptr_t address);
void python_name_frame(uint64_t frame, name_visitor *visit, void *user);

#endif
