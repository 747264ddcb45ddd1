/* How much memory the host has for this process: the machine's, or a control group's if that is less. */
#ifndef FOREBAY_BASE_MACHINE_H
#define FOREBAY_BASE_MACHINE_H

#include "base/base.h"

struct machine_memory {
    uint64_t total_bytes;
    uint64_t available_bytes; /* free, or in file pages that the kernel can drop */
};

/* It reads several files, which takes about a tenth of a millisecond. */
struct machine_memory machine_memory(void);

#endif
