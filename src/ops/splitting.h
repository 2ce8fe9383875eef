// Cutting a tensor into parts, for Split and for sequences.
#ifndef PUMICE_OPS_SPLITTING_H
#define PUMICE_OPS_SPLITTING_H

#include "ops/operator.h"

// `count` slices along `axis`: of the sizes listed, or else of `size` each until x runs out. NULL
// after a failure.
pm_value *pm_split(pm_builder *b, pm_value x, int axis, size_t count, const int64_t *sizes,
                   int64_t size);

#endif
