// Lowers part of a fused operator with the lowering of a standard one.
#ifndef PUMICE_OPS_DELEGATE_H
#define PUMICE_OPS_DELEGATE_H

#include "ops/operator.h"

// The first output of the newest standard operator `name`, given the attributes of `node`, which
// may be NULL. A NULL input is left out.
pm_value pm_delegate(pm_builder *b, const char *name, const pm_node *node, const pm_value *inputs,
                     size_t input_count);

// Likewise, but it fills all of `outputs`, which are zeroed.
void pm_delegate_outputs(pm_builder *b, const char *name, const pm_node *node,
                         const pm_value *inputs, size_t input_count, pm_operand *outputs,
                         size_t output_count);

#endif
