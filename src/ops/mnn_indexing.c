// MNN's gathers and scatters.
#include <inttypes.h>

#include "ops/mnn.h"

pm_value pm_positions(pm_builder *b, pm_value x)
{
    return pm_reshape(b, pm_iota(b, pm_count(x), 1, 0), &x->shape);
}

pm_value pm_scatter_flat(pm_builder *b, pm_op op, pm_value base, pm_value updates,
                         pm_value positions)
{
    pm_value flat = pm_scatter(b, op, pm_flatten(b, base), updates, &positions, 1,
                               &(pm_indexing){{PM_BY_INDEX(0)}});
    return pm_reshape(b, flat, &base->shape);
}

static bool known_to_be_within(pm_builder *b, pm_value indices, int64_t size)
{
    if (!indices->constant)
        return false;
    pm_integers known = pm_read_integers(b, indices);
    for (size_t k = 0; k < known.count; k++)
        if (known.items[k] < 0 || known.items[k] >= size)
            return false;
    return true;
}

// An index out of range gives zeros.
static pm_value take_or_zero(pm_builder *b, pm_value data, pm_value indices, int axis)
{
    int64_t size = pm_dim(data, axis);
    indices = pm_cast(b, indices, PUMICE_INT32);
    pm_value taken = pm_take(b, data, indices, axis);
    if (pm_failed(b) || known_to_be_within(b, indices, size))
        return taken;
    pm_value valid = pm_align(b, pm_is_position(b, indices, size), pm_rank(taken), axis);
    return pm_select(b, valid, taken, pm_number(b, data->type, 0));
}

static int axis_from_input(pm_builder *b, const pm_node *node, size_t index)
{
    pm_value given = pm_input(node, index);
    return pm_axis(b, given ? pm_read_integer(b, given) : 0, pm_rank(pm_input(node, 0)));
}

static pm_value lower_gather(pm_builder *b, const pm_node *node)
{
    return take_or_zero(b, pm_input(node, 0), pm_input(node, 1), axis_from_input(b, node, 2));
}

static pm_value lower_gather_elements(pm_builder *b, const pm_node *node)
{
    int axis = axis_from_input(b, node, 2);
    return PM_DELEGATE(b, "GatherElements", PM_ATTRIBUTES(PM_INT_ATTRIBUTE("axis", axis)),
                       pm_input(node, 0), pm_input(node, 1));
}

// The converter has added each item's place in the batch to its indices, so those run past their
// axes: only their row-major sum has a meaning.
static pm_value lower_gather_nd(pm_builder *b, const pm_node *node)
{
    pm_value data = pm_input(node, 0), indices = pm_cast(b, pm_input(node, 1), PUMICE_INT32);
    int64_t batch = pm_attr_int(b, node, "batch_dims", 0), length = pm_dim(indices, -1);
    if (batch == 0)
        return PM_DELEGATE(b, "GatherND", NULL, data, indices);
    if (batch < 0 || length < 1 || pm_rank(indices) < 1 || batch + length > pm_rank(data))
        return pm_invalid(b, "indices of shape %s do not fit shape %s",
                          pm_shape_text(&indices->shape).text, pm_shape_text(&data->shape).text);
    int last = pm_rank(indices) - 1;
    pm_value position = pm_pick(b, indices, last, 0);
    for (int k = 1; k < length; k++) {
        position = pm_affine(b, position, (double)pm_dim(data, (int)batch + k), 0);
        position = pm_add(b, position, pm_pick(b, indices, last, k));
    }
    return take_or_zero(b, pm_merge_axes(b, data, 0, (int)(batch + length)), position, 0);
}

static const char *reduction_name(pm_builder *b, const pm_node *node)
{
    static const char *const names[] = {[PM_OP_ADD] = "add",
                                        [PM_OP_MUL] = "mul",
                                        [PM_OP_MIN] = "min",
                                        [PM_OP_MAX] = "max",
                                        [PM_OP_REPLACE] = "none"};
    return names[pm_mnn_combiner(b, node)];
}

static pm_value lower_scatter_elements(pm_builder *b, const pm_node *node)
{
    int axis = axis_from_input(b, node, 3);
    const char *reduction = reduction_name(b, node);
    return PM_DELEGATE(
        b, "ScatterElements",
        PM_ATTRIBUTES(PM_INT_ATTRIBUTE("axis", axis), PM_STRING_ATTRIBUTE("reduction", reduction)),
        pm_input(node, 0), pm_input(node, 1), pm_input(node, 2));
}

// Inputs: indices, updates, the result's shape, and maybe what it starts as.
static pm_value lower_scatter_nd(pm_builder *b, const pm_node *node)
{
    pm_value updates = pm_input(node, 1), base = pm_input(node, 3);
    if (!base) {
        pm_shape shape = pm_shape_from(b, pm_read_integers(b, pm_input(node, 2)));
        base = pm_full(b, updates->type, &shape, 0);
    }
    const char *reduction = reduction_name(b, node);
    return PM_DELEGATE(b, "ScatterND", PM_ATTRIBUTES(PM_STRING_ATTRIBUTE("reduction", reduction)),
                       base, pm_input(node, 0), updates);
}

// Boxes of rank 3 make it ONNX's operator. Otherwise it is TensorFlow's, for one image and one
// class, and gives the boxes' numbers alone.
static pm_value lower_suppression(pm_builder *b, const pm_node *node)
{
    pm_value boxes = pm_input(node, 0), scores = pm_input(node, 1);
    bool single = pm_rank(boxes) != 3;
    if (single) {
        boxes = pm_reshape(b, boxes, PM_SHAPE(1, pm_count(boxes) / 4, 4));
        scores = pm_reshape(b, scores, PM_SHAPE(1, 1, pm_count(scores)));
    }
    pm_value kept = PM_DELEGATE(b, "NonMaxSuppression", NULL, boxes, scores, pm_input(node, 2),
                                pm_input(node, 3), pm_input(node, 4));
    return pm_cast(b, single ? pm_pick(b, kept, 1, 2) : kept, PUMICE_INT32);
}

static const pm_operator operators[] = {
    {"NonMaxSuppression", 1, {3, 5}, lower_suppression},
    {"Gather", 1, {2, 3}, lower_gather},
    {"GatherElements", 1, {2, 3}, lower_gather_elements},
    {"GatherND", 1, {2, 2}, lower_gather_nd},
    {"ScatterElements", 1, {3, 4}, lower_scatter_elements},
    {"ScatterNd", 1, {3, 4}, lower_scatter_nd},
};

PM_DEFINE_FAMILY(mnn_indexing, "mnn", operators);
