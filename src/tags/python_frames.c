/* Reads the calling thread's Python frames straight from CPython's structs, as profilers do.
 *
 * Python's own calls for that need the GIL. cuDF and PyTorch let go of it and take locks of their own before
 * they allocate, so waiting for it here could deadlock. It is not needed: only a thread itself changes its
 * chain of frames, each frame keeps its code alive, and code and strings never change. Each function that is
 * called here only reads. */
#include "tags/frames.h"
#include "tags/interner.h"

#include <dlfcn.h>
#include <iconv.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Offsets in bytes, from the headers of each release's default 64-bit build. */
struct layout {
    long minor;
    size_t in_thread; /* of the newest frame, or of a struct that points to it */
    int in_cframe;    /* of the newest frame in that struct, or -1 if there is none */
    size_t code;      /* this and the next two are in a frame */
    size_t previous;
    size_t owner; /* 0 where every frame runs Python code */
    size_t file;  /* in the code; the function's name is the next member */
};

static const struct layout layouts[] = {
    {10, 24, -1, 32, 24, 0, 104}, {11, 56, 8, 32, 48, 0, 112}, {12, 56, 0, 0, 8, 70, 112},
    {13, 72, -1, 0, 8, 70, 112},  {14, 72, -1, 0, 8, 74, 112}, {15, 72, -1, 0, 8, 74, 112},
};

enum {
    FIRST_OWNER_IN_C = 3, /* from here on a frame only marks where C entered the interpreter */
    REFERENCE_FLAGS = 3,  /* in the low bits of the pointer to the code, from 3.14 */
    INSTRUCTION_IN_FRAME_3_11 = 56,
    INSTRUCTIONS_IN_CODE_3_11 = 184,
    MOST_LETTERS = 512,
    MOST_STRINGS = 16384
};

/* Written once. */
static struct {
    const struct layout *layout; /* NULL if there are no frames to read */
    int (*is_initialized)(void);
    const char *(*this_thread)(void);
    ssize_t (*string_length)(const char *string);
    uint32_t *(*copy_string)(const char *string, uint32_t *letters, ssize_t capacity, int terminate);
    int (*line_of_frame)(const char *frame);
    int (*line_of_instruction)(const char *code, int offset_bytes);
    uintptr_t code_start, code_end;
} python;

STATIC_INTERNER(strings, MOST_STRINGS); /* in UCS-4 */

/* ---- Finding the interpreter ---- */

static int note_code(struct dl_phdr_info *object, size_t size, void *inside)
{
    (void)size;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && (uintptr_t)inside - start < part->p_memsz) {
            python.code_start = start;
            python.code_end = start + part->p_memsz;
        }
    }
    return python.code_end != 0;
}

#define FIND(function, name) (*(void **)&(function) = dlsym(RTLD_DEFAULT, name))

static void find_interpreter(void)
{
    const char *(*get_version)(void);
    const char *version = FIND(get_version, "Py_GetVersion") ? get_version() : "";
    if (strncmp(version, "3.", 2) != 0 || strstr(version, "free-threading"))
        return;
    long minor = strtol(version + 2, NULL, 10);
    bool has_all = FIND(python.is_initialized, "Py_IsInitialized") &&
                   FIND(python.this_thread, "PyGILState_GetThisThreadState") &&
                   FIND(python.string_length, "PyUnicode_GetLength") &&
                   FIND(python.copy_string, "PyUnicode_AsUCS4") &&
                   FIND(python.line_of_instruction, "PyCode_Addr2Line") &&
                   FIND(python.line_of_frame,
                        minor < 12 ? "PyFrame_GetLineNumber" : "PyUnstable_InterpreterFrame_GetLine");
    for (size_t i = 0; i < COUNT_OF(layouts) && has_all; i++)
        if (layouts[i].minor == minor)
            python.layout = &layouts[i];
    dl_iterate_phdr(note_code, *(void **)&get_version);
}

bool python_holds_code(uintptr_t address)
{
    return address >= python.code_start && address < python.code_end;
}

/* ---- Reading. From the top, a frame has its flag, its file's number, its function's and its line. ---- */

static const char *pointer_at(const char *record, size_t offset)
{
    const char *pointer;
    memcpy(&pointer, record + offset, sizeof pointer);
    return pointer;
}

static uint64_t number_string(const char *string)
{
    uint32_t letters[MOST_LETTERS];
    ssize_t length = python.string_length(string);
    if (length > MOST_LETTERS) /* for which the copy would raise an exception */
        return ID_OTHER;
    python.copy_string(string, letters, MOST_LETTERS, false);
    return interner_add(&strings, letters, (size_t)length * sizeof *letters);
}

static uint64_t read_frame(const struct layout *layout, const char *frame)
{
    const char *code =
        (const char *)((uintptr_t)pointer_at(frame, layout->code) & ~(uintptr_t)REFERENCE_FLAGS);
    int line = layout->minor != 11
                   ? python.line_of_frame(frame)
                   : python.line_of_instruction(code, (int)(pointer_at(frame, INSTRUCTION_IN_FRAME_3_11) -
                                                            code - INSTRUCTIONS_IN_CODE_3_11));
    uint64_t file = number_string(pointer_at(code, layout->file));
    uint64_t function = number_string(pointer_at(code, layout->file + sizeof code));
    return PYTHON_FRAME | file << 47 | function << 31 | (uint64_t)(line > 0 ? line : 0);
}

size_t python_read_frames(uint64_t *frames, size_t most)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_interpreter);
    const struct layout *layout = python.layout;
    const char *thread = layout && python.is_initialized() ? python.this_thread() : NULL;
    const char *frame = thread ? pointer_at(thread, layout->in_thread) : NULL;
    if (frame && layout->in_cframe >= 0)
        frame = pointer_at(frame, (size_t)layout->in_cframe);
    size_t count = 0;
    for (; frame && count < most; frame = pointer_at(frame, layout->previous))
        if (!layout->owner || frame[layout->owner] < FIRST_OWNER_IN_C)
            frames[count++] = read_frame(layout, frame);
    return count;
}

/* ---- Naming ---- */

struct utf8 {
    char text[4 * MOST_LETTERS + 1];
};

static struct utf8 string_of(uint16_t id)
{
    struct interned *string = interner_get(&strings, id);
    iconv_t encoder = iconv_open("UTF-8//IGNORE", "WCHAR_T");
    struct utf8 result = {OTHER_TEXT};
    if ((intptr_t)encoder == -1)
        return result;
    if (string) {
        char *out = result.text;
        iconv(encoder, &(char *){string->bytes}, &(size_t){string->length}, &out,
              &(size_t){sizeof result.text - 1});
        *out = '\0';
    }
    iconv_close(encoder);
    return result;
}

/* What follows the folder whose name begins so; or NULL. */
static const char *after_folder(const char *file, const char *folder)
{
    const char *start = strstr(file, folder);
    const char *end = start ? strchr(start + strlen(folder), '/') : NULL;
    return end ? end + 1 : NULL;
}

/* The file's path from its outermost package on, wherever that is installed; or NULL if it is in none. */
static const char *within_package(const char *file)
{
    const char *within = after_folder(file, "-packages");
    char marker[sizeof(struct utf8) + sizeof "__init__.py"];
    for (const char *name = file, *end; !within && (end = strchr(name, '/')); name = end + 1) {
        (void)snprintf(marker, sizeof marker, "%.*s/__init__.py", (int)(end - file), file);
        within = access(marker, F_OK) == 0 ? name : NULL;
    }
    return within;
}

void python_name_frame(uint64_t frame, name_visitor *visit, void *user)
{
    if (!(frame & INT32_MAX)) /* The interpreter's own frames have no line. */
        return;
    static const char *const libraries[] = {"cuda/",      "cudf/", "cudf_polars/", "cupy/",       "cupyx/",
                                            "forebay/",   "jax/",  "numba/",       "numba_cuda/", "nvtx/",
                                            "pylibcudf/", "rmm/",  "torch/",       NULL};
    struct utf8 file = string_of((uint16_t)(frame >> 47));
    const char *packaged = within_package(file.text);
    bool is_standard = (after_folder(file.text, "/python3.") && !after_folder(file.text, "-packages")) ||
                       strstr(file.text, "<frozen ");
    bool is_library = is_standard || (packaged && begins_with_any(packaged, libraries));
    struct frame_name name = frame_name(is_library ? FRAME_OF_PYTHON_LIBRARY : FRAME_OF_PYTHON_PROGRAM,
                                        string_of((uint16_t)(frame >> 31)).text,
                                        packaged ? packaged : file.text, (int)(frame & INT32_MAX));
    visit(&name, user);
}
