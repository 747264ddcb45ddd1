/* Finds libc's own dlsym, which this library's export of that name hides. */
#ifndef FOREBAY_PRELOAD_LIBC_DLSYM_H
#define FOREBAY_PRELOAD_LIBC_DLSYM_H

typedef void *(*dlsym_function)(void *handle, const char *symbol);

dlsym_function dlsym_of_libc(void);

#endif
