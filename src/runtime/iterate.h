// Loops that repeat at run time, calling their body's plans.
#ifndef PUMICE_RUNTIME_ITERATE_H
#define PUMICE_RUNTIME_ITERATE_H

#include "runtime/execute.h"

// Runs the loop that ends the segment, and counts the cells that it fills.
pumice_status pm_iterate(pm_call *call, const pm_segment *segment, size_t *output_count);

#endif
