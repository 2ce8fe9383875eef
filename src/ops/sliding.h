// The window attributes that convolutions and pools share.
#ifndef PUMICE_OPS_SLIDING_H
#define PUMICE_OPS_SLIDING_H

#include "ops/operator.h"

// Reads kernel_shape, strides, dilations, pads, auto_pad and ceil_mode for a window over `x`.
// `weights` gives the kernel's size, and is NULL for a pool. `pad_after` may be NULL.
pm_window pm_attr_window(pm_builder *b, const pm_node *node, pm_value x, pm_value weights,
                         int64_t pad_after[PM_MAX_SPATIAL]);

// Likewise for a transposed convolution, with output_padding and output_shape.
pm_window pm_attr_transposed_window(pm_builder *b, const pm_node *node, pm_value x,
                                    pm_value weights);

// For a kernel whose size comes from elsewhere, over an image of these spatial sizes.
pm_window pm_attr_window_over(pm_builder *b, const pm_node *node, const pm_shape *image,
                              const pm_shape *kernel);

#endif
