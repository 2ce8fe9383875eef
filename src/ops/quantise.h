// Linear quantisation: real = (code - zero) * scale.
//
// Decoding is casts and maps over the codes, and a block's scale is a broadcast. So weights stay
// small in memory, and fusion decodes them in the load of the kernel that uses them.
#ifndef PUMICE_OPS_QUANTISE_H
#define PUMICE_OPS_QUANTISE_H

#include "ops/operator.h"

// A scale or zero point is one number, a vector along `axis`, or has the codes' rank.
typedef struct pm_quantisation {
    pm_value scale;
    pm_value zero; // NULL for 0
    int axis;      // may be negative
    int64_t block; // above 0: this many codes along `axis` share a scale
} pm_quantisation;

// The scale that is this input of the node, and the zero point that follows it.
pm_quantisation pm_quantisation_inputs(const pm_node *node, size_t scale, int axis);

// A scale or zero point in a shape that broadcasts to x's.
pm_value pm_along_axis(pm_builder *b, pm_value parameter, pm_value x, int axis);

// In the scale's type.
pm_value pm_dequantise(pm_builder *b, pm_value codes, const pm_quantisation *q);

// Rounds to nearest even, and saturates to the integer `type`.
pm_value pm_quantise(pm_builder *b, pm_value x, const pm_quantisation *q, pumice_type type);

// Gives uint8 codes, and the quantisation that spans x's values and 0.
pm_value pm_quantise_dynamically(pm_builder *b, pm_value x, pm_quantisation *q);

// codes - zero, exactly, in int32. `zero` may be NULL.
pm_value pm_centre_codes(pm_builder *b, pm_value codes, pm_value zero, int axis);

// The product of two matrices of codes, plus int32 `bias` if that is not NULL. The sums are exact.
// The result is int32 if there are no scales, and otherwise has been multiplied by them.
pm_value pm_quantised_matmul(pm_builder *b, pm_value x, const pm_quantisation *x_q, pm_value y,
                             const pm_quantisation *y_q, pm_value bias);

#endif
