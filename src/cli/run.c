/* forebay run: starts a program with the preload library, and with the options in its environment. */
#include "cli/run.h"
#include "cli/commands.h"
#include "page/dump.h"
#include "preload/service.h"
#include "trace/file.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_LIBRARY "libforebay_preload.so"

static const char usage[] =
    "Usage: forebay run [--summary] [--options OPTIONS] [--trace FILE] [--] PROGRAM [ARGUMENTS]\n\n"
    "Runs a CUDA program, and those that it starts, with their allocations served by forebay.\n"
    "Signals and the exit status pass through.\n\n"
    "  --summary          afterwards, print what was served and passed on in each process\n"
    "  --options OPTIONS  such as mode=fast,cache_limit=4GiB; they override FOREBAY_CONF\n"
    "  --trace FILE       record the allocations, for `forebay report` and `forebay replay`;\n"
    "                     further processes put their id before the file's extension\n";

/* At the end, so that what the user has put there, such as a sanitizer's runtime, stays first. */
static int append_to_list(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    char *list = NULL;
    if (asprintf(&list, "%s%s%s", old ? old : "", old && *old ? ":" : "", item) < 0)
        return run_failure("cannot set %s", variable);
    int status = setenv(variable, list, 1) == 0 ? 0 : run_failure("cannot set %s", variable);
    free(list);
    return status;
}

/* In the installed layout, in a build's, or beside this program. */
static bool find_library(char library[PATH_MAX])
{
    static const char *const places[] = {FOREBAY_BIN_TO_LIB, "../lib", "."};
    char folder[PATH_MAX];
    char path[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return false;
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        snprintf(path, sizeof path, "%s/%s/" PRELOAD_LIBRARY, folder, places[i]);
        if (realpath(path, library))
            return true;
    }
    return false;
}

static int set_preload(void)
{
    char library[PATH_MAX];
    if (!find_library(library))
        return run_failure("cannot find " PRELOAD_LIBRARY " in " FOREBAY_BIN_TO_LIB " from this program");
    if (strchr(library, ':')) {
        errno = EINVAL;
        return run_failure("the loader cannot preload %s, whose path has a colon", library);
    }
    if (!strchr(library, ' '))
        return append_to_list("LD_PRELOAD", library);
    /* LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not. */
    *strrchr(library, '/') = '\0';
    int status = append_to_list("LD_LIBRARY_PATH", library);
    return status ? status : append_to_list("LD_PRELOAD", PRELOAD_LIBRARY);
}

/* The path becomes absolute, since the program may change its directory. The file is emptied here, once, so
 * that processes which follow one another do not overwrite each other. */
static int prepare_trace(struct options *options, const char *path)
{
    char *whole = options->trace;
    if (strlen(path) >= sizeof options->trace)
        return usage_error("run", "the name of the trace file is too long");
    memmove(whole, path, strlen(path) + 1);
    if (trace_file_anchor(whole, "trace"))
        return usage_error("run", "%s", forebay_last_error());
    errno = strstr(whole, "%p") || getenv(TRACE_KEEP_VARIABLE) ? 0 : trace_file_clear(whole);
    if (errno)
        return run_failure("cannot write the trace file %s", whole);
    return setenv(TRACE_KEEP_VARIABLE, "1", 1) == 0 ? 0 : run_failure("cannot set " TRACE_KEEP_VARIABLE);
}

static int set_options(const struct options *options)
{
    char text[OPTIONS_TEXT_BYTES];
    options_format(options, text, sizeof text);
    return setenv("FOREBAY_CONF", text, 1) == 0 ? 0 : run_failure("cannot set FOREBAY_CONF");
}

static int start(struct options *options, const char *trace, char **arguments)
{
    if (service_objection(options))
        return usage_error("run", "%s", service_objection(options));
    if (dump_prepare(options->oom_dump))
        return usage_error("run", "%s", forebay_last_error());
    int status = set_preload();
    if (!status && *trace)
        status = prepare_trace(options, trace);
    if (!status)
        status = set_options(options);
    if (status)
        return status;
    return options->summary ? run_with_summary(arguments) : run_program(arguments);
}

int command_run(int argc, char **argv)
{
    static const struct option flags[] = {{"summary", no_argument, NULL, 's'},
                                          {"options", required_argument, NULL, 'o'},
                                          {"trace", required_argument, NULL, 't'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    struct options options;
    const char *trace = options.trace;
    bool summary = false;
    forebay_status status = options_load(&options, NULL);
    for (int at = 1, flag; (flag = getopt_long(argc, argv, "+:h", flags, NULL)) != -1; at = optind) {
        if (flag == 'h')
            return fputs(usage, stdout) < 0;
        if (flag == '?')
            return usage_error("run", "unknown flag '%s'", argv[at]);
        if (flag == ':' || (flag == 't' && (!*optarg || strcmp(optarg, "--") == 0)))
            return usage_error("run", "%s needs a value", argv[at]);
        if (flag == 'o' && !status)
            status = options_parse(&options, optarg);
        if (flag == 't')
            trace = optarg;
        summary |= flag == 's';
    }
    if (status)
        return usage_error("run", "%s", forebay_last_error());
    if (optind == argc)
        return usage_error("run", "which program? Write forebay run -- PROGRAM [ARGUMENTS]");
    options.summary |= summary;
    return start(&options, trace, argv + optind);
}
