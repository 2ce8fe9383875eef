#include "ops/named_activations.h"

#include <float.h>

#include "ops/delegate.h"

typedef struct pm_activation_kind {
    const char *name;
    int parameter_count;
    float defaults[2];
} activation_kind;

// All but the first are standard operators, with "alpha" and "beta" as their parameters.
static const activation_kind kinds[] = {
    {"Clip", 2, {-FLT_MAX, FLT_MAX}},
    {"Affine", 2, {1, 0}},
    {"ScaledTanh", 2, {1, 1}},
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
    if (kind == &kinds[0])
        return pm_clamp(b, x, p[0], p[1]);

    pm_attribute parameters[] = {
        {.name = "alpha", .kind = PM_ATTRIBUTE_FLOAT, .count = 1, .floats = &p[0]},
        {.name = "beta", .kind = PM_ATTRIBUTE_FLOAT, .count = 1, .floats = &p[1]},
    };
    pm_node holder = {.attributes = parameters, .attribute_count = (size_t)kind->parameter_count};
    return pm_delegate(b, kind->name, &holder, &x, 1);
}
