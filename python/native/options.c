/* Reads options without making a pool, which would start the driver. The library has no such call, so this
 * module has its own copy of the library's parser. */
#include "base/options.h"

#include <stdio.h>

/* Writes every option, as FOREBAY_CONF and text leave it, or else what is wrong with them. */
FOREBAY_API forebay_status forebay_python_read_options(const char *text, char *answer, size_t capacity)
{
    struct options options;
    forebay_status status = options_load(&options, text);
    if (status)
        (void)snprintf(answer, capacity, "%s", forebay_last_error());
    else
        options_format(&options, answer, capacity);
    return status;
}
