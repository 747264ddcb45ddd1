/* Google Benchmark, from C. A case is run once and brings its own time, since the work is done in another
 * process. Cases run in the order in which they were added. */
#ifndef FOREBAY_BENCHMARKS_SHIM_H
#define FOREBAY_BENCHMARKS_SHIM_H

#ifdef __cplusplus
extern "C" {
#endif

struct shim_case;

/* Takes the --benchmark_* flags out of argv. */
void shim_initialize(int *argc, char **argv);
void shim_add(const char *name, void (*run)(struct shim_case *self, void *user), void *user);
/* Prints Google Benchmark's line for each case on stderr if verbose. */
void shim_run(int verbose);

void shim_set_seconds(struct shim_case *self, double seconds);
void shim_set_counter(struct shim_case *self, const char *name, double value);
void shim_skip(struct shim_case *self, const char *why);

#ifdef __cplusplus
}
#endif

#endif
