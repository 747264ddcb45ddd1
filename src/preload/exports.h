/* The functions that the library exports under the driver's names. */
#ifndef FOREBAY_PRELOAD_EXPORTS_H
#define FOREBAY_PRELOAD_EXPORTS_H

#include "preload/real.h"

/* The address of the exported function for one row of hook_rows. */
void *stand_in_of(const struct hook_row *row);

#endif
