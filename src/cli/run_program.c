/* The last step of forebay run, with or without a summary: starting the program, or saying why not. */
#include "cli/run.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int run_failure(const char *format, ...)
{
    const char *cause = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    fputs("forebay run: ", stderr);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, ": %s\n", cause);
    va_end(arguments);
    return EXIT_NOT_STARTED;
}

int run_program(char **arguments)
{
    execvp(arguments[0], arguments);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    run_failure("cannot run '%s'", arguments[0]);
    return status;
}
