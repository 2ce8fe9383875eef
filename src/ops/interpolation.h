// Reading an image between its elements, at coordinates that a tensor gives.
#ifndef PUMICE_OPS_INTERPOLATION_H
#define PUMICE_OPS_INTERPOLATION_H

#include "ir/builder.h"

enum {
    PM_MAX_TAPS = 4,
};

// The elements along one axis that a sample blends: int32 positions, and float weights or NULL.
// Where `counted` is given and false, the element is taken as 0, even if it is not finite.
typedef struct pm_taps {
    int count;
    pm_value positions[PM_MAX_TAPS], weights[PM_MAX_TAPS], counted[PM_MAX_TAPS];
} pm_taps;

// The element nearest to each coordinate (ties to even), the two around it, or the four.
pm_taps pm_nearest_taps(pm_builder *b, pm_value coordinates);
pm_taps pm_linear_taps(pm_builder *b, pm_value coordinates);
pm_taps pm_cubic_taps(pm_builder *b, pm_value coordinates);

// Gives no weight to the positions outside 0..size-1. Otherwise they read the nearest edge.
void pm_zero_outside(pm_builder *b, pm_taps *taps, int64_t size);

// A gather whose index k runs over taps[k].
typedef struct pm_sampling {
    pm_value image;
    pm_shape shape;
    pm_indexing indexing;
    pm_taps taps[PM_MAX_INDICES];
    int index_count;
    pm_op combine; // of the weighted elements: ADD, or MAX
} pm_sampling;

// The result may have a wider type than the image.
pm_value pm_sample(pm_builder *b, const pm_sampling *sampling);

#endif
