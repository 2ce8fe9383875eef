// Grey-scale morphology.
#ifndef PUMICE_OPS_MORPHOLOGY_H
#define PUMICE_OPS_MORPHOLOGY_H

#include "ir/builder.h"

// The largest x + weight in each window of an image [N, C, H, W]; the weights are [C, kH, kW]. Only
// taps inside the image count, and a window with none gives the lowest finite number.
pm_value pm_dilate(pm_builder *b, pm_value x, pm_value weights, const pm_window *window);

#endif
