// Operators that give a shape, or change only that.
#include "ops/operator.h"

static int clamp_position(int64_t position, int rank)
{
    return (int)pm_max(0, pm_min(position < 0 ? position + rank : position, rank));
}

static pm_value lower_shape(pm_builder *b, const pm_node *node)
{
    const pm_shape *shape = &pm_input(node, 0)->shape;
    int start = clamp_position(pm_attr_int(b, node, "start", 0), shape->rank);
    int end = clamp_position(pm_attr_int(b, node, "end", shape->rank), shape->rank);
    return pm_int64_vector(b, shape->dims + start, pm_max(0, end - start));
}

static pm_value lower_size(pm_builder *b, const pm_node *node)
{
    return pm_integer(b, PUMICE_INT64, pm_count(pm_input(node, 0)));
}

static pm_value lower_reshape(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers sizes = pm_read_integers(b, pm_input(node, 1));
    bool zero_copies = !pm_attr_int(b, node, "allowzero", 0);
    pm_shape asked = {0}, shape = {0};
    int open = -1;
    for (size_t k = 0; k < sizes.count; k++)
        pm_append_dim(b, &asked, sizes.items[k]);
    for (int axis = 0; axis < asked.rank; axis++) {
        int64_t size = asked.dims[axis];
        if (size == -1 && open < 0) {
            open = axis;
            size = 1;
        } else if (size == 0 && zero_copies) {
            size = axis < pm_rank(x) ? x->shape.dims[axis] : -1;
        }
        pm_append_dim(b, &shape, size);
    }

    int64_t known = pm_shape_count(&shape), count = pm_count(x);
    if (open < 0 ? known != count : known <= 0 || count % known != 0)
        return pm_invalid(b, "cannot reshape %s to %s", pm_shape_text(&x->shape).text,
                          pm_shape_text(&asked).text);
    if (open >= 0)
        shape.dims[open] = count / known;
    return pm_reshape(b, x, &shape);
}

static pm_value lower_flatten(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int rank = pm_rank(x);
    int64_t given = pm_attr_int(b, node, "axis", 1);
    int axis = given == rank ? rank : pm_axis(b, given, rank);
    return pm_reshape(b, x, PM_SHAPE(pm_span(&x->shape, 0, axis), pm_span(&x->shape, axis, rank)));
}

static pm_value lower_squeeze(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers listed = pm_ints_from(b, node, "axes", 1);
    uint32_t axes = pm_axes(b, listed, pm_rank(x));
    for (int axis = 0; listed.count == 0 && axis < pm_rank(x); axis++)
        axes |= (uint32_t)(x->shape.dims[axis] == 1) << axis;
    return pm_squeeze(b, x, axes);
}

static pm_value lower_unsqueeze(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    if (!pm_input(node, 1))
        pm_attr_required(b, node, "axes", PM_ATTRIBUTE_INTS);
    pm_integers listed = pm_ints_from(b, node, "axes", 1);
    pm_shape widened = x->shape;
    for (size_t k = 0; k < listed.count; k++)
        pm_append_dim(b, &widened, 1);
    return pm_unsqueeze(b, x, pm_axes(b, listed, widened.rank));
}

static pm_value lower_expand(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_shape asked = pm_shape_from(b, pm_read_integers(b, pm_input(node, 1)));
    pm_shape shape = pm_broadcast_shapes(b, &x->shape, &asked);
    return pm_broadcast(b, x, &shape);
}

static pm_value lower_identity(pm_builder *b, const pm_node *node)
{
    (void)b;
    node->outputs[0] = node->inputs[0];
    return NULL;
}

static const pm_operator operators[] = {
    {"Expand", 8, {2, 2}, lower_expand},
    {"Flatten", 1, {1, 1}, lower_flatten},
    {"Identity", 1, {1, 1}, lower_identity, .containers = true},
    {"Reshape", 5, {2, 2}, lower_reshape},
    {"Shape", 1, {1, 1}, lower_shape},
    {"Size", 1, {1, 1}, lower_size},
    {"Squeeze", 1, {1, 2}, lower_squeeze},
    {"Unsqueeze", 1, {1, 2}, lower_unsqueeze},
};

PM_DEFINE_FAMILY(shapes, "", operators);
