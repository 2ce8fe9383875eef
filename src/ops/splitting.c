// Cutting and joining: slices, splits, concatenation and padding.
#include "ops/splitting.h"

#include <inttypes.h>

enum {
    MOST_PARTS = 1 << 20, // a part adds over a kilobyte to the graph, even one of a broadcast
};

typedef enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP,
} pad_mode;

static pm_value lower_concat(pm_builder *b, const pm_node *node)
{
    pm_attr_required(b, node, "axis", PM_ATTRIBUTE_INT);
    const pm_value *parts = pm_all_inputs(b, node);
    int axis = pm_attr_axis(b, node, 0, pm_rank(pm_input(node, 0)));
    return parts ? pm_concat(b, parts, node->input_count, axis) : NULL;
}

pm_value *pm_split(pm_builder *b, pm_value x, int axis, size_t count, const int64_t *sizes,
                   int64_t size)
{
    if (count > MOST_PARTS)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "it makes %zu parts; the limit is %d", count,
                  MOST_PARTS);
    pm_value *parts = PM_BUILDER_NEW(b, pm_value, count);
    int64_t total = pm_dim(x, axis), start = 0;
    size_t done = 0;
    for (; parts && done < count && !pm_failed(b); done++) {
        int64_t length = sizes ? sizes[done] : pm_min(size, total - start);
        if (length < 0 || length > total - start)
            break;
        parts[done] = pm_slice(b, x, axis, start, length);
        start += length;
    }
    if (done < count || start != total)
        pm_invalid(b, "the parts do not add up to the %" PRId64 " elements of axis %d", total,
                   axis);
    return pm_failed(b) ? NULL : parts;
}

static pm_value lower_split(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    pm_integers sizes = pm_ints_from(b, node, "split", 1);
    int64_t count = (int64_t)node->output_count, total = pm_dim(x, axis);
    if (sizes.count > 0)
        pm_expect_count(b, sizes.count, "split", node->output_count);
    else if (node->opset < 18 && total % count != 0)
        pm_invalid(b, "%" PRId64 " elements do not split evenly in %" PRId64, total, count);
    else if (pm_attr_int(b, node, "num_outputs", count) != count)
        pm_invalid(b, "num_outputs differs from the %" PRId64 " outputs", count);

    const pm_value *parts = pm_split(b, x, axis, node->output_count,
                                     sizes.count ? sizes.items : NULL, pm_ceil_div(total, count));
    for (size_t k = 0; parts && k < node->output_count; k++)
        pm_set_output(node, k, parts[k]);
    return NULL;
}

// Python's x[start:end:step].
static pm_value slice_axis(pm_builder *b, pm_value x, int axis, int64_t start, int64_t end,
                           int64_t step)
{
    int64_t size = pm_dim(x, axis), backward = step < 0;
    if (step == 0)
        return pm_invalid(b, "the step of axis %d is 0", axis);
    if (size == 0)
        return x;
    step = pm_max(-size, pm_min(step, size));
    start = pm_max(0, pm_min(start < 0 ? start + size : start, size - backward));
    end = pm_max(-backward, pm_min(end < 0 ? end + size : end, size - backward));
    int64_t length = pm_max(0, backward ? start - end : end - start);
    return pm_strided_slice(b, x, axis, start, pm_ceil_div(length, backward ? -step : step), step);
}

static pm_value lower_slice(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers starts = pm_ints_from(b, node, "starts", 1);
    pm_integers ends = pm_ints_from(b, node, "ends", 2);
    pm_integers listed = pm_ints_from(b, node, "axes", 3);
    pm_integers steps = pm_ints_from(b, node, "steps", 4);
    pm_axis_list axes = pm_list_axes(b, listed, pm_rank(x));
    if (listed.count > 0 || starts.count > (size_t)axes.count)
        pm_expect_count(b, starts.count, "starts", (size_t)axes.count);
    pm_expect_count(b, ends.count, "ends", starts.count);
    if (steps.count > 0)
        pm_expect_count(b, steps.count, "steps", starts.count);
    for (size_t k = 0; k < starts.count && !pm_failed(b); k++)
        x = slice_axis(b, x, axes.items[k], starts.items[k], ends.items[k],
                       steps.count ? steps.items[k] : 1);
    return x;
}

// Where each element of a padded axis comes from. The gather's own clamping gives the edge mode.
static pm_value padded_positions(pm_builder *b, pad_mode mode, int64_t size, int64_t before,
                                 int64_t after)
{
    pm_value positions = pm_affine(b, pm_iota(b, before + size + after, 1, 0), 1, -(double)before);
    if (mode == PAD_EDGE || size <= 1)
        return positions;
    if (mode == PAD_WRAP)
        return pm_wrap_negative(b, pm_with(b, PM_OP_REM, positions, (double)size), size);
    double period = 2 * (double)(size - 1);
    pm_value phase = pm_with(b, PM_OP_REM, pm_unary(b, PM_OP_ABS, positions), period);
    return pm_binary(b, PM_OP_MIN, phase, pm_with_left(b, PM_OP_SUB, period, phase));
}

// `pads` has all the amounts before, then all those after.
static pm_value pad_with(pm_builder *b, pm_value x, const pm_axis_list *axes, const int64_t *pads,
                         pm_scalar fill)
{
    for (int k = 0; k < axes->count; k++)
        if (pads[k] != 0 || pads[axes->count + k] != 0)
            x = pm_pad(b, x, axes->items[k], pads[k], pads[axes->count + k], fill);
    return x;
}

// Negative amounts cut first, and the rest is repeated.
static pm_value pad_by_repeating(pm_builder *b, pm_value x, const pm_axis_list *axes,
                                 const int64_t *pads, pad_mode mode)
{
    pad_with(b, x, axes, pads, (pm_scalar){0}); // checks the amounts
    pm_value positions[PM_MAX_RANK] = {0};
    for (int k = 0; k < axes->count && !pm_failed(b); k++) {
        int axis = axes->items[k];
        int64_t before = pads[k], after = pads[axes->count + k];
        x = pm_pad(b, x, axis, pm_min(before, 0), pm_min(after, 0), (pm_scalar){0});
        if (before > 0 || after > 0)
            positions[axis] =
                padded_positions(b, mode, pm_dim(x, axis), pm_max(before, 0), pm_max(after, 0));
    }
    return pm_take_each(b, x, positions);
}

static pm_value lower_pad(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), value = pm_input(node, 2);
    pad_mode mode = (pad_mode)pm_attr_choice(b, node, "mode", "constant|reflect|edge|wrap");
    pm_integers pads = pm_ints_from(b, node, "pads", 1);
    pm_axis_list axes = pm_list_axes(b, pm_ints_from(b, node, "axes", 3), pm_rank(x));
    if (!pm_expect_count(b, pads.count, "pads", 2 * (size_t)axes.count))
        return NULL;
    if (mode != PAD_CONSTANT)
        return pad_by_repeating(b, x, &axes, pads.items, mode);

    if (!value || pm_count(value) == 0)
        value = pm_number(b, x->type, pm_attr_float(b, node, "value", 0));
    value = pm_cast(b, pm_reshape(b, value, PM_SCALAR_SHAPE), x->type);
    if (value->constant) {
        pm_array fill = pm_read(b, value);
        return pad_with(b, x, &axes, pads.items, pm_element_load(fill.type, fill.data, 0));
    }
    pm_value padded = pad_with(b, x, &axes, pads.items, (pm_scalar){0});
    pm_value inside = pm_full(b, PUMICE_BOOL, &x->shape, 1);
    return pm_select(b, pad_with(b, inside, &axes, pads.items, (pm_scalar){0}), padded, value);
}

static pm_value lower_center_crop_pad(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_shape sizes = pm_shape_from(b, pm_read_integers(b, pm_input(node, 1)));
    pm_axis_list axes = pm_list_axes(b, pm_attr_ints(b, node, "axes"), pm_rank(x));
    pm_expect_count(b, (size_t)sizes.rank, "shape", (size_t)axes.count);
    for (int k = 0; k < axes.count; k++) {
        int axis = axes.items[k];
        x = pm_slice(b, x, axis, (pm_dim(x, axis) - sizes.dims[k]) / 2, sizes.dims[k]);
    }
    return x;
}

static const pm_operator operators[] = {
    {"CenterCropPad", 18, {2, 2}, lower_center_crop_pad},
    {"Concat", 4, {1, PM_VARIADIC}, lower_concat},
    {"DynamicSlice", 1, {3, 4}, lower_slice},
    {"Pad", 2, {1, 1}, lower_pad},
    {"Pad", 11, {2, 4}, lower_pad},
    {"Slice", 1, {1, 1}, lower_slice},
    {"Slice", 10, {3, 5}, lower_slice},
    {"Split", 2, {1, 2}, lower_split},
};

PM_DEFINE_FAMILY(splitting, "", operators);
