// Formulas that several operators share.
#include <math.h>

#include "ir/derivatives.h"

pm_value pm_matmul(pm_builder *b, pm_value x, pm_value y)
{
    bool x_matrix = pm_rank(x) > 1, y_matrix = pm_rank(y) > 1;
    if (pm_rank(x) == 0 || pm_rank(y) == 0 || pm_dim(x, -1) != pm_dim(y, y_matrix ? -2 : -1))
        return pm_invalid(b, "cannot multiply matrices of shapes %s and %s",
                          pm_shape_text(&x->shape).text, pm_shape_text(&y->shape).text);

    // [batch..., M, N, K], without the M or N of a vector.
    pm_value rows = y_matrix ? pm_unsqueeze(b, x, 1U << (pm_rank(x) - 1)) : x;
    pm_value columns = y_matrix ? pm_move_axis(b, y, pm_rank(y) - 2, pm_rank(y) - 1) : y;
    if (x_matrix && y_matrix)
        columns = pm_unsqueeze(b, columns, 1U << (pm_rank(y) - 2));

    int rank = pm_rank(rows) > pm_rank(columns) ? pm_rank(rows) : pm_rank(columns);
    uint32_t last = pm_axis_range(rank - 1, rank);
    return pm_squeeze(b, pm_contract(b, rows, columns, last), last);
}

// How many terms of a series a type needs, given the number for float32.
static int terms_for(pm_value x, int single)
{
    return x->type == PUMICE_FLOAT64 ? 2 * single : single;
}

pm_value pm_is_within(pm_builder *b, pm_value x, double limit)
{
    return pm_with(b, PM_OP_LESS, pm_unary(b, PM_OP_ABS, x), limit);
}

// Near zero it is 2 atanh(z) = 2 (z + z^3 / 3 + ...), with z = x / (2 + x).
pm_value pm_log1p(pm_builder *b, pm_value x)
{
    pm_value twice_z = pm_div(b, x, pm_affine(b, x, 0.5, 1));
    pm_value square = pm_affine(b, pm_mul(b, twice_z, twice_z), 0.25, 0);
    int terms = terms_for(x, 5);
    pm_value sum = pm_number(b, x->type, 1.0 / (2 * terms - 1));
    for (int k = terms - 1; k > 0; k--)
        sum = pm_affine(b, pm_mul(b, sum, square), 1, 1.0 / (2 * k - 1));
    pm_value series = pm_mul(b, twice_z, sum);
    pm_value direct = pm_unary(b, PM_OP_LOG, pm_affine(b, x, 1, 1));
    return pm_select(b, pm_is_within(b, x, 0.25), series, direct);
}

// Near zero it is x (1 + x / 2 (1 + x / 3 (...))).
pm_value pm_expm1(pm_builder *b, pm_value x)
{
    pm_value sum = pm_number(b, x->type, 1);
    for (int k = terms_for(x, 8); k > 1; k--)
        sum = pm_affine(b, pm_mul(b, x, sum), 1.0 / k, 1);
    pm_value series = pm_mul(b, x, sum);
    pm_value direct = pm_affine(b, pm_unary(b, PM_OP_EXP, x), 1, -1);
    return pm_select(b, pm_is_within(b, x, 0.5), series, direct);
}

// y, which is a function of x alone, with its own rule. The rule's parameter is `axes`.
static pm_value with_rule(pm_builder *b, pm_value y, pm_gradient_rule *rule, pm_value x,
                          uint32_t axes)
{
    pm_give_derivative(b, &(pm_derivative){rule, &axes, sizeof axes, &x, 1, 1}, &y);
    return y;
}

// dx = y * (g - sum(g * y)). The largest element cancels, so nothing need flow through it.
static void softmax_back(pm_builder *b, const pm_backward *step)
{
    pm_value y = step->outputs[0], g = step->output_gradients[0];
    pm_value total = pm_reduce(b, PM_OP_ADD, pm_mul(b, g, y), *(const uint32_t *)step->parameters);
    step->input_gradients[0] = pm_mul(b, y, pm_sub(b, g, total));
}

// dx = g - exp(y) * sum(g)
static void log_softmax_back(pm_builder *b, const pm_backward *step)
{
    pm_value g = step->output_gradients[0], shares = pm_unary(b, PM_OP_EXP, step->outputs[0]);
    pm_value total = pm_reduce(b, PM_OP_ADD, g, *(const uint32_t *)step->parameters);
    step->input_gradients[0] = pm_sub(b, g, pm_mul(b, shares, total));
}

pm_value pm_softmax(pm_builder *b, pm_value x, uint32_t axes)
{
    pm_value largest = pm_reduce(b, PM_OP_MAX, x, axes);
    pm_value powers = pm_unary(b, PM_OP_EXP, pm_sub(b, x, largest));
    pm_value y = pm_div(b, powers, pm_reduce(b, PM_OP_ADD, powers, axes));
    return with_rule(b, y, softmax_back, x, axes);
}

// The largest element's own 1 is kept out of the sum, which would round the others away.
pm_value pm_log_softmax(pm_builder *b, pm_value x, uint32_t axes)
{
    pm_value shifted = pm_sub(b, x, pm_reduce(b, PM_OP_MAX, x, axes));
    pm_value largest = pm_cast(b, pm_with(b, PM_OP_EQUAL, shifted, 0), x->type);
    pm_value others = pm_sub(b, pm_unary(b, PM_OP_EXP, shifted), largest);
    pm_value ties = pm_affine(b, pm_reduce(b, PM_OP_ADD, largest, axes), 1, -1);
    pm_value rest = pm_add(b, pm_reduce(b, PM_OP_ADD, others, axes), ties);
    return with_rule(b, pm_sub(b, shifted, pm_log1p(b, rest)), log_softmax_back, x, axes);
}

pm_value pm_rms_normalise(pm_builder *b, pm_value x, uint32_t axes, double epsilon)
{
    pm_value mean_square = pm_mean(b, pm_mul(b, x, x), axes);
    return pm_div(b, x, pm_unary(b, PM_OP_SQRT, pm_affine(b, mean_square, 1, epsilon)));
}

// Two passes, since the mean of squares less the square of the mean cancels badly.
pm_value pm_standardise(pm_builder *b, pm_value x, uint32_t axes, double epsilon)
{
    return pm_rms_normalise(b, pm_sub(b, x, pm_mean(b, x, axes)), axes, epsilon);
}

pm_value pm_gelu(pm_builder *b, pm_value x, bool tanh_form)
{
    if (!tanh_form) {
        pm_value spread = pm_unary(b, PM_OP_ERF, pm_affine(b, x, sqrt(0.5), 0));
        return pm_mul(b, x, pm_affine(b, spread, 0.5, 0.5));
    }
    // (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
    const double twice_root = 1.5957691216057308;
    pm_value slope = pm_affine(b, pm_mul(b, x, x), twice_root * 0.044715, twice_root);
    return pm_mul(b, x, pm_unary(b, PM_OP_SIGMOID, pm_mul(b, x, slope)));
}

// The formula's two corners at 0 cancel, but their rules would not.
static void softplus_back(pm_builder *b, const pm_backward *step)
{
    pm_value slope = pm_unary(b, PM_OP_SIGMOID, step->inputs[0]);
    step->input_gradients[0] = pm_mul(b, step->output_gradients[0], slope);
}

// max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
pm_value pm_softplus(pm_builder *b, pm_value x)
{
    pm_value decay = pm_unary(b, PM_OP_EXP, pm_unary(b, PM_OP_NEG, pm_unary(b, PM_OP_ABS, x)));
    pm_value rounding = pm_unary(b, PM_OP_LOG, pm_affine(b, decay, 1, 1));
    return with_rule(b, pm_add(b, pm_with(b, PM_OP_MAX, x, 0), rounding), softplus_back, x, 0);
}

pm_value pm_arg_extreme(pm_builder *b, pm_op op, pm_value x, int axis, bool last)
{
    int64_t size = pm_dim(x, axis);
    pm_value positions = pm_iota(b, size, pm_rank(x), axis);
    if (size == 0)
        pm_invalid(b, "axis %d is empty, so it has no extreme", axis);
    if (pm_failed(b))
        return pm_stand_in();

    pm_value extreme = pm_reduce(b, op, x, 1U << axis);
    pm_value hit = pm_binary(b, PM_OP_EQUAL, x, extreme);
    if (pm_type_is_float(x->type))
        hit = pm_binary(b, PM_OP_OR, hit, pm_unary(b, PM_OP_IS_NAN, x));
    pm_value miss = pm_integer(b, PUMICE_INT32, last ? 0 : size - 1);
    return pm_reduce(b, last ? PM_OP_MAX : PM_OP_MIN, pm_select(b, hit, positions, miss),
                     1U << axis);
}
