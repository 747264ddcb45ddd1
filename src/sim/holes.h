/* The stretches of an address space that are not in use. Two holes never touch. */
#ifndef FOREBAY_SIM_HOLES_H
#define FOREBAY_SIM_HOLES_H

#include "sim/core.h"

struct holes {
    struct hole *root;
};

/* Takes the lowest aligned place that fits, and gives its start, or 0 when there is none. */
uint64_t holes_take(struct holes *holes, uint64_t bytes, uint64_t alignment);
/* Adds addresses that are in no hole. */
void holes_add(struct holes *holes, uint64_t start, uint64_t end);

#endif
