// ONNX Runtime's QLinear operators: a standard operator between dequantising and quantising.
#include <string.h>

#include "ops/delegate.h"
#include "ops/quantise.h"

// The real values of the codes at `first`, which their scale and zero point follow.
static pm_value real_input(pm_builder *b, const pm_node *node, size_t first)
{
    pm_value codes = pm_input(node, first);
    pm_quantisation q = pm_quantisation_inputs(node, first + 1, 0);
    if (!codes || !q.scale)
        return pm_invalid(b, "input %zu or its scale is missing", first);
    return pm_dequantise(b, codes, &q);
}

// Quantises by the scale and zero point at `first`, to the type of input `like`.
static pm_value quantised(pm_builder *b, const pm_node *node, pm_value real, size_t first,
                          size_t like)
{
    pm_quantisation q = pm_quantisation_inputs(node, first, 0);
    if (!q.scale)
        return pm_invalid(b, "the output's scale is missing");
    return pm_quantise(b, real, &q, pm_input(node, like)->type);
}

static pm_value standard(pm_builder *b, const pm_node *node, const pm_value *inputs, size_t count)
{
    return pm_delegate(b, node->op->name + strlen("QLinear"), node, inputs, count);
}

static pm_value lower_unary(pm_builder *b, const pm_node *node)
{
    pm_value x = real_input(b, node, 0);
    int last = pm_rank(x) - 1;
    bool channels_last = pm_attr_int(b, node, "channels_last", 0);
    if (channels_last)
        x = pm_move_axis(b, x, last, 1);
    pm_value y = standard(b, node, &x, 1);
    return quantised(b, node, channels_last ? pm_move_axis(b, y, 1, last) : y, 3, 0);
}

static pm_value lower_binary(pm_builder *b, const pm_node *node)
{
    pm_value inputs[2];
    for (size_t k = 0; k < 2; k++)
        inputs[k] = real_input(b, node, 3 * k);
    return quantised(b, node, standard(b, node, inputs, 2), 6, 0);
}

static pm_value lower_where(pm_builder *b, const pm_node *node)
{
    pm_value if_true = real_input(b, node, 1);
    pm_value chosen = pm_select(b, pm_input(node, 0), if_true, real_input(b, node, 4));
    return quantised(b, node, chosen, 7, 1);
}

// Before opset 13, a softmax spans its axis and all that follow.
static pm_value lower_softmax(pm_builder *b, const pm_node *node)
{
    pm_value x = real_input(b, node, 0);
    int axis = pm_attr_axis(b, node, -1, pm_rank(x));
    int end = pm_attr_size(b, node, "opset") < 13 ? pm_rank(x) : axis + 1;
    return quantised(b, node, pm_softmax(b, x, pm_axis_range(axis, end)), 3, 0);
}

// The output's scale and zero point come first, then three inputs for each part.
static pm_value lower_concat(pm_builder *b, const pm_node *node)
{
    size_t count = (node->input_count - 2) / 3;
    if (node->input_count != 2 + 3 * count)
        return pm_invalid(b, "each part needs a scale and a zero point");
    pm_value *parts = PM_BUILDER_NEW(b, pm_value, count);
    if (!parts)
        return pm_stand_in();
    for (size_t k = 0; k < count; k++)
        parts[k] = quantised(b, node, real_input(b, node, 2 + 3 * k), 0, 2);
    return standard(b, node, parts, count);
}

static const pm_operator operators[] = {
    {"QLinearAdd", .since = 1, .inputs = {2, 8}, .lower = lower_binary},
    {"QLinearMul", .since = 1, .inputs = {2, 8}, .lower = lower_binary},
    {"QLinearSigmoid", .since = 1, .inputs = {2, 5}, .lower = lower_unary},
    {"QLinearLeakyRelu", .since = 1, .inputs = {2, 5}, .lower = lower_unary},
    {"QLinearAveragePool", .since = 1, .inputs = {2, 5}, .lower = lower_unary},
    {"QLinearGlobalAveragePool", .since = 1, .inputs = {5, 5}, .lower = lower_unary},
    {"QLinearSoftmax", .since = 1, .inputs = {2, 5}, .lower = lower_softmax},
    {"QLinearWhere", .since = 1, .inputs = {9, 9}, .lower = lower_where},
    {"QLinearConcat", .since = 1, .inputs = {5, PM_VARIADIC}, .lower = lower_concat},
};

PM_DEFINE_FAMILY(qlinear, "com.microsoft", operators);
