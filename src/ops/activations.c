// Activation functions.
#include "ops/operator.h"

static pm_value lower_relu(pm_builder *b, const pm_node *node)
{
    return pm_with(b, PM_OP_MAX, pm_input(node, 0), 0);
}

// x, or `otherwise` where x is negative.
static pm_value unless_negative(pm_builder *b, pm_value x, pm_value otherwise)
{
    return pm_select(b, pm_with(b, PM_OP_LESS, x, 0), otherwise, x);
}

static pm_value lower_leaky_relu(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return unless_negative(b, x, pm_affine(b, x, pm_attr_float(b, node, "alpha", 0.01f), 0));
}

static pm_value lower_prelu(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return unless_negative(b, x, pm_mul(b, x, pm_input(node, 1)));
}

// Below zero, alpha * (exp(rate * x) - 1).
static pm_value exponential_unit(pm_builder *b, pm_value x, double alpha, double rate)
{
    pm_value power = pm_unary(b, PM_OP_EXP, pm_affine(b, x, rate, 0));
    return unless_negative(b, x, pm_affine(b, pm_affine(b, power, 1, -1), alpha, 0));
}

static pm_value lower_elu(pm_builder *b, const pm_node *node)
{
    return exponential_unit(b, pm_input(node, 0), pm_attr_float(b, node, "alpha", 1), 1);
}

static pm_value lower_selu(pm_builder *b, const pm_node *node)
{
    float alpha = pm_attr_float(b, node, "alpha", 1.67326319f);
    float gamma = pm_attr_float(b, node, "gamma", 1.05070102f);
    return pm_affine(b, exponential_unit(b, pm_input(node, 0), alpha, 1), gamma, 0);
}

static pm_value lower_celu(pm_builder *b, const pm_node *node)
{
    double alpha = pm_attr_float(b, node, "alpha", 1);
    return exponential_unit(b, pm_input(node, 0), alpha, 1 / alpha);
}

static pm_value lower_thresholded_relu(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_value above = pm_with_left(b, PM_OP_LESS, pm_attr_float(b, node, "alpha", 1), x);
    return pm_select(b, above, x, pm_number(b, x->type, 0));
}

// y = clamp(alpha * x + beta, 0, 1)
static pm_value lower_hard_sigmoid(pm_builder *b, const pm_node *node)
{
    float alpha = pm_attr_float(b, node, "alpha", 0.2f);
    float beta = pm_attr_float(b, node, "beta", 0.5f);
    return pm_clamp(b, pm_affine(b, pm_input(node, 0), alpha, beta), 0, 1);
}

static pm_value lower_hard_swish(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return pm_mul(b, x, pm_clamp(b, pm_affine(b, x, 1.0 / 6, 0.5), 0, 1));
}

static pm_value lower_softplus(pm_builder *b, const pm_node *node)
{
    return pm_softplus(b, pm_input(node, 0));
}

static pm_value lower_softsign(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return pm_div(b, x, pm_affine(b, pm_unary(b, PM_OP_ABS, x), 1, 1));
}

// With n = e^x (e^x + 2), tanh(softplus(x)) is n / (n + 2). That is 1 in any precision from x = 20.
static pm_value lower_mish(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_value power = pm_unary(b, PM_OP_EXP, pm_with(b, PM_OP_MIN, x, 20));
    pm_value n = pm_mul(b, power, pm_affine(b, power, 1, 2));
    return pm_mul(b, x, pm_div(b, n, pm_affine(b, n, 1, 2)));
}

static pm_value lower_swish(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_value scaled = pm_affine(b, x, pm_attr_float(b, node, "alpha", 1), 0);
    return pm_mul(b, x, pm_unary(b, PM_OP_SIGMOID, scaled));
}

static pm_value lower_gelu(pm_builder *b, const pm_node *node)
{
    bool tanh_form = pm_attr_choice(b, node, "approximate", "none|tanh");
    return pm_gelu(b, pm_input(node, 0), tanh_form);
}

static pm_value lower_shrink(pm_builder *b, const pm_node *node)
{
    pm_value input = pm_input(node, 0);
    pm_value x = pm_type_is_float(input->type) ? input : pm_cast(b, input, PUMICE_FLOAT32);
    float bias = pm_attr_float(b, node, "bias", 0);
    float limit = pm_attr_float(b, node, "lambd", 0.5f);
    pm_value above = pm_with_left(b, PM_OP_LESS, limit, x);
    pm_value below = pm_with(b, PM_OP_LESS, x, -limit);
    pm_value lowered = pm_affine(b, x, 1, -bias);
    pm_value upper = pm_select(b, above, lowered, pm_number(b, x->type, 0));
    return pm_cast(b, pm_select(b, below, pm_affine(b, x, 1, bias), upper), input->type);
}

static const pm_operator operators[] = {
    {"Celu", 12, {1, 1}, lower_celu},
    {"Elu", 1, {1, 1}, lower_elu},
    {"Gelu", 20, {1, 1}, lower_gelu},
    {"HardSigmoid", 1, {1, 1}, lower_hard_sigmoid},
    {"HardSwish", 14, {1, 1}, lower_hard_swish},
    {"LeakyRelu", 1, {1, 1}, lower_leaky_relu},
    {"Mish", 18, {1, 1}, lower_mish},
    {"PRelu", 7, {2, 2}, lower_prelu},
    {"Relu", 1, {1, 1}, lower_relu},
    {"Selu", 6, {1, 1}, lower_selu},
    {"Shrink", 9, {1, 1}, lower_shrink},
    {"Softplus", 1, {1, 1}, lower_softplus},
    {"Softsign", 1, {1, 1}, lower_softsign},
    {"Swish", 24, {1, 1}, lower_swish},
    {"ThresholdedRelu", 1, {1, 1}, lower_thresholded_relu},
};

PM_DEFINE_FAMILY(activations, "", operators);
