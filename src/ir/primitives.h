// What each primitive computes, for the evaluator.
#ifndef PUMICE_IR_PRIMITIVES_H
#define PUMICE_IR_PRIMITIVES_H

#include "ir/rows.h"

// Whether this source, if it is a view, is read through in place instead of being computed first.
bool pm_reads_through_view(pm_value value, int source);

// Fills `result`, which is zeroed and has the value's computed type. False when out of memory.
bool pm_compute_primitive(const pumice_allocator *allocator, pm_value value,
                          const pm_row_source *sources, void *result);

#endif
