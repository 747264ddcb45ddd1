/* forebay, with one label on every thread that allocates. */
#define LABEL "benchmark"
#include "forebay.c" /* NOLINT(bugprone-suspicious-include): the same module, built another way */
