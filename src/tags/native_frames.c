/* Names for addresses in the program. libbacktrace reads symbol tables and debug information, but only of the
 * libraries that were loaded when it was first asked. The loader knows the exported names of all. */
#include "tags/frames.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct lookup {
    const char *object; /* the name of the program or library */
    name_visitor *visit;
    void *user;
    bool is_named;
};

static char *(*demangle)(const char *symbol, char *buffer, size_t *length, int *status);

static enum frame_kind kind_of(const char *symbol, const char *object)
{
    static const char *const calls[] = {"cudaMalloc", "cuMemAlloc", NULL};
    static const char *const objects[] = {"libcuda.", "libcudart", "librmm", NULL};
    /* The outermost part of a mangled name. "St" and "Sa" stand for std. */
    static const char *const scopes[] = {"7forebay", "3rmm", "6thrust", "3cub",       "3c10",         "2at",
                                         "4cuda",    "St",   "Sa",      "9__gnu_cxx", "10cudaMalloc", NULL};
    if (begins_with_any(object, (const char *[]){"libforebay", "libc.so", NULL}) ||
        strcmp(symbol, "_start") == 0 || strstr(symbol, "13forebay_torch"))
        return FRAME_UNSHOWN;
    if (begins_with_any(symbol, calls))
        return FRAME_OF_CUDA_CALL;
    bool is_mangled = strncmp(symbol, "_Z", 2) == 0;
    bool allocates = begins_with_any(object, objects) ||
                     (is_mangled && begins_with_any(symbol + 2 + strspn(symbol + 2, "ZNKL"), scopes));
    return allocates ? FRAME_OF_ALLOCATOR : FRAME_OF_PROGRAM;
}

static void name(struct lookup *lookup, const char *symbol, const char *file, int line)
{
    /* A C name such as "f" would be taken for a type. */
    char *plain = demangle && strncmp(symbol, "_Z", 2) == 0 ? demangle(symbol, NULL, NULL, &(int){0}) : NULL;
    struct frame_name found = frame_name(kind_of(symbol, lookup->object), plain ? plain : symbol,
                                         file ? file : lookup->object, line);
    free(plain);
    lookup->visit(&found, lookup->user);
    lookup->is_named = true;
}

#ifdef FOREBAY_BACKTRACE_HEADER
#include FOREBAY_BACKTRACE_HEADER

static void ignore_error(void *lookup, const char *message, int error)
{
    (void)lookup, (void)message, (void)error;
}

static int take_line(void *lookup, uintptr_t address, const char *file, int line, const char *symbol)
{
    (void)address;
    if (symbol)
        name(lookup, symbol, file, line);
    return 0;
}

static void take_symbol(void *lookup, uintptr_t address, const char *symbol, uintptr_t start, uintptr_t bytes)
{
    (void)start, (void)bytes;
    take_line(lookup, address, NULL, 0, symbol);
}

/* One thread at a time, or those that were refused together would each read all the symbols. */
static void name_from_symbols(uintptr_t address, struct lookup *lookup)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct backtrace_state *symbols;
    pthread_mutex_lock(&lock);
    if (!symbols)
        symbols = backtrace_create_state(NULL, false, ignore_error, NULL);
    if (symbols)
        backtrace_pcinfo(symbols, address, take_line, ignore_error, lookup);
    if (symbols && !lookup->is_named)
        backtrace_syminfo(symbols, address, take_symbol, ignore_error, lookup);
    pthread_mutex_unlock(&lock);
}
#else
#define name_from_symbols(address, lookup) ((void)0)
#endif

static void find_demangler(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        *(void **)&demangle = dlsym(library, "__cxa_demangle");
}

void native_name_frame(uint64_t frame, name_visitor *visit, void *user)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_demangler);
    Dl_info loaded = {0};
    dladdr((void *)(uintptr_t)frame, &loaded);
    struct lookup lookup = {loaded.dli_fname ? basename(loaded.dli_fname) : "unknown", visit, user, false};
    name_from_symbols(frame, &lookup);
    if (lookup.is_named)
        return;
    char offset[24]; /* for addr2line, given a build that still has its symbols */
    (void)snprintf(offset, sizeof offset, "+0x%zx", (size_t)(frame - (uintptr_t)loaded.dli_fbase));
    name(&lookup, loaded.dli_sname ? loaded.dli_sname : offset, NULL, 0);
}
