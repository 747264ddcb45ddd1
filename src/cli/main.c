/* The forebay program: finds the command that was asked for. */
#include "base/words.h"
#include "cli/commands.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"demo", command_demo, "Shuffle buffers between threads, and check every byte"},
    {"run", command_run, "Run an unchanged CUDA program on the pool"},
    {"replay", command_replay, "Play an allocation log, on a GPU or the simulated device"},
    {"report", command_report, "Turn an allocation log into an HTML page"},
    {"doctor", command_doctor, "Say what this machine offers, and what each absence means"},
    {"options", command_options, "List the pool's options, or check a string of them"},
};

static void print_help(FILE *out)
{
    fputs("forebay: a CUDA memory pool that understands per-thread default streams\n\n"
          "Usage: forebay COMMAND [ARGUMENTS]\n"
          "       forebay --help | --version\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs("\nEach command answers --help.\n\n"
          "Environment:\n"
          "  FOREBAY_CONF    options for every pool, such as limit=8GiB,debug=on\n"
          "  FOREBAY_DRIVER  cuda, sim for the simulated device, or the path of a driver library\n",
          out);
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[0], commands[i].name) == 0)
            return commands[i].run(argc, argv);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (word_distance(slice_of(argv[0]), commands[i].name) <= 2)
            return usage_error("", "unknown command '%s'; did you mean '%s'?", argv[0], commands[i].name);
    return usage_error("", "unknown %s '%s'", argv[0][0] == '-' ? "flag" : "command", argv[0]);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_help(stdout);
    else if (strcmp(argv[1], "version") == 0 || strcmp(argv[1], "--version") == 0)
        printf("forebay %s\n", forebay_version());
    else
        return run_command(argc - 1, argv + 1);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        fprintf(stderr, "forebay: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
