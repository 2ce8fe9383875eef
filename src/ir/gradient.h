// Reverse-mode gradients. They are built from primitives, so they fuse like any other value.
#ifndef PUMICE_IR_GRADIENT_H
#define PUMICE_IR_GRADIENT_H

#include "ir/builder.h"

// A value equal to x to differentiate by. It is shared with no other, and never counts as constant,
// so nothing folds it away. x is given back unless it is a float with elements.
pm_value pm_variable(pm_builder *b, pm_value x);

// Fills `gradients` with those of sum(seed * result), each in its variable's type and shape. A NULL
// seed is 1. Variables are PM_INPUTs or come from pm_variable, and no gradient passes through one
// to another. An operator on the way that has no gradient is named in the failure.
void pm_differentiate(pm_builder *b, pm_value result, pm_value seed, const pm_value *variables,
                      size_t count, pm_value *gradients);

#endif
