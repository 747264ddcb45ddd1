/* What the commands share: usage errors, common flags, and the choice of a driver. */
#include "cli/commands.h"

#include "base/error.h"
#include "driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int usage_error(const char *command, const char *format, ...)
{
    const char *space = *command ? " " : "";
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "forebay%s%s: ", space, command);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\nTry 'forebay%s%s --help'.\n", space, command);
    va_end(arguments);
    return EXIT_USAGE;
}

int take_options_flag(const char *command, const char *value, const char **options)
{
    if (*options)
        return usage_error(command, "give --options once, with commas between the options");
    *options = value;
    return GO_ON;
}

int take_log_name(const char *command, const char *value, const char **path)
{
    if (*path)
        return usage_error(command, "it reads one file, and '%s' is a second", value);
    *path = value;
    return GO_ON;
}

forebay_status load_gpu_or_sim(bool simulate)
{
    if (!simulate) {
        const char *named = getenv("FOREBAY_DRIVER");
        forebay_status status = driver_load();
        if (status != FOREBAY_E_NO_DEVICE || (named && *named))
            return status;
    }
    return setenv("FOREBAY_DRIVER", "sim", 1) == 0 ? driver_load() : fail_host_memory();
}
