#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_ELEMENTS (INT64_C(1) << 56)

// The limit holds for an empty shape's other dimensions too, so that strides cannot overflow.
int64_t pm_shape_count(const pm_shape *shape)
{
    int64_t product = 1;
    bool empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        if (dim < 0 || dim > MOST_ELEMENTS / product)
            return -1;
        if (dim == 0)
            empty = true;
        else
            product *= dim;
    }
    return empty ? 0 : product;
}

bool pm_shape_equal(const pm_shape *a, const pm_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t)) == 0;
}

void pm_shape_strides(const pm_shape *shape, int64_t strides[PM_MAX_RANK])
{
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

pm_shape_string pm_shape_text(const pm_shape *shape)
{
    pm_shape_string out = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape->dims[axis]);
    out.text[length] = ']';
    return out;
}
