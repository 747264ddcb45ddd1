/* The library's dlsym, and libc's. */
#ifndef FOREBAY_PRELOAD_DLSYM_H
#define FOREBAY_PRELOAD_DLSYM_H

#include <stdbool.h>

typedef void *(*dlsym_function)(void *handle, const char *symbol);

dlsym_function dlsym_of_libc(void);

/* Which function a call of dlsym jumps to. */
dlsym_function dlsym_choose(void *handle, const char *symbol);

/* In lookup.c: whether the symbol is hooked, and the dlsym for one that is. */
bool lookup_is_hooked(const char *symbol);
void *lookup_symbol(void *handle, const char *symbol);

#endif
