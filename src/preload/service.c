#include "preload/service.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

atomic_int service_state;
struct options service_options;
struct trace_writer *service_trace;

void service_say(const char *format, ...)
{
    char line[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "forebay: %s\n", line);
}
