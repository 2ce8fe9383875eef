// What a lowering says about its own gradient, where the rules of its primitives would be wrong or
// slow. It costs a graph nothing unless a gradient is asked for.
#ifndef PUMICE_IR_DERIVATIVES_H
#define PUMICE_IR_DERIVATIVES_H

#include "ir/builder.h"

// One step of the sweep from a result back to the variables.
typedef struct pm_backward {
    const void *parameters;
    const pm_value *inputs, *outputs;
    // In each output's type and shape. NULL for an output that the result does not depend on, but
    // never for all of them.
    const pm_value *output_gradients;
    const bool *wanted; // by input
    // To be filled, in each input's type and shape. One that is left NULL is zero.
    pm_value *input_gradients;
} pm_backward;

typedef void pm_gradient_rule(pm_builder *b, const pm_backward *step);

// What it points to lasts only for the call that it is given to.
typedef struct pm_derivative {
    pm_gradient_rule *rule; // NULL: there is no gradient, and asking for one names the operator
    const void *parameters; // plain data, without pointers or padding
    size_t parameter_bytes;
    // Gradients flow to these alone. List here too whatever else the rule needs, of any type.
    const pm_value *inputs;
    size_t input_count, output_count;
} pm_derivative;

// Makes gradients go from `outputs` to the inputs by the rule, past the primitives between them.
// It may replace an output by an equal value, so go on with what `outputs` holds afterwards.
void pm_give_derivative(pm_builder *b, const pm_derivative *derivative, pm_value *outputs);

// x, whose gradient is taken through `twin`: the same function in a form that is slower but safer.
// Make the twin first. It is computed only for a gradient.
pm_value pm_differentiate_as(pm_builder *b, pm_value x, pm_value twin);

// A value equal to x that no gradient passes through.
pm_value pm_stop_gradient(pm_builder *b, pm_value x);

// A value equal to x that is never shared with another or simplified away. Floats only: x of any
// other type is given back.
pm_value pm_distinguish(pm_builder *b, pm_value x);

// A map made anew, so that a kernel which needs it computes it again instead of loading it. Any
// other value is given back.
pm_value pm_unshare(pm_builder *b, pm_value x);

// The derivative that a value is an output of, as it was given.
typedef struct pm_given_derivative {
    pm_derivative derivative;
    const pm_value *outputs;
    int origin;
} pm_given_derivative;

// NULL if the value has only its primitive's rule.
const pm_given_derivative *pm_derivative_of(const pm_builder *b, pm_value value);

// Whether a gradient tells this map from an equal one, as it does a variable or a rule's output.
bool pm_is_singled_out(const pm_builder *b, pm_value map);

#endif
