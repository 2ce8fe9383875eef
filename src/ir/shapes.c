// The shapes that values may have, and their arithmetic.
#include "ir/define.h"

int64_t pm_dim(pm_value x, int axis)
{
    int at = axis < 0 ? axis + x->shape.rank : axis;
    return at >= 0 && at < x->shape.rank ? x->shape.dims[at] : 1;
}

int64_t pm_count(pm_value x)
{
    return pm_span(&x->shape, 0, x->shape.rank);
}

int64_t pm_span(const pm_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end && axis < shape->rank; axis++)
        product *= shape->dims[axis];
    return product;
}

uint32_t pm_axis_range(int first, int end)
{
    return first < end && first >= 0 ? (1U << end) - (1U << first) : 0;
}

void pm_append_dim(pm_builder *b, pm_shape *shape, int64_t size)
{
    if (shape->rank < PM_MAX_RANK)
        shape->dims[shape->rank++] = size;
    else
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "a tensor needs more than %d axes", PM_MAX_RANK);
}

bool pm_check_shape(pm_builder *b, const pm_shape *shape)
{
    bool too_long = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0)
            pm_invalid(b, "shape %s has a negative size", pm_shape_text(shape).text);
        too_long |= shape->dims[axis] > INT32_MAX;
    }
    if (too_long || pm_shape_count(shape) < 0)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "shape %s is too large", pm_shape_text(shape).text);
    return !pm_failed(b);
}

bool pm_check_axis(pm_builder *b, pm_value x, int axis)
{
    if (axis < 0 || axis >= pm_rank(x))
        pm_invalid(b, "shape %s has no axis %d", pm_shape_text(&x->shape).text, axis);
    return !pm_failed(b);
}

pm_shape pm_broadcast_shapes(pm_builder *b, const pm_shape *first, const pm_shape *second)
{
    const pm_shape *shorter = first->rank < second->rank ? first : second;
    pm_shape result = shorter == first ? *second : *first;
    int64_t *tail = result.dims + (result.rank - shorter->rank);
    for (int axis = 0; axis < shorter->rank; axis++) {
        if (tail[axis] == 1)
            tail[axis] = shorter->dims[axis];
        else if (shorter->dims[axis] != 1 && shorter->dims[axis] != tail[axis])
            pm_invalid(b, "shapes %s and %s do not broadcast", pm_shape_text(first).text,
                       pm_shape_text(second).text);
    }
    return result;
}
