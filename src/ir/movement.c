// The common ways to move data, as views, reshapes and concatenations.
#include <limits.h>

#include "ir/define.h"

enum {
    // The most parts that flattening may give, so that a chain of appends stays linear.
    FLATTENED_PARTS = 64,
};

pm_value pm_squeeze(pm_builder *b, pm_value x, uint32_t axes)
{
    pm_shape shape = {0};
    for (int axis = 0; axis < pm_rank(x); axis++) {
        if (!(axes >> axis & 1))
            pm_append_dim(b, &shape, x->shape.dims[axis]);
        else if (x->shape.dims[axis] != 1)
            return pm_invalid(b, "cannot squeeze axis %d of shape %s", axis,
                              pm_shape_text(&x->shape).text);
    }
    return pm_reshape(b, x, &shape);
}

pm_value pm_unsqueeze(pm_builder *b, pm_value x, uint32_t axes)
{
    pm_shape shape = {0};
    for (int from = 0; from < pm_rank(x) || axes != 0; axes >>= 1)
        pm_append_dim(b, &shape, axes & 1 ? 1 : pm_dim(x, from++));
    return pm_reshape(b, x, &shape);
}

pm_value pm_align(pm_builder *b, pm_value x, int rank, int axis)
{
    if (axis < 0 || axis + pm_rank(x) > rank)
        return pm_invalid(b, "shape %s does not fit at axis %d of %d",
                          pm_shape_text(&x->shape).text, axis, rank);
    return pm_unsqueeze(b, x, pm_axis_range(0, axis) | pm_axis_range(axis + pm_rank(x), rank));
}

// Reshapes `count` axes of x to `sizes`.
static pm_value replace_axes(pm_builder *b, pm_value x, int first, int count, const pm_shape *sizes)
{
    pm_shape shape = x->shape;
    shape.rank = first;
    for (int k = 0; k < sizes->rank; k++)
        pm_append_dim(b, &shape, sizes->dims[k]);
    for (int axis = first + count; axis < pm_rank(x); axis++)
        pm_append_dim(b, &shape, x->shape.dims[axis]);
    return pm_reshape(b, x, &shape);
}

pm_value pm_split_axis(pm_builder *b, pm_value x, int axis, int64_t outer, int64_t inner)
{
    if (!pm_check_axis(b, x, axis))
        return pm_stand_in();
    return replace_axes(b, x, axis, 1, PM_SHAPE(outer, inner));
}

pm_value pm_merge_axes(pm_builder *b, pm_value x, int first, int count)
{
    if (first < 0 || count < 0 || first + count > pm_rank(x))
        return pm_invalid(b, "shape %s has no %d axes from axis %d", pm_shape_text(&x->shape).text,
                          count, first);
    return replace_axes(b, x, first, count, PM_SHAPE(pm_span(&x->shape, first, first + count)));
}

pm_value pm_transpose(pm_builder *b, pm_value x, const int *order)
{
    pm_shape shape = x->shape;
    pm_view view = {0};
    uint32_t seen = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        int from = order[axis];
        if (!pm_check_axis(b, x, from))
            return pm_stand_in();
        if (seen >> from & 1)
            return pm_invalid(b, "the permutation repeats axis %d", from);
        seen |= 1U << from;
        shape.dims[axis] = x->shape.dims[from];
        view.step[from][axis] = 1;
    }
    return pm_apply_view(b, x, &shape, &view);
}

pm_value pm_move_axis(pm_builder *b, pm_value x, int from, int to)
{
    if (!pm_check_axis(b, x, from) || !pm_check_axis(b, x, to))
        return pm_stand_in();
    int order[PM_MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < pm_rank(x); axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return pm_transpose(b, x, order);
}

pm_value pm_broadcast(pm_builder *b, pm_value x, const pm_shape *shape)
{
    if (pm_shape_equal(&x->shape, shape))
        return x;
    pm_view view = {0};
    int added = shape->rank - pm_rank(x);
    for (int from = 0; from < pm_rank(x); from++) {
        int64_t size = x->shape.dims[from];
        if (added < 0 || (size != 1 && size != shape->dims[added + from]))
            return pm_invalid(b, "shape %s does not broadcast to %s", pm_shape_text(&x->shape).text,
                              pm_shape_text(shape).text);
        view.step[from][added + from] = size != 1;
    }
    return pm_apply_view(b, x, shape, &view);
}

// Broadcasts along a new axis at `added`, and merges that with `axis`.
static pm_value repeat(pm_builder *b, pm_value x, int axis, int added, int64_t times)
{
    if (!pm_check_axis(b, x, axis) || times == 1)
        return x;
    pm_value spread = pm_unsqueeze(b, x, 1U << added);
    if (pm_failed(b))
        return spread;
    pm_shape shape = spread->shape;
    shape.dims[added] = times;
    return pm_merge_axes(b, pm_broadcast(b, spread, &shape), axis, 2);
}

pm_value pm_repeat_each(pm_builder *b, pm_value x, int axis, int64_t times)
{
    return repeat(b, x, axis, axis + 1, times);
}

pm_value pm_repeat_all(pm_builder *b, pm_value x, int axis, int64_t times)
{
    return repeat(b, x, axis, axis, times);
}

// A view that differs from x on one axis.
static pm_value view_axis(pm_builder *b, pm_value x, int axis, int64_t start, int64_t count,
                          int64_t step, pm_scalar fill)
{
    if (!pm_check_axis(b, x, axis))
        return pm_stand_in();
    pm_shape shape = x->shape;
    pm_view view = {.fill = fill};
    for (int other = 0; other < shape.rank; other++)
        view.step[other][other] = 1;
    shape.dims[axis] = count;
    view.offset[axis] = start;
    view.step[axis][axis] = step;
    return pm_apply_view(b, x, &shape, &view);
}

pm_value pm_strided_slice(pm_builder *b, pm_value x, int axis, int64_t start, int64_t count,
                          int64_t step)
{
    return view_axis(b, x, axis, start, count, step, (pm_scalar){0});
}

pm_value pm_slice(pm_builder *b, pm_value x, int axis, int64_t start, int64_t count)
{
    return pm_strided_slice(b, x, axis, start, count, 1);
}

pm_value pm_reverse(pm_builder *b, pm_value x, int axis)
{
    return pm_strided_slice(b, x, axis, pm_dim(x, axis) - 1, pm_dim(x, axis), -1);
}

pm_value pm_pick(pm_builder *b, pm_value x, int axis, int64_t position)
{
    pm_value slice = pm_slice(b, x, axis, position, 1);
    return pm_failed(b) ? slice : pm_squeeze(b, slice, 1U << axis);
}

pm_value pm_pad(pm_builder *b, pm_value x, int axis, int64_t before, int64_t after, pm_scalar fill)
{
    if (before < -INT32_MAX || before > INT32_MAX || after < -INT32_MAX || after > INT32_MAX)
        return pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "the padding of axis %d is too large", axis);
    return view_axis(b, x, axis, -before, pm_dim(x, axis) + before + after, 1, fill);
}

static pm_shape joined_shape(pm_builder *b, const pm_value *parts, size_t count, int axis)
{
    pm_shape shape = parts[0]->shape;
    int64_t total = 0;
    for (size_t k = 0; k < count; k++) {
        shape.dims[axis] = pm_dim(parts[k], axis);
        total += shape.dims[axis];
        if (parts[k]->type != parts[0]->type)
            pm_invalid(b, "cannot concatenate %s and %s", pumice_type_name(parts[0]->type),
                       pumice_type_name(parts[k]->type));
        if (!pm_shape_equal(&shape, &parts[k]->shape))
            pm_invalid(b, "cannot concatenate shapes %s and %s along axis %d",
                       pm_shape_text(&parts[0]->shape).text, pm_shape_text(&parts[k]->shape).text,
                       axis);
    }
    shape.dims[axis] = total;
    return shape;
}

pm_value pm_concat(pm_builder *b, const pm_value *parts, size_t count, int axis)
{
    if (count == 0 || count > INT_MAX)
        return pm_invalid(b, "cannot concatenate %zu tensors", count);
    if (!pm_check_axis(b, parts[0], axis))
        return pm_stand_in();
    pm_definition draft = {.kind = PM_CONCAT, .type = parts[0]->type, .axis = axis};
    draft.shape = joined_shape(b, parts, count, axis);

    pm_value few[FLATTENED_PARTS];
    pm_value *sources = count > FLATTENED_PARTS ? PM_BUILDER_NEW(b, pm_value, count) : few;
    if (pm_failed(b))
        return pm_stand_in();
    for (size_t k = 0; k < count; k++) {
        pm_value part = parts[k];
        size_t flattened = (size_t)draft.source_count + (size_t)part->source_count + count - k - 1;
        if (part->kind == PM_CONCAT && part->axis == axis && flattened <= FLATTENED_PARTS) {
            for (int inner = 0; inner < part->source_count; inner++)
                sources[draft.source_count++] = part->sources[inner];
        } else if (pm_count(part) > 0) {
            sources[draft.source_count++] = part;
        }
    }
    draft.sources = sources;
    return draft.source_count == 1 ? sources[0] : pm_intern(b, &draft);
}

pm_value pm_stack(pm_builder *b, const pm_value *parts, size_t count, int axis)
{
    pm_value *slices = PM_BUILDER_NEW(b, pm_value, count);
    if (!slices)
        return pm_stand_in();
    for (size_t k = 0; k < count; k++) {
        if (axis < 0 || axis > pm_rank(parts[k]))
            return pm_invalid(b, "cannot stack shape %s along axis %d",
                              pm_shape_text(&parts[k]->shape).text, axis);
        slices[k] = pm_unsqueeze(b, parts[k], 1U << axis);
    }
    return pm_concat(b, slices, count, axis);
}
