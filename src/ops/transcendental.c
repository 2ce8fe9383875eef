// Functions that are made from exp, log, sin, cos and atan, in forms that do not cancel near zero.
#include "ops/formulas.h"

static const double log_of_two = 0.6931471805599453;

// |x|, with a slope of 1 at 0, which an odd function needs for its gradient there.
static pm_value size_of(pm_builder *b, pm_value x)
{
    return pm_with_sign_of(b, x, x);
}

// sqrt(scale * x + shift)
static pm_value root_of(pm_builder *b, pm_value x, double scale, double shift)
{
    return pm_unary(b, PM_OP_SQRT, pm_affine(b, x, scale, shift));
}

// e^|x| / 2, which overflows only when that does, in whatever order a driver multiplies.
static pm_value half_power(pm_builder *b, pm_value x)
{
    return pm_unary(b, PM_OP_EXP, pm_affine(b, pm_unary(b, PM_OP_ABS, x), 1, -log_of_two));
}

static pm_value lower_log1p(pm_builder *b, const pm_node *node)
{
    return pm_log1p(b, pm_input(node, 0));
}

static pm_value lower_expm1(pm_builder *b, const pm_node *node)
{
    return pm_expm1(b, pm_input(node, 0));
}

static pm_value lower_tan(pm_builder *b, const pm_node *node)
{
    pm_value sine = pm_unary(b, PM_OP_SIN, pm_input(node, 0));
    return pm_div(b, sine, pm_unary(b, PM_OP_COS, pm_input(node, 0)));
}

// Exporters spell atan2(y, x) around atan(y / x), and its value at the origin is 0. A spectrum's
// phase gets there wherever a bin cancels exactly, and one NaN would spoil all that follows.
static pm_value lower_atan(pm_builder *b, const pm_node *node)
{
    pm_value slope = pm_input(node, 0);
    if (slope->kind == PM_MAP && slope->op == PM_OP_DIV && pm_type_is_float(slope->type)) {
        pm_value y = slope->sources[0], x = slope->sources[1];
        pm_value level = pm_with(b, PM_OP_EQUAL, y, 0);
        pm_value at_origin = pm_binary(b, PM_OP_AND, level, pm_with(b, PM_OP_EQUAL, x, 0));
        slope = pm_div(b, y, pm_select(b, at_origin, pm_number(b, x->type, 1), x));
    }
    return pm_unary(b, PM_OP_ATAN, slope);
}

// 2 atan(x / (1 + sqrt(1 - x^2)))
static pm_value lower_asin(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), below = root_of(b, x, -1, 1);
    pm_value cosine = pm_mul(b, below, root_of(b, x, 1, 1));
    pm_value tangent = pm_div(b, x, pm_affine(b, cosine, 1, 1));
    return pm_affine(b, pm_unary(b, PM_OP_ATAN, tangent), 2, 0);
}

// 2 atan(sqrt((1 - x) / (1 + x)))
static pm_value lower_acos(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), below = root_of(b, x, -1, 1);
    pm_value tangent = pm_div(b, below, root_of(b, x, 1, 1));
    return pm_affine(b, pm_unary(b, PM_OP_ATAN, tangent), 2, 0);
}

static pm_value lower_sinh(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), half = half_power(b, x);
    pm_value large = pm_with_sign_of(b, x, pm_sub(b, half, pm_with_left(b, PM_OP_DIV, 0.25, half)));
    pm_value m = pm_expm1(b, x);
    pm_value small = pm_affine(b, pm_add(b, m, pm_div(b, m, pm_affine(b, m, 1, 1))), 0.5, 0);
    return pm_select(b, pm_is_within(b, x, 0.5), small, large);
}

static pm_value lower_cosh(pm_builder *b, const pm_node *node)
{
    pm_value half = half_power(b, pm_input(node, 0));
    return pm_add(b, half, pm_with_left(b, PM_OP_DIV, 0.25, half));
}

// log(1 + |x| + x^2 / (1 + sqrt(1 + x^2))), or log(2 |x|) before the square can overflow.
static pm_value lower_asinh(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), size = size_of(b, x), square = pm_mul(b, x, x);
    pm_value excess = pm_div(b, square, pm_affine(b, root_of(b, square, 1, 1), 1, 1));
    pm_value small = pm_log1p(b, pm_add(b, size, excess));
    pm_value large = pm_affine(b, pm_unary(b, PM_OP_LOG, size), 1, log_of_two);
    return pm_with_sign_of(b, x, pm_select(b, pm_is_within(b, x, 0x1p28), small, large));
}

// 2 log(sqrt((x + 1) / 2) + sqrt((x - 1) / 2))
static pm_value lower_acosh(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), above = root_of(b, x, 0.5, 0.5);
    pm_value sum = pm_add(b, above, root_of(b, x, 0.5, -0.5));
    return pm_affine(b, pm_unary(b, PM_OP_LOG, sum), 2, 0);
}

// log(1 + 2 |x| / (1 - |x|)) / 2
static pm_value lower_atanh(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), size = size_of(b, x);
    pm_value ratio = pm_div(b, size, pm_affine(b, size, -0.5, 0.5));
    return pm_with_sign_of(b, x, pm_affine(b, pm_log1p(b, ratio), 0.5, 0));
}

static const pm_operator operators[] = {
    {"Acos", 7, {1, 1}, lower_acos},    {"Acosh", 9, {1, 1}, lower_acosh},
    {"Asin", 7, {1, 1}, lower_asin},    {"Asinh", 9, {1, 1}, lower_asinh},
    {"Atan", 7, {1, 1}, lower_atan},    {"Atanh", 9, {1, 1}, lower_atanh},
    {"Cosh", 9, {1, 1}, lower_cosh},    {"Expm1", 29, {1, 1}, lower_expm1},
    {"Log1p", 29, {1, 1}, lower_log1p}, {"Sinh", 9, {1, 1}, lower_sinh},
    {"Tan", 7, {1, 1}, lower_tan},
};

PM_DEFINE_FAMILY(transcendental, "", operators);
