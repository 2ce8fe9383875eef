// Matrix products and convolutions of quantised operands, summed exactly in int32.
#include "ops/formulas.h"
#include "ops/quantise.h"
#include "ops/sliding.h"

pm_value pm_centre_codes(pm_builder *b, pm_value codes, pm_value zero, int axis)
{
    if (pm_type_is_float(codes->type))
        return pm_invalid(b, "quantised values must be integers, not %s",
                          pumice_type_name(codes->type));
    pm_value wide = pm_cast(b, codes, PUMICE_INT32);
    if (!zero)
        return wide;
    return pm_sub(b, wide, pm_cast(b, pm_along_axis(b, zero, codes, axis), PUMICE_INT32));
}

// The sums as real numbers. Each scale goes with an axis of theirs.
static pm_value scale_sums(pm_builder *b, pm_value sums, pm_value x_scale, int x_axis,
                           pm_value y_scale, int y_axis)
{
    pm_value first = pm_cast(b, pm_along_axis(b, x_scale, sums, x_axis), PUMICE_FLOAT32);
    pm_value second = pm_cast(b, pm_along_axis(b, y_scale, sums, y_axis), PUMICE_FLOAT32);
    return pm_mul(b, pm_cast(b, sums, PUMICE_FLOAT32), pm_mul(b, first, second));
}

pm_value pm_quantised_matmul(pm_builder *b, pm_value x, const pm_quantisation *x_q, pm_value y,
                             const pm_quantisation *y_q, pm_value bias)
{
    pm_value rows = pm_centre_codes(b, x, x_q->zero, -2);
    pm_value sums = pm_matmul(b, rows, pm_centre_codes(b, y, y_q->zero, -1));
    sums = pm_plus(b, sums, bias);
    return x_q->scale ? scale_sums(b, sums, x_q->scale, -2, y_q->scale, -1) : sums;
}

// Quantises by the node's scale and zero point at `first`. Without that scale, gives `real`.
static pm_value requantise(pm_builder *b, const pm_node *node, size_t first, pm_value real)
{
    pm_quantisation q = pm_quantisation_inputs(node, first, -1);
    if (!q.scale)
        return real;
    return pm_quantise(b, real, &q, (q.zero ? q.zero : pm_input(node, 0))->type);
}

static pm_value lower_matmul_integer(pm_builder *b, const pm_node *node)
{
    pm_quantisation x_q = {.zero = pm_input(node, 2)}, y_q = {.zero = pm_input(node, 3)};
    return pm_quantised_matmul(b, pm_input(node, 0), &x_q, pm_input(node, 1), &y_q, NULL);
}

static pm_value lower_qlinear_matmul(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), y = pm_input(node, 3);
    pm_quantisation x_q = pm_quantisation_inputs(node, 1, -2);
    pm_quantisation y_q = pm_quantisation_inputs(node, 4, -1);
    if (!pm_type_is_float(x->type))
        return requantise(b, node, 6, pm_quantised_matmul(b, x, &x_q, y, &y_q, NULL));
    return pm_unsupported(b, "operands of type %s are not supported", pumice_type_name(x->type));
}

static pm_value lower_matmul_integer_to_float(pm_builder *b, const pm_node *node)
{
    pm_quantisation x_q = {.scale = pm_input(node, 2), .zero = pm_input(node, 4)};
    pm_quantisation y_q = {.scale = pm_input(node, 3), .zero = pm_input(node, 5)};
    pm_value real = pm_quantised_matmul(b, pm_input(node, 0), &x_q, pm_input(node, 1), &y_q, NULL);
    return pm_plus(b, pm_cast(b, real, x_q.scale->type), pm_input(node, 6));
}

static pm_value lower_dynamic_quantize_matmul(pm_builder *b, const pm_node *node)
{
    pm_quantisation x_q, y_q = pm_quantisation_inputs(node, 2, -1);
    pm_value x = pm_quantise_dynamically(b, pm_input(node, 0), &x_q);
    pm_value real = pm_quantised_matmul(b, x, &x_q, pm_input(node, 1), &y_q, NULL);
    return pm_plus(b, real, pm_input(node, 4));
}

static pm_value gemm_operand(pm_builder *b, const pm_node *node, size_t index, const char *flag)
{
    pm_value matrix = pm_input(node, index);
    pm_expect_rank(b, matrix, "each matrix", 2, 2);
    return pm_transposed_if(b, node, flag, matrix);
}

static pm_value lower_qgemm(pm_builder *b, const pm_node *node)
{
    pm_value x = gemm_operand(b, node, 0, "transA");
    pm_value y = gemm_operand(b, node, 3, "transB");
    pm_quantisation x_q = pm_quantisation_inputs(node, 1, -2);
    pm_quantisation y_q = pm_quantisation_inputs(node, 4, -1);
    pm_value real = pm_quantised_matmul(b, x, &x_q, y, &y_q, pm_input(node, 6));
    return requantise(b, node, 7, pm_affine(b, real, pm_attr_float(b, node, "alpha", 1), 0));
}

// The zero points come off first, so that padding stands for a real 0.
static pm_value convolve_codes(pm_builder *b, const pm_node *node, pm_value x, pm_value x_zero,
                               pm_value weights, pm_value weights_zero)
{
    pm_window window = pm_attr_window(b, node, x, weights, NULL);
    pm_value data = pm_centre_codes(b, x, x_zero, 1);
    pm_value taps = pm_centre_codes(b, weights, weights_zero, 0);
    return pm_convolve(b, data, taps, pm_attr_int(b, node, "group", 1), &window);
}

static pm_value lower_conv_integer(pm_builder *b, const pm_node *node)
{
    return convolve_codes(b, node, pm_input(node, 0), pm_input(node, 2), pm_input(node, 1),
                          pm_input(node, 3));
}

static pm_value lower_qlinear_conv(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), bias = pm_input(node, 8);
    int last = pm_rank(x) - 1;
    bool channels_last = pm_attr_int(b, node, "channels_last", 0);
    if (channels_last)
        x = pm_move_axis(b, x, last, 1);

    pm_value sums =
        convolve_codes(b, node, x, pm_input(node, 2), pm_input(node, 3), pm_input(node, 5));
    sums = pm_plus_channel_bias(b, sums, bias);
    pm_value real = scale_sums(b, sums, pm_input(node, 1), 1, pm_input(node, 4), 1);
    return requantise(b, node, 6, channels_last ? pm_move_axis(b, real, 1, last) : real);
}

static const pm_operator operators[] = {
    {"MatMulInteger", .since = 10, .inputs = {2, 4}, .lower = lower_matmul_integer},
    {"QLinearMatMul", .since = 10, .inputs = {8, 8}, .lower = lower_qlinear_matmul},
    {"ConvInteger", .since = 10, .inputs = {2, 4}, .lower = lower_conv_integer},
    {"QLinearConv", .since = 10, .inputs = {8, 9}, .lower = lower_qlinear_conv},
};

PM_DEFINE_FAMILY(integer_products, "", operators);

static const pm_operator microsoft_operators[] = {
    {"MatMulIntegerToFloat", .since = 1, .inputs = {4, 7}, .lower = lower_matmul_integer_to_float},
    {"DynamicQuantizeMatMul", .since = 1, .inputs = {3, 5}, .lower = lower_dynamic_quantize_matmul},
    {"QGemm", .since = 1, .inputs = {6, 9}, .lower = lower_qgemm},
    {"QLinearConv", .since = 1, .inputs = {8, 9}, .lower = lower_qlinear_conv},
};

PM_DEFINE_FAMILY(microsoft_integer_products, "com.microsoft", microsoft_operators);
