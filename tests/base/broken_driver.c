/* A driver library that answers as the Toolkit's stub does or, with BROKEN_DRIVER_IS_OLD set in the
 * environment, as one that lacks every call. */
#include <stdint.h>
#include <stdlib.h>

enum { SUCCESS = 0, STUB_LIBRARY = 34 };

__attribute__((visibility("default"))) int cuGetProcAddress_v2(const char *name, void **address, int version,
                                                               uint64_t flags, void *found)
{
    (void)name, (void)version, (void)flags, (void)found;
    *address = NULL;
    return getenv("BROKEN_DRIVER_IS_OLD") ? SUCCESS : STUB_LIBRARY;
}
