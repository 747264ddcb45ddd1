/* forebay options: prints the table of options, or what a string of them comes to. */
#include "base/options.h"
#include "cli/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_COLUMNS 100
#define HELP_INDENT 4

static const char usage[] =
    "Usage: forebay options [--markdown | OPTIONS]\n\n"
    "Lists the options that forebay_pool_create, FOREBAY_CONF and --options take.\n"
    "Given a string of them, it checks the string and prints every option as it would then be.\n\n"
    "  --markdown  list them as a Markdown table\n";

static const char changeable_note[] = "Can be changed on a running pool.";

static void print_wrapped(const char *text)
{
    while (*text) {
        const size_t room = LINE_COLUMNS - HELP_INDENT;
        const char *space = strlen(text) > room ? memrchr(text, ' ', room + 1) : NULL;
        size_t length = space ? (size_t)(space - text) : strlen(text);
        printf("%*s%.*s\n", HELP_INDENT, "", (int)length, text);
        text += length + (space != NULL);
    }
}

static void print_list(void)
{
    const struct option_info *info = NULL;
    for (size_t i = 0; (info = options_info(i)); i++) {
        printf("%s=%s  (default: %s)\n", info->name, info->values, info->default_value);
        print_wrapped(info->help);
        if (info->changeable)
            print_wrapped(changeable_note);
    }
    puts("\nSeparate options by commas. A SIZE is 8GiB, 8 gb, 1.5G or 8589934592; G, GB and GiB all mean "
         "2^30.\n"
         "A PERCENT is 80%, of the device's total memory unless the option says otherwise.");
}

static void print_markdown(void)
{
    const struct option_info *info = NULL;
    puts("| option | values | default | meaning |\n| --- | --- | --- | --- |");
    for (size_t i = 0; (info = options_info(i)); i++) {
        printf("| `%s` | `", info->name);
        for (const char *letter = info->values; *letter; letter++) {
            if (*letter == '|')
                fputs("`, `", stdout);
            else
                putchar(*letter);
        }
        printf("` | `%s` | %s%s%s |\n", info->default_value, info->help, info->changeable ? " " : "",
               info->changeable ? changeable_note : "");
    }
}

static int print_parsed(const char *text)
{
    struct options options;
    char formatted[3 * sizeof options.trace];
    if (options_load(&options, text))
        return usage_error("options", "%s", forebay_last_error());
    options_format(&options, formatted, sizeof formatted);
    puts(formatted);
    return EXIT_SUCCESS;
}

int command_options(int argc, char **argv)
{
    if (argc > 2)
        return usage_error("options", "unexpected '%s'; put the options in one pair of quotes", argv[2]);
    if (argc == 1)
        print_list();
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        fputs(usage, stdout);
    else if (strcmp(argv[1], "--markdown") == 0)
        print_markdown();
    else
        return print_parsed(argv[1]);
    return EXIT_SUCCESS;
}
