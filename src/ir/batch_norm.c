#include "ir/batch_norm.h"

#include "ir/derivatives.h"

enum {
    X,
    SCALE,
    BIAS,
    MEAN,
    SPREAD,
    INPUT_COUNT,
};

// Each pass over x subtracts for itself. Shared, the differences would be stored.
static pm_value centred(pm_builder *b, pm_value x, pm_value mean)
{
    return pm_unshare(b, pm_sub(b, x, mean));
}

// With z = (x - mean) / spread, dx = scale / spread * (g - mean(g) - z * mean(g * z)).
static void pass_back(pm_builder *b, const pm_backward *step)
{
    const pm_value *in = step->inputs;
    pm_value g = step->output_gradients[0], *out = step->input_gradients;
    uint32_t axes = *(const uint32_t *)step->parameters;
    out[BIAS] = pm_reduce(b, PM_OP_ADD, g, axes);
    pm_value moment = pm_reduce(b, PM_OP_ADD, pm_mul(b, g, centred(b, in[X], in[MEAN])), axes);
    out[SCALE] = pm_div(b, moment, in[SPREAD]);

    double share = (double)pm_count(in[MEAN]) / (double)pm_count(in[X]);
    pm_value slope = pm_div(b, pm_affine(b, out[SCALE], share, 0), in[SPREAD]);
    pm_value trend = pm_mul(b, centred(b, in[X], in[MEAN]), slope);
    pm_value level = pm_affine(b, out[BIAS], share, 0);
    pm_value rest = pm_sub(b, g, pm_add(b, trend, level));
    out[X] = pm_mul(b, rest, pm_div(b, in[SCALE], in[SPREAD]));
}

pm_batch_norm pm_normalise_batch(pm_builder *b, pm_value x, pm_value scale, pm_value bias,
                                 uint32_t axes, double epsilon)
{
    pm_batch_norm norm = {.mean = pm_mean(b, x, axes)};
    pm_value differences = pm_sub(b, x, norm.mean);
    norm.variance = pm_mean(b, pm_mul(b, differences, differences), axes);
    pm_value spread = pm_unary(b, PM_OP_SQRT, pm_affine(b, norm.variance, 1, epsilon));
    pm_value gain = pm_div(b, scale, spread);
    norm.y = pm_add(b, pm_mul(b, centred(b, x, norm.mean), gain), bias);

    pm_value inputs[] = {x, scale, bias, norm.mean, spread};
    pm_give_derivative(b, &(pm_derivative){pass_back, &axes, sizeof axes, inputs, INPUT_COUNT, 1},
                       &norm.y);
    return norm;
}
