#include "ops/delegate.h"

#include <float.h>
#include <limits.h>

pm_value pm_delegate(pm_builder *b, const char *name, const pm_node *node, const pm_value *inputs,
                     size_t input_count)
{
    pm_operand *operands = PM_BUILDER_NEW(b, pm_operand, input_count);
    if (!operands)
        return pm_stand_in();
    for (size_t k = 0; k < input_count; k++)
        if (inputs[k])
            operands[k] = pm_tensor_operand(inputs[k]);

    pm_operand output = {0};
    pm_node inner = {.op = pm_find_operator("", name, INT_MAX),
                     .opset = INT_MAX,
                     .attributes = node ? node->attributes : NULL,
                     .attribute_count = node ? node->attribute_count : 0,
                     .inputs = operands,
                     .input_count = input_count,
                     .outputs = &output,
                     .output_count = 1};
    if (!inner.op)
        return pm_unsupported(b, "it needs the operator %s", name);
    return pm_lower_node(b, &inner) == PUMICE_OK ? output.tensor : pm_stand_in();
}

typedef struct pm_activation_kind {
    const char *name;
    int parameter_count;
    float defaults[2];
} activation_kind;

// All but the first three are standard operators, with "alpha" and "beta" as their parameters.
static const activation_kind kinds[] = {
    {"Affine", 2, {1, 0}},
    {"ScaledTanh", 2, {1, 1}},
    {"Clip", 2, {-FLT_MAX, FLT_MAX}},
    {"Relu", 0, {0}},
    {"Tanh", 0, {0}},
    {"Sigmoid", 0, {0}},
    {"Softsign", 0, {0}},
    {"Softplus", 0, {0}},
    {"HardSwish", 0, {0}},
    {"LeakyRelu", 1, {0.01f}},
    {"ThresholdedRelu", 1, {1}},
    {"Elu", 1, {1}},
    {"HardSigmoid", 2, {0.2f, 0.5f}},
};

enum {
    AFFINE,
    SCALED_TANH,
    CLIP
};

// The kinds' names have only letters, whose cases differ in one bit.
static bool same_letters(const char *name, const char *letters)
{
    while (*letters && (*name | ' ') == (*letters | ' ')) {
        name++;
        letters++;
    }
    return !*name && !*letters;
}

pm_activation pm_find_activation(pm_builder *b, const char *name)
{
    for (size_t k = 0; k < PM_COUNT(kinds); k++)
        if (same_letters(name, kinds[k].name))
            return (pm_activation){&kinds[k], {kinds[k].defaults[0], kinds[k].defaults[1]}};
    pm_unsupported(b, "the activation \"%s\" is not supported", name);
    return (pm_activation){0};
}

int pm_activation_parameter_count(const pm_activation *activation)
{
    return activation->kind ? activation->kind->parameter_count : 0;
}

pm_value pm_activate(pm_builder *b, const pm_activation *activation, pm_value x)
{
    const activation_kind *kind = activation->kind;
    const float *p = activation->parameters;
    if (!kind)
        return x;
    if (kind == &kinds[AFFINE])
        return pm_affine(b, x, p[0], p[1]);
    if (kind == &kinds[SCALED_TANH])
        return pm_affine(b, pm_unary(b, PM_OP_TANH, pm_affine(b, x, p[1], 0)), p[0], 0);
    if (kind == &kinds[CLIP])
        return pm_clamp(b, x, p[0], p[1]);

    pm_attribute parameters[] = {
        {.name = "alpha", .kind = PM_ATTRIBUTE_FLOAT, .count = 1, .floats = &p[0]},
        {.name = "beta", .kind = PM_ATTRIBUTE_FLOAT, .count = 1, .floats = &p[1]},
    };
    pm_node holder = {.attributes = parameters, .attribute_count = (size_t)kind->parameter_count};
    return pm_delegate(b, kind->name, &holder, &x, 1);
}
