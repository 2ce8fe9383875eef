// The reference evaluator: plain and obviously right. It folds constants and checks the back ends.
#ifndef PUMICE_IR_EVALUATE_H
#define PUMICE_IR_EVALUATE_H

#include "base/table.h"
#include "ir/graph.h"

// Computes `count` values into `results`. Their data lives in `arena`, or is a PM_CONSTANT's own.
// A computed float narrower than float32 arrives as float32: see each result's `type`.
// `input_data[k]` holds the elements of `inputs[k]`, row-major in its own type.
pumice_status pm_evaluate(pm_arena *arena, const pm_value *values, size_t count,
                          const pm_value *inputs, const void *const *input_data, size_t input_count,
                          pm_array *results, pumice_error *err);

// The same, where `known` holds a pm_array by the key of each value that needs no computing.
pumice_status pm_evaluate_from(pm_arena *arena, const pm_value *values, size_t count,
                               const pm_table *known, pm_array *results, pumice_error *err);

#endif
