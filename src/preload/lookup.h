/* Gives a program the stand-in when it looks a hooked call up with dlsym. */
#ifndef FOREBAY_PRELOAD_LOOKUP_H
#define FOREBAY_PRELOAD_LOOKUP_H

#include <stdbool.h>

bool lookup_is_hooked(const char *symbol);
/* Takes the place of dlsym for a symbol that is hooked. */
void *lookup_symbol(void *handle, const char *symbol);

#endif
