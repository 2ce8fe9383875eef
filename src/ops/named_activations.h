// Activations that an attribute names, as recurrent and fused operators have them.
#ifndef PUMICE_OPS_NAMED_ACTIVATIONS_H
#define PUMICE_OPS_NAMED_ACTIVATIONS_H

#include "ir/builder.h"

typedef struct pm_activation {
    const struct pm_activation_kind *kind; // NULL for none
    float parameters[2];
} pm_activation;

// Case does not matter in `name`. The parameters are the defaults.
pm_activation pm_find_activation(pm_builder *b, const char *name);
int pm_activation_parameter_count(const pm_activation *activation);
pm_value pm_activate(pm_builder *b, const pm_activation *activation, pm_value x);

#endif
