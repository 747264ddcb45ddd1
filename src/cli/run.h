/* What the files of `forebay run` share. */
#ifndef FOREBAY_CLI_RUN_H
#define FOREBAY_CLI_RUN_H

/* As env and timeout use them. */
#define EXIT_NOT_STARTED 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

/* Prints the message and errno's, and returns EXIT_NOT_STARTED. */
int run_failure(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Becomes the program. Returns an exit status only when it cannot. */
int run_program(char **arguments);

/* Runs the program as a child, prints its processes' summaries, and ends as it did. */
int run_with_summary(char **arguments);

#endif
