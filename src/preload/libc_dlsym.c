/* A sanitizer's runtime calls dlsym before it has started, so this file is never instrumented. */
#include "preload/libc_dlsym.h"

#include "base/base.h"

#include <dlfcn.h>

#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

dlsym_function dlsym_of_libc(void)
{
    static _Atomic(dlsym_function) known;
    dlsym_function found = atomic_load(&known);
    if (likely(found))
        return found;
    found = (dlsym_function)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    if (!found)
        found = (dlsym_function)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    atomic_store(&known, found);
    return found;
}
