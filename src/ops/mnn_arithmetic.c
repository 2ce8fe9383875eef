// MNN's element-wise operators, products and normalisation.
#include <inttypes.h>
#include <math.h>

#include "ops/mnn.h"

#define PI 3.14159265358979323846

// BinaryOp's codes.
enum {
    ADD = 0,
    SUB = 1,
    MUL = 2,
    OLD_DIV = 3,
    OLD_MAX = 4,
    OLD_MIN = 5,
    POW = 6,
    DIV = 7,
    MIN = 8,
    MAX = 9,
    GREATER = 10,
    GREATER_EQUAL = 11,
    LESS = 12,
    FLOOR_DIV = 13,
    SQUARED_DIFFERENCE = 14,
    EQUAL = 15,
    LESS_EQUAL = 16,
    FLOOR_MOD = 17,
    MOD = 19,
    ATAN2 = 20,
    OR = 21,
    NOT_EQUAL = 22,
    BIT_AND = 23,
    BIT_OR = 24,
    BIT_XOR = 25,
    XOR = 26,
    SHIFT_LEFT = 27,
    SHIFT_RIGHT = 28,
    TIMES_SILU = 29,
};

// The codes that are one of ONNX's operators.
static const char *const standard_operators[] = {
    [ADD] = "Add",          [SUB] = "Sub",
    [MUL] = "Mul",          [OLD_DIV] = "Div",
    [OLD_MAX] = "Max",      [OLD_MIN] = "Min",
    [POW] = "Pow",          [DIV] = "Div",
    [MIN] = "Min",          [MAX] = "Max",
    [GREATER] = "Greater",  [GREATER_EQUAL] = "GreaterOrEqual",
    [LESS] = "Less",        [LESS_EQUAL] = "LessOrEqual",
    [EQUAL] = "Equal",      [BIT_AND] = "BitwiseAnd",
    [BIT_OR] = "BitwiseOr", [BIT_XOR] = "BitwiseXor",
};

pumice_type pm_mnn_common_type(pumice_type first, pumice_type second)
{
    if (first == second || pm_type_is_float(first))
        return first;
    return pm_type_is_float(second) ? second : PUMICE_INT32;
}

static void unify(pm_builder *b, pm_value *x, pm_value *y)
{
    pumice_type type = pm_mnn_common_type((*x)->type, (*y)->type);
    *x = pm_cast(b, *x, type);
    *y = pm_cast(b, *y, type);
}

pm_op pm_mnn_combiner(pm_builder *b, const pm_node *node)
{
    int64_t code = pm_attr_int(b, node, "code", -1);
    if (code == ADD || code == MUL)
        return code == ADD ? PM_OP_ADD : PM_OP_MUL;
    if (code == MIN || code == MAX)
        return code == MIN ? PM_OP_MIN : PM_OP_MAX;
    if (code >= 0)
        pm_unsupported(b, "writing with BinaryOp %" PRId64 " is not supported", code);
    return PM_OP_REPLACE;
}

static pm_value angle_of(pm_builder *b, pm_value y, pm_value x)
{
    pm_value slope = pm_select(b, pm_with(b, PM_OP_EQUAL, y, 0), y, pm_div(b, y, x));
    pm_value angle = pm_unary(b, PM_OP_ATAN, slope);
    pm_value forward = pm_affine(b, angle, 1, PI), backward = pm_affine(b, angle, 1, -PI);
    pm_value turned = pm_select(b, pm_is_negative(b, y), backward, forward);
    return pm_select(b, pm_is_negative(b, x), turned, angle);
}

static pm_value combine(pm_builder *b, int64_t code, pm_value x, pm_value y)
{
    if ((uint64_t)code < PM_COUNT(standard_operators) && standard_operators[code])
        return PM_DELEGATE(b, standard_operators[code], NULL, x, y);
    bool floats = pm_type_is_float(x->type);
    switch (code) {
    case FLOOR_DIV:
        if (floats)
            return pm_unary(b, PM_OP_FLOOR, pm_div(b, x, y));
        return pm_div(b, pm_sub(b, x, PM_DELEGATE(b, "Mod", NULL, x, y)), y);
    case SQUARED_DIFFERENCE:
        x = pm_sub(b, x, y);
        return pm_mul(b, x, x);
    case MOD:
    case FLOOR_MOD: // the two swap meanings for integers, and MNN's converter relies on it
        if (floats == (code == MOD))
            return pm_binary(b, PM_OP_REM, x, y);
        return PM_DELEGATE(b, "Mod", NULL, x, y);
    case ATAN2:
        return angle_of(b, x, y);
    case NOT_EQUAL:
        return pm_unary(b, PM_OP_NOT, pm_binary(b, PM_OP_EQUAL, x, y));
    case OR:
    case XOR:
        x = pm_cast(b, x, PUMICE_BOOL);
        return pm_binary(b, code == OR ? PM_OP_OR : PM_OP_XOR, x, pm_cast(b, y, PUMICE_BOOL));
    case SHIFT_LEFT:
        return pm_binary(b, PM_OP_SHIFT_LEFT, x, y);
    case SHIFT_RIGHT:
        return PM_DELEGATE(b, "BitShift", PM_ATTRIBUTES(PM_STRING_ATTRIBUTE("direction", "RIGHT")),
                           x, y);
    case TIMES_SILU:
        return pm_mul(b, x, pm_delegate(b, "Swish", NULL, &y, 1));
    default:
        return pm_unsupported(b, "BinaryOp %" PRId64 " is not supported", code);
    }
}

static pm_value lower_binary(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), y = pm_input(node, 1);
    unify(b, &x, &y);
    pm_value result = combine(b, pm_attr_int(b, node, "code", 0), x, y);
    return result->type == PUMICE_BOOL ? pm_cast(b, result, PUMICE_INT32) : result;
}

static pm_value lower_select(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 1), y = pm_input(node, 2);
    unify(b, &x, &y);
    return pm_select(b, pm_cast(b, pm_input(node, 0), PUMICE_BOOL), x, y);
}

static pm_value lower_square(pm_builder *b, const pm_node *node)
{
    return pm_mul(b, pm_input(node, 0), pm_input(node, 0));
}

static pm_value lower_rsqrt(pm_builder *b, const pm_node *node)
{
    return pm_with_left(b, PM_OP_DIV, 1, pm_unary(b, PM_OP_SQRT, pm_input(node, 0)));
}

static pm_value lower_round(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return pm_type_is_float(x->type) ? pm_round_half_away(b, x) : x;
}

// The converter moves the zero point of unsigned bytes down by 128, and leaves them as they are.
static pm_value lower_levels(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return pm_affine(b, pm_cast(b, x, PUMICE_FLOAT32), 1, x->type == PUMICE_UINT8 ? INT8_MIN : 0);
}

static pm_value lower_erfc(pm_builder *b, const pm_node *node)
{
    return pm_affine(b, pm_unary(b, PM_OP_ERF, pm_input(node, 0)), -1, 1);
}

// Winitzki's closed form is good to 2e-3, and each of Newton's steps squares the error. Near 1 the
// error of erf itself would swamp a step, and the closed form stands.
static pm_value lower_erfinv(pm_builder *b, const pm_node *node)
{
    const double a = 0.147;
    pm_value x = pm_input(node, 0), size = pm_unary(b, PM_OP_ABS, x);
    pm_value below = pm_affine(b, size, -1, 1);
    pm_value log = pm_unary(b, PM_OP_LOG, pm_mul(b, below, pm_affine(b, size, 1, 1)));
    pm_value half = pm_affine(b, log, 0.5, 2 / (PI * a)), square = pm_mul(b, half, half);
    pm_value root = pm_unary(b, PM_OP_SQRT, pm_add(b, square, pm_affine(b, log, -1 / a, 0)));
    pm_value guess = pm_unary(b, PM_OP_SQRT, pm_with(b, PM_OP_MAX, pm_sub(b, root, half), 0));
    pm_value y = guess;
    for (int step = 0; step < 2; step++) {
        pm_value error = pm_sub(b, pm_unary(b, PM_OP_ERF, y), size);
        error = pm_mul(b, error, pm_unary(b, PM_OP_EXP, pm_mul(b, y, y)));
        y = pm_sub(b, y, pm_affine(b, error, sqrt(PI) / 2, 0));
    }
    y = pm_select(b, pm_with(b, PM_OP_LESS, below, 1e-5), guess, y);
    pm_value endless = pm_number(b, x->type, INFINITY);
    y = pm_select(b, pm_with(b, PM_OP_EQUAL, below, 0), endless, y);
    return pm_with_sign_of(b, x, y);
}

static pm_value lower_matmul(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_transposed_if(b, node, "transpose_a", pm_input(node, 0));
    pm_value y = pm_transposed_if(b, node, "transpose_b", pm_input(node, 1));
    unify(b, &x, &y);
    pm_value product = pm_matmul(b, x, y), bias = pm_input(node, 2);
    return bias ? pm_add(b, product, pm_flatten(b, bias)) : product;
}

// With groups, each item of the batch is cut into that many runs.
static pm_value lower_layer_norm(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), gamma = pm_input(node, 1), beta = pm_input(node, 2);
    int64_t groups = pm_attr_size(b, node, "group");
    if (groups <= 1 && pm_attr_int(b, node, "packed", 0) && pm_span(&x->shape, 2, pm_rank(x)) > 1)
        return pm_unsupported(b,
                              "a packed input of shape %s is not supported, only [rows, C, 1, 1]",
                              pm_shape_text(&x->shape).text);
    int first = 2;
    if (groups > 1)
        x = pm_reshape(b, x,
                       PM_SHAPE(pm_dim(x, 0), groups, pm_span(&x->shape, 1, pm_rank(x)) / groups));
    else
        first = pm_attr_axis(b, node, -1, pm_rank(x));
    uint32_t axes = pm_axis_range(first, pm_rank(x));
    float epsilon = pm_attr_float(b, node, "epsilon", 0);
    pm_value y = pm_attr_int(b, node, "rms", 0) ? pm_rms_normalise(b, x, axes, epsilon)
                                                : pm_standardise(b, x, axes, epsilon);
    if (gamma && beta) {
        pm_shape run = x->shape;
        for (int axis = 0; axis < first; axis++)
            run.dims[axis] = 1;
        y = pm_mul(b, y, pm_reshape(b, gamma, &run));
        y = pm_add(b, y, pm_reshape(b, beta, &run));
    }
    return pm_reshape(b, y, &pm_input(node, 0)->shape);
}

static pm_value lower_top_k(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), given = pm_input(node, 2);
    int axis = pm_axis(b, given ? pm_read_integer(b, given) : -1, pm_rank(x));
    int64_t kept = pm_read_integer(b, pm_input(node, 1));
    pm_value places = pm_sort(b, x, axis, pm_attr_int(b, node, "largest", 1), kept);
    pm_set_output(node, 1, places);
    return pm_take_along(b, x, places, axis);
}

// Unlike in ONNX, a negative index is out of range.
static pm_value lower_one_hot(pm_builder *b, const pm_node *node)
{
    pm_value hot = pm_cast(b, pm_input(node, 0), PUMICE_INT32);
    int64_t depth = pm_read_integer(b, pm_input(node, 1));
    int rank = pm_rank(hot) + 1, axis = pm_attr_axis(b, node, -1, rank);
    pm_value on = pm_reshape(b, pm_input(node, 2), PM_SCALAR_SHAPE);
    pm_value off = pm_cast(b, pm_reshape(b, pm_input(node, 3), PM_SCALAR_SHAPE), on->type);
    hot = pm_unsqueeze(b, hot, 1U << axis);
    return pm_select(b, pm_binary(b, PM_OP_EQUAL, hot, pm_iota(b, depth, rank, axis)), on, off);
}

static const pm_operator operators[] = {
    {"BinaryOp", 1, {2, 2}, lower_binary}, {"Erfc", 1, {1, 1}, lower_erfc},
    {"Erfinv", 1, {1, 1}, lower_erfinv},   {"LayerNorm", 1, {1, 3}, lower_layer_norm},
    {"Levels", 1, {1, 1}, lower_levels},   {"MatMul", 1, {2, 3}, lower_matmul},
    {"OneHot", 1, {4, 4}, lower_one_hot},  {"Round", 1, {1, 1}, lower_round},
    {"Rsqrt", 1, {1, 1}, lower_rsqrt},     {"Select", 1, {3, 3}, lower_select},
    {"Square", 1, {1, 1}, lower_square},   {"TopKV2", 1, {2, 3}, lower_top_k},
};

PM_DEFINE_FAMILY(mnn_arithmetic, "mnn", operators);
