// Padding, and cropping by the same amounts.
#include "ops/operator.h"

typedef enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP,
} pad_mode;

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
    {"Pad", 2, {1, 1}, lower_pad},
    {"Pad", 11, {2, 4}, lower_pad},
};

PM_DEFINE_FAMILY(padding, "", operators);
