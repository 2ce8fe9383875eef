// Short formulas that several families of operators share.
#ifndef PUMICE_OPS_FORMULAS_H
#define PUMICE_OPS_FORMULAS_H

#include "ops/operator.h"

// x as one axis.
pm_value pm_flatten(pm_builder *b, pm_value x);

// x with its last two axes swapped, if it has two and the attribute `flag` is set.
pm_value pm_transposed_if(pm_builder *b, const pm_node *node, const char *flag, pm_value x);

// x plus a term, or plus a number for each channel. Either may be NULL.
pm_value pm_plus(pm_builder *b, pm_value x, pm_value term);
pm_value pm_plus_channel_bias(pm_builder *b, pm_value x, pm_value bias);

pm_value pm_is_negative(pm_builder *b, pm_value x);

// Whether each of these integers is from 0 to size - 1.
pm_value pm_is_position(pm_builder *b, pm_value positions, int64_t size);

// `magnitude`, negated where x is negative: an odd function, from its value at |x|.
pm_value pm_with_sign_of(pm_builder *b, pm_value x, pm_value magnitude);

// Halves go away from zero.
pm_value pm_round_half_away(pm_builder *b, pm_value x);

#endif
