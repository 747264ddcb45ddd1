/* The order of the turns. */
#ifndef FOREBAY_BENCHMARKS_CONDUCTOR_H
#define FOREBAY_BENCHMARKS_CONDUCTOR_H

#include <stdbool.h>

/* Runs the plan, printing each suite's tables as it ends. False if forebay could not run a row. */
bool conduct(bool verbose);

#endif
