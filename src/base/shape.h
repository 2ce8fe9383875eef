// Concrete shapes, and dense arrays in host memory.
#ifndef PUMICE_BASE_SHAPE_H
#define PUMICE_BASE_SHAPE_H

#include <stdbool.h>

#include "pumice/pumice.h"

// Lowerings add axes of their own: a grouped 3-D convolution has ten.
enum {
    PM_MAX_RANK = 12,
};

typedef struct pm_shape {
    int rank;
    int64_t dims[PM_MAX_RANK];
} pm_shape;

// Row-major. `data` may be unaligned, since weights are used in place.
typedef struct pm_array {
    pumice_type type;
    pm_shape shape;
    const void *data;
} pm_array;

// The number of elements; -1 for a negative dimension or a count above 2^56.
int64_t pm_shape_count(const pm_shape *shape);
bool pm_shape_equal(const pm_shape *a, const pm_shape *b);
void pm_shape_strides(const pm_shape *shape, int64_t strides[PM_MAX_RANK]);

// For messages: pm_shape_text(&shape).text is "[1, 3, 224, 224]".
typedef struct pm_shape_string {
    char text[PM_MAX_RANK * 22 + 3];
} pm_shape_string;
pm_shape_string pm_shape_text(const pm_shape *shape);

#endif
