// Lowers part of a fused operator with the lowering of a standard one.
#ifndef PUMICE_OPS_DELEGATE_H
#define PUMICE_OPS_DELEGATE_H

#include "ops/operator.h"

// The first output of the newest standard operator `name`, given the attributes of `node`, which
// may be NULL. A NULL input is left out.
pm_value pm_delegate(pm_builder *b, const char *name, const pm_node *node, const pm_value *inputs,
                     size_t input_count);

// An activation that an attribute names, as recurrent and fused operators have them.
typedef struct pm_activation {
    const struct pm_activation_kind *kind; // NULL for none
    float parameters[2];
} pm_activation;

// Case does not matter in `name`. The parameters are the defaults.
pm_activation pm_find_activation(pm_builder *b, const char *name);
int pm_activation_parameter_count(const pm_activation *activation);
pm_value pm_activate(pm_builder *b, const pm_activation *activation, pm_value x);

#endif
