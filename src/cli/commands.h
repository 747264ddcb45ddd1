/* The commands of the forebay program. Each gets its own name as argv[0], answers --help, and returns the
 * exit status. */
#ifndef FOREBAY_CLI_COMMANDS_H
#define FOREBAY_CLI_COMMANDS_H

#include <forebay/forebay.h>
#include <stdbool.h>

#define EXIT_USAGE 2
#define GO_ON (-1) /* in place of an exit status: the flags are good so far */

int command_demo(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_options(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_report(int argc, char **argv);
int command_run(int argc, char **argv);

/* Prints "forebay COMMAND: ..." and where the help is, on stderr. Returns EXIT_USAGE. */
int usage_error(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Keeps the value of --options, which may come only once. Returns GO_ON, or the exit status. */
int take_options_flag(const char *command, const char *value, const char **options);
/* The same for the name of the log. */
int take_log_name(const char *command, const char *value, const char **path);

/* Loads the simulated driver when asked to, or when there is no GPU and FOREBAY_DRIVER names no driver.
 * driver.simulated then says which it is. */
forebay_status load_gpu_or_sim(bool simulate);

#endif
