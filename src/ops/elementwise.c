// Arithmetic, comparisons and logic.
#include <math.h>

#include "ir/derivatives.h"
#include "ops/casts.h"
#include "ops/formulas.h"

enum {
    EXPONENT_BITS = 6, // any larger power of an integer overflows, unless that is -1, 0 or 1
};

static pm_value lower_unary(pm_builder *b, const pm_node *node)
{
    return pm_unary(b, (pm_op)node->op->variant, pm_input(node, 0));
}

// Folds all the inputs from the left.
static pm_value lower_binary(pm_builder *b, const pm_node *node)
{
    pm_value result = pm_input(node, 0);
    for (size_t k = 1; k < node->input_count; k++)
        result = pm_binary(b, (pm_op)node->op->variant, result, pm_input(node, k));
    return result;
}

static pm_value lower_swapped(pm_builder *b, const pm_node *node)
{
    return pm_binary(b, (pm_op)node->op->variant, pm_input(node, 1), pm_input(node, 0));
}

static pm_value lower_mean(pm_builder *b, const pm_node *node)
{
    return pm_with(b, PM_OP_DIV, lower_binary(b, node), (double)node->input_count);
}

static pm_value lower_reciprocal(pm_builder *b, const pm_node *node)
{
    return pm_with_left(b, PM_OP_DIV, 1, pm_input(node, 0));
}

static pm_value lower_sign(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_value positive = pm_with_left(b, PM_OP_LESS, 0, x);
    pm_value sign = pm_select(b, positive, pm_number(b, x->type, 1), pm_stop_gradient(b, x));
    pm_value negative = pm_is_negative(b, x);
    return pm_select(b, negative, pm_number(b, x->type, -1), sign);
}

static pm_value lower_is_inf(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    bool positive = pm_attr_int(b, node, "detect_positive", 1);
    bool negative = pm_attr_int(b, node, "detect_negative", 1);
    pm_expect_float(b, x, "the input");
    if (!positive && !negative)
        return pm_full(b, PUMICE_BOOL, &x->shape, 0);
    if (positive && negative)
        x = pm_unary(b, PM_OP_ABS, x);
    return pm_with(b, PM_OP_EQUAL, x, positive ? INFINITY : -INFINITY);
}

static pm_value lower_mod(pm_builder *b, const pm_node *node)
{
    pm_value divisor = pm_input(node, 1);
    pm_value remainder = pm_binary(b, PM_OP_REM, pm_input(node, 0), divisor);
    if (pm_attr_int(b, node, "fmod", 0) || !pm_type_is_signed(divisor->type))
        return remainder;

    // Give the result the divisor's sign, even when it is zero.
    pm_value below = pm_is_negative(b, divisor);
    pm_value differs = pm_binary(b, PM_OP_XOR, pm_is_negative(b, remainder), below);
    pm_value moved = pm_select(b, differs, pm_add(b, remainder, divisor), remainder);
    pm_value zero = pm_number(b, divisor->type, 0);
    if (pm_type_is_float(divisor->type))
        zero = pm_select(b, below, pm_number(b, divisor->type, -0.0), zero);
    return pm_select(b, pm_with(b, PM_OP_EQUAL, remainder, 0), zero, moved);
}

// By squaring, since a float's pow may fall just short of a whole number.
static pm_value integer_power(pm_builder *b, pm_value base, pm_value exponent)
{
    pm_value size = pm_unary(b, PM_OP_ABS, exponent);
    pm_value parity = pm_with(b, PM_OP_AND, size, 1);
    size = pm_binary(b, PM_OP_MIN, size, pm_with(b, PM_OP_ADD, parity, (1 << EXPONENT_BITS) - 2));

    pm_value one = pm_number(b, base->type, 1), power = one;
    for (int bit = 0; bit < EXPONENT_BITS; bit++) {
        pm_value set = pm_cast(b, pm_with(b, PM_OP_AND, size, 1 << bit), PUMICE_BOOL);
        power = pm_select(b, set, pm_mul(b, power, base), power);
        base = pm_mul(b, base, base);
    }
    pm_value inverse = pm_div(b, one, power);
    return pm_select(b, pm_is_negative(b, exponent), inverse, power);
}

static pm_value lower_pow(pm_builder *b, const pm_node *node)
{
    pm_value base = pm_input(node, 0), exponent = pm_input(node, 1);
    if (pm_type_is_float(base->type) && exponent->type != base->type) {
        pumice_type wide = pm_computed_type(base->type);
        pm_value widened = pm_cast(b, base, wide);
        return pm_cast(b, pm_binary(b, PM_OP_POW, widened, pm_cast(b, exponent, wide)), base->type);
    }
    if (pm_type_is_float(base->type))
        return pm_binary(b, PM_OP_POW, base, exponent);
    pm_value exact = integer_power(b, base, pm_cast(b, exponent, PUMICE_INT32));
    if (!pm_type_is_float(exponent->type))
        return exact;

    exponent = pm_cast(b, exponent, pm_computed_type(exponent->type));
    pm_value power = pm_binary(b, PM_OP_POW, pm_cast(b, base, exponent->type), exponent);
    pm_value whole = pm_binary(b, PM_OP_EQUAL, exponent, pm_unary(b, PM_OP_FLOOR, exponent));
    return pm_select(b, whole, exact, pm_cast(b, power, base->type));
}

static pumice_type unsigned_type(pumice_type type)
{
    switch (pumice_type_bits(type)) {
    case 8:
        return PUMICE_UINT8;
    case 16:
        return PUMICE_UINT16;
    case 32:
        return PUMICE_UINT32;
    default:
        return PUMICE_UINT64;
    }
}

static pm_value lower_bit_shift(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), count = pm_input(node, 1);
    pm_attr_required(b, node, "direction", PM_ATTRIBUTE_STRING);
    if (pm_attr_choice(b, node, "direction", "LEFT|RIGHT") == 0)
        return pm_binary(b, PM_OP_SHIFT_LEFT, x, count);
    if (!pm_type_is_signed(x->type))
        return pm_binary(b, PM_OP_SHIFT_RIGHT, x, count);

    // A negative number is inverted around a logical shift, which brings in ones.
    pm_value sign = pm_unary(b, PM_OP_NEG, pm_cast(b, pm_is_negative(b, x), x->type));
    pm_value bits = pm_cast(b, pm_binary(b, PM_OP_XOR, x, sign), unsigned_type(x->type));
    bits = pm_binary(b, PM_OP_SHIFT_RIGHT, bits, pm_cast(b, count, bits->type));
    return pm_binary(b, PM_OP_XOR, pm_cast(b, bits, x->type), sign);
}

static pm_value lower_where(pm_builder *b, const pm_node *node)
{
    return pm_select(b, pm_input(node, 0), pm_input(node, 1), pm_input(node, 2));
}

// A bound that is left out is the end of the type's finite range.
static pm_value apply_bound(pm_builder *b, const pm_node *node, pm_op op, pm_value x,
                            const char *name, size_t input)
{
    pm_value bound = pm_input(node, input);
    if (bound)
        return pm_binary(b, op, x, pm_reshape(b, bound, PM_SCALAR_SHAPE));
    if (pm_has_attr(node, name))
        return pm_with(b, op, x, pm_attr_float(b, node, name, 0));
    double largest = pm_largest_finite(x->type);
    return isinf(largest) ? x : pm_with(b, op, x, op == PM_OP_MIN ? largest : -largest);
}

static pm_value lower_clip(pm_builder *b, const pm_node *node)
{
    pm_value raised = apply_bound(b, node, PM_OP_MAX, pm_input(node, 0), "min", 1);
    return apply_bound(b, node, PM_OP_MIN, raised, "max", 2);
}

static const pm_operator operators[] = {
    {"Abs", 1, {1, 1}, lower_unary, PM_OP_ABS},
    {"Add", 7, {2, 2}, lower_binary, PM_OP_ADD},
    {"And", 7, {2, 2}, lower_binary, PM_OP_AND},
    {"BitShift", 11, {2, 2}, lower_bit_shift},
    {"BitwiseAnd", 18, {2, 2}, lower_binary, PM_OP_AND},
    {"BitwiseNot", 18, {1, 1}, lower_unary, PM_OP_NOT},
    {"BitwiseOr", 18, {2, 2}, lower_binary, PM_OP_OR},
    {"BitwiseXor", 18, {2, 2}, lower_binary, PM_OP_XOR},
    {"Ceil", 1, {1, 1}, lower_unary, PM_OP_CEIL},
    {"Clip", 1, {1, 3}, lower_clip},
    {"Cos", 7, {1, 1}, lower_unary, PM_OP_COS},
    {"Div", 7, {2, 2}, lower_binary, PM_OP_DIV},
    {"Equal", 7, {2, 2}, lower_binary, PM_OP_EQUAL},
    {"Erf", 9, {1, 1}, lower_unary, PM_OP_ERF},
    {"Exp", 1, {1, 1}, lower_unary, PM_OP_EXP},
    {"Floor", 1, {1, 1}, lower_unary, PM_OP_FLOOR},
    {"Greater", 7, {2, 2}, lower_swapped, PM_OP_LESS},
    {"GreaterOrEqual", 12, {2, 2}, lower_swapped, PM_OP_LESS_EQUAL},
    {"IsInf", 10, {1, 1}, lower_is_inf},
    {"IsNaN", 9, {1, 1}, lower_unary, PM_OP_IS_NAN},
    {"Less", 7, {2, 2}, lower_binary, PM_OP_LESS},
    {"LessOrEqual", 12, {2, 2}, lower_binary, PM_OP_LESS_EQUAL},
    {"Log", 1, {1, 1}, lower_unary, PM_OP_LOG},
    {"Max", 1, {1, PM_VARIADIC}, lower_binary, PM_OP_MAX},
    {"Mean", 1, {1, PM_VARIADIC}, lower_mean, PM_OP_ADD},
    {"Min", 1, {1, PM_VARIADIC}, lower_binary, PM_OP_MIN},
    {"Mod", 10, {2, 2}, lower_mod},
    {"Mul", 7, {2, 2}, lower_binary, PM_OP_MUL},
    {"Neg", 1, {1, 1}, lower_unary, PM_OP_NEG},
    {"Not", 1, {1, 1}, lower_unary, PM_OP_NOT},
    {"Or", 7, {2, 2}, lower_binary, PM_OP_OR},
    {"Pow", 7, {2, 2}, lower_pow},
    {"Reciprocal", 1, {1, 1}, lower_reciprocal},
    {"Round", 11, {1, 1}, lower_unary, PM_OP_ROUND},
    {"Sigmoid", 1, {1, 1}, lower_unary, PM_OP_SIGMOID},
    {"Sign", 9, {1, 1}, lower_sign},
    {"Sin", 7, {1, 1}, lower_unary, PM_OP_SIN},
    {"Sqrt", 1, {1, 1}, lower_unary, PM_OP_SQRT},
    {"Sub", 7, {2, 2}, lower_binary, PM_OP_SUB},
    {"Sum", 1, {1, PM_VARIADIC}, lower_binary, PM_OP_ADD},
    {"Tanh", 1, {1, 1}, lower_unary, PM_OP_TANH},
    {"Where", 9, {3, 3}, lower_where},
    {"Xor", 7, {2, 2}, lower_binary, PM_OP_XOR},
};

PM_DEFINE_FAMILY(elementwise, "", operators);
