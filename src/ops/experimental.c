// Operators that ONNX withdrew in opset 10. Older models still have them.
#include "ops/operator.h"

static pm_value lower_affine(pm_builder *b, const pm_node *node)
{
    float alpha = pm_attr_float(b, node, "alpha", 1), beta = pm_attr_float(b, node, "beta", 0);
    return pm_affine(b, pm_input(node, 0), alpha, beta);
}

static pm_value lower_scale(pm_builder *b, const pm_node *node)
{
    return pm_affine(b, pm_input(node, 0), pm_attr_float(b, node, "scale", 1), 0);
}

static pm_value lower_image_scaler(pm_builder *b, const pm_node *node)
{
    pm_value y = lower_scale(b, node);
    const pm_attribute *given = pm_attr(b, node, "bias", PM_ATTRIBUTE_FLOATS);
    if (!given)
        return y;
    pm_value bias = pm_constant(b, PUMICE_FLOAT32, PM_SHAPE((int64_t)given->count), given->floats);
    return pm_add(b, y, pm_per_channel(b, pm_cast(b, bias, y->type), "bias", y));
}

// alpha * f(beta * x), where the variant says whether f is tanh or softplus.
static pm_value lower_scaled_activation(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_affine(b, pm_input(node, 0), pm_attr_float(b, node, "beta", 1), 0);
    pm_value y = node->op->variant ? pm_unary(b, PM_OP_TANH, x) : pm_softplus(b, x);
    return pm_affine(b, y, pm_attr_float(b, node, "alpha", 1), 0);
}

// The border is left, top, right and bottom. A scale is the height and width that are kept.
static pm_value lower_crop(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_shape border = pm_shape_from(b, pm_attr_ints(b, node, "border"));
    pm_shape kept = pm_shape_from(b, pm_attr_ints(b, node, "scale"));
    pm_expect_rank(b, x, "the input", 4, 4);
    pm_expect_count(b, (size_t)border.rank, "border", 4);
    if (kept.rank > 0)
        pm_expect_count(b, (size_t)kept.rank, "scale", 2);
    for (int k = 0; k < 2; k++) {
        int64_t start = border.dims[1 - k], left = pm_dim(x, 2 + k) - start;
        int64_t count = kept.rank > 0 ? kept.dims[k] : left - border.dims[3 - k];
        if (count < 0 || count > left)
            return pm_invalid(b, "the crop does not fit axis %d", 2 + k);
        x = pm_slice(b, x, 2 + k, start, count);
    }
    return x;
}

static const pm_operator operators[] = {
    {"Affine", 1, {1, 1}, lower_affine},
    {"Crop", 1, {1, 1}, lower_crop},
    {"ImageScaler", 1, {1, 1}, lower_image_scaler},
    {"ParametricSoftplus", 1, {1, 1}, lower_scaled_activation, false},
    {"Scale", 1, {1, 1}, lower_scale},
    {"ScaledTanh", 1, {1, 1}, lower_scaled_activation, true},
};

PM_DEFINE_FAMILY(experimental, "", operators);
