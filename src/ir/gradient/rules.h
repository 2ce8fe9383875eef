// Each primitive's rule: from a value's gradient, the shares of its sources that vary.
#ifndef PUMICE_IR_GRADIENT_RULES_H
#define PUMICE_IR_GRADIENT_RULES_H

#include "ir/gradient/sums.h"

// False if the primitive has no rule.
bool pm_pass_back(pm_sums *sums, pm_value value, pm_value gradient);

void pm_pass_map_back(pm_sums *sums, pm_value map, pm_value gradient);

// The view's gradient is one factor or the product of two, each of the view's shape. That product
// is never formed: it becomes a contraction.
void pm_pass_view_back(pm_sums *sums, pm_value view, const pm_value *factors, int count);

// Zeros of this shape, with each term added where the indices say. They have the terms' shape.
pm_value pm_sum_scattered(pm_builder *b, const pm_shape *shape, pm_value terms,
                          const pm_value *indices, int index_count, const pm_indexing *indexing);

#endif
