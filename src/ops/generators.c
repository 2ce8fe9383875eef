// Operators that make a tensor from attributes and a few numbers.
#include <math.h>

#include "ops/operator.h"

static pm_value lower_constant(pm_builder *b, const pm_node *node)
{
    if (node->attribute_count != 1)
        return pm_invalid(b, "takes 1 attribute, got %zu", node->attribute_count);
    const pm_attribute *value = node->attributes;
    bool list = value->kind == PM_ATTRIBUTE_FLOATS || value->kind == PM_ATTRIBUTE_INTS;
    pm_shape shape = {list, {(int64_t)value->count}};
    switch (value->kind) {
    case PM_ATTRIBUTE_TENSOR:
        return pm_weights(b, value->tensors);
    case PM_ATTRIBUTE_FLOAT:
    case PM_ATTRIBUTE_FLOATS:
        return pm_constant(b, PUMICE_FLOAT32, &shape, value->floats);
    case PM_ATTRIBUTE_INT:
    case PM_ATTRIBUTE_INTS:
        return pm_constant(b, PUMICE_INT64, &shape, value->ints);
    default:
        return pm_unsupported(b, "only numeric constants are supported, not %.60s", value->name);
    }
}

static pm_value lower_constant_of_shape(pm_builder *b, const pm_node *node)
{
    pm_shape shape = pm_shape_from(b, pm_read_integers(b, pm_input(node, 0)));
    const pm_attribute *value = pm_attr(b, node, "value", PM_ATTRIBUTE_TENSOR);
    if (!value)
        return pm_full(b, PUMICE_FLOAT32, &shape, 0);
    pm_value element = pm_weights(b, value->tensors);
    pm_expect_count(b, (size_t)pm_count(element), "value", 1);
    return pm_broadcast(b, pm_reshape(b, element, PM_SCALAR_SHAPE), &shape);
}

// In a double, as it may be far too large.
static double range_length(pm_builder *b, pm_value start, pm_value limit, pm_value delta)
{
    if (pm_type_is_float(start->type)) {
        double first = pm_read_number(b, start), span = pm_read_number(b, limit) - first;
        return ceil(span / pm_read_number(b, delta));
    }
    int64_t first = pm_read_integer(b, start), end = pm_read_integer(b, limit);
    int64_t step = pm_read_integer(b, delta);
    if (step == 0 || (step < 0 ? end >= first : end <= first))
        return 0;
    uint64_t span = step < 0 ? (uint64_t)first - (uint64_t)end : (uint64_t)end - (uint64_t)first;
    uint64_t length = (span - 1) / (step < 0 ? 0 - (uint64_t)step : (uint64_t)step) + 1;
    return (double)length;
}

static pm_value lower_range(pm_builder *b, const pm_node *node)
{
    pm_value start = pm_input(node, 0), delta = pm_input(node, 2);
    if (pm_read_number(b, delta) == 0)
        return pm_invalid(b, "delta is 0");
    double length = range_length(b, start, pm_input(node, 1), delta);
    if (!(length <= INT32_MAX))
        return pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "the range has too many elements");

    pumice_type type = start->type, wide = pm_computed_type(type);
    pm_value steps = pm_cast(b, pm_iota(b, length > 0 ? (int64_t)length : 0, 1, 0), wide);
    pm_value first = pm_cast(b, pm_reshape(b, start, PM_SCALAR_SHAPE), wide);
    pm_value stride = pm_cast(b, pm_reshape(b, delta, PM_SCALAR_SHAPE), wide);
    return pm_cast(b, pm_add(b, pm_mul(b, steps, stride), first), type);
}

static pm_value lower_eye_like(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_expect_rank(b, x, "the input", 2, 2);
    int64_t rows = pm_dim(x, 0), columns = pm_dim(x, 1);
    int64_t diagonal = pm_max(-rows, pm_min(pm_attr_int(b, node, "k", 0), columns));
    pm_value shifted = pm_affine(b, pm_iota(b, rows, 2, 0), 1, (double)diagonal);
    pm_value ones = pm_binary(b, PM_OP_EQUAL, shifted, pm_iota(b, columns, 2, 1));
    return pm_cast(b, ones, pm_attr_type(b, node, "dtype", x->type));
}

static pm_value lower_one_hot(pm_builder *b, const pm_node *node)
{
    pm_value indices = pm_input(node, 0), values = pm_input(node, 2);
    int64_t depth = pm_read_integer(b, pm_input(node, 1));
    int rank = pm_rank(indices) + 1, axis = pm_attr_axis(b, node, -1, rank);
    pm_expect_shape(b, values, "values", PM_SHAPE(2));

    // An index that int32 cannot hold must stay out of range.
    if (indices->type == PUMICE_INT64)
        indices = pm_clamp(b, indices, INT32_MIN, INT32_MAX);
    pm_value hot = pm_wrap_negative(b, pm_cast(b, indices, PUMICE_INT32), depth);
    hot = pm_unsqueeze(b, hot, 1U << axis);
    pm_value on = pm_binary(b, PM_OP_EQUAL, hot, pm_iota(b, depth, rank, axis));
    pm_value off_value = pm_pick(b, values, 0, 0);
    return pm_select(b, on, pm_pick(b, values, 0, 1), off_value);
}

static const pm_operator operators[] = {
    {"Constant", 1, {0, 0}, lower_constant},
    {"ConstantOfShape", 9, {1, 1}, lower_constant_of_shape},
    {"EyeLike", 9, {1, 1}, lower_eye_like},
    {"OneHot", 9, {3, 3}, lower_one_hot},
    {"Range", 11, {3, 3}, lower_range},
};

PM_DEFINE_FAMILY(generators, "", operators);
