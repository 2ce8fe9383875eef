#include "ir/operation.h"

#include <assert.h>
#include <math.h>

static const char *const names[PM_OP_COUNT] = {
    [PM_OP_CAST] = "cast",
    [PM_OP_BITCAST] = "bitcast",
    [PM_OP_NEG] = "neg",
    [PM_OP_ABS] = "abs",
    [PM_OP_NOT] = "not",
    [PM_OP_IS_NAN] = "is_nan",
    [PM_OP_FLOOR] = "floor",
    [PM_OP_CEIL] = "ceil",
    [PM_OP_ROUND] = "round",
    [PM_OP_SQRT] = "sqrt",
    [PM_OP_EXP] = "exp",
    [PM_OP_LOG] = "log",
    [PM_OP_SIN] = "sin",
    [PM_OP_COS] = "cos",
    [PM_OP_TANH] = "tanh",
    [PM_OP_SIGMOID] = "sigmoid",
    [PM_OP_ERF] = "erf",
    [PM_OP_ATAN] = "atan",
    [PM_OP_ADD] = "add",
    [PM_OP_SUB] = "sub",
    [PM_OP_MUL] = "mul",
    [PM_OP_DIV] = "div",
    [PM_OP_REM] = "rem",
    [PM_OP_POW] = "pow",
    [PM_OP_MIN] = "min",
    [PM_OP_MAX] = "max",
    [PM_OP_AND] = "and",
    [PM_OP_OR] = "or",
    [PM_OP_XOR] = "xor",
    [PM_OP_SHIFT_LEFT] = "shift_left",
    [PM_OP_SHIFT_RIGHT] = "shift_right",
    [PM_OP_EQUAL] = "equal",
    [PM_OP_LESS] = "less",
    [PM_OP_LESS_EQUAL] = "less_equal",
    [PM_OP_SELECT] = "select",
    [PM_OP_REPLACE] = "replace",
};

pumice_type pm_computed_type(pumice_type type)
{
    return pm_type_is_float(type) && type != PUMICE_FLOAT64 ? PUMICE_FLOAT32 : type;
}

const char *pm_op_name(pm_op op)
{
    return names[op];
}

int pm_op_arity(pm_op op)
{
    if (op == PM_OP_SELECT)
        return 3;
    return op < PM_OP_ADD ? 1 : 2;
}

// Unlike rint, it does not depend on the caller's rounding mode.
static double round_to_even(double x)
{
    return fabs(x - trunc(x)) == 0.5 ? 2 * round(x / 2) : round(x);
}

static double float_result(pm_op op, double x, double y)
{
    switch (op) {
    case PM_OP_NEG:
        return -x;
    case PM_OP_ABS:
        return fabs(x);
    case PM_OP_FLOOR:
        return floor(x);
    case PM_OP_CEIL:
        return ceil(x);
    case PM_OP_ROUND:
        return round_to_even(x);
    case PM_OP_SQRT:
        return sqrt(x);
    case PM_OP_EXP:
        return exp(x);
    case PM_OP_LOG:
        return log(x);
    case PM_OP_SIN:
        return sin(x);
    case PM_OP_COS:
        return cos(x);
    case PM_OP_TANH:
        return tanh(x);
    case PM_OP_SIGMOID:
        return 1 / (1 + exp(-x));
    case PM_OP_ERF:
        return erf(x);
    case PM_OP_ATAN:
        return atan(x);
    case PM_OP_ADD:
        return x + y;
    case PM_OP_SUB:
        return x - y;
    case PM_OP_MUL:
        return x * y;
    case PM_OP_DIV:
        return x / y;
    case PM_OP_REM:
        return fmod(x, y);
    case PM_OP_POW:
        return pow(x, y);
    case PM_OP_MIN:
        return x < y || isnan(x) ? x : y;
    default:
        assert(op == PM_OP_MAX);
        return x > y || isnan(x) ? x : y;
    }
}

// The narrower unsigned types are held as positive numbers, so only uint64 needs its own order.
static bool integer_less(pumice_type type, int64_t x, int64_t y)
{
    return type == PUMICE_UINT64 ? (uint64_t)x < (uint64_t)y : x < y;
}

static uint64_t integer_quotient(pumice_type type, int64_t x, int64_t y)
{
    if (y == 0)
        return 0;
    if (type == PUMICE_UINT64)
        return (uint64_t)x / (uint64_t)y;
    return y == -1 ? 0 - (uint64_t)x : (uint64_t)(x / y);
}

// Not yet wrapped to the type's width.
static uint64_t integer_result(pm_op op, pumice_type type, int64_t x, int64_t y)
{
    uint64_t u = (uint64_t)x, v = (uint64_t)y;
    switch (op) {
    case PM_OP_NEG:
        return 0 - u;
    case PM_OP_ABS:
        return integer_less(type, x, 0) ? 0 - u : u;
    case PM_OP_NOT:
        return type == PUMICE_BOOL ? !u : ~u;
    case PM_OP_ADD:
        return u + v;
    case PM_OP_SUB:
        return u - v;
    case PM_OP_MUL:
        return u * v;
    case PM_OP_DIV:
        return integer_quotient(type, x, y);
    case PM_OP_REM:
        return v ? u - integer_quotient(type, x, y) * v : 0;
    case PM_OP_MIN:
        return integer_less(type, x, y) ? u : v;
    case PM_OP_MAX:
        return integer_less(type, x, y) ? v : u;
    case PM_OP_AND:
        return u & v;
    case PM_OP_OR:
        return u | v;
    case PM_OP_XOR:
        return u ^ v;
    case PM_OP_SHIFT_LEFT:
        return v < pumice_type_bits(type) ? u << v : 0;
    default:
        assert(op == PM_OP_SHIFT_RIGHT);
        return v < pumice_type_bits(type) ? u >> v : 0;
    }
}

static void compare_run(pm_op op, pumice_type type, const pm_scalar *x, const pm_scalar *y,
                        int64_t count, pm_scalar *results)
{
    bool is_float = pm_type_is_float(type);
    for (int64_t i = 0; i < count; i++) {
        bool equal = is_float ? x[i].f == y[i].f : x[i].i == y[i].i;
        bool less = is_float ? x[i].f < y[i].f : integer_less(type, x[i].i, y[i].i);
        results[i].i = (op != PM_OP_LESS && equal) || (op != PM_OP_EQUAL && less);
    }
}

static void arithmetic_run(pm_op op, pumice_type type, const pm_scalar *x, const pm_scalar *y,
                           int64_t count, pm_scalar *results)
{
    if (pm_type_is_float(type)) {
        for (int64_t i = 0; i < count; i++) {
            double exact = float_result(op, x[i].f, y[i].f);
            results[i].f = type == PUMICE_FLOAT64 ? exact : (float)exact;
        }
        return;
    }
    uint64_t mask = UINT64_MAX >> (64 - pumice_type_bits(type));
    uint64_t sign = pm_type_is_signed(type) ? mask / 2 + 1 : 0;
    for (int64_t i = 0; i < count; i++)
        results[i].i = (int64_t)(((integer_result(op, type, x[i].i, y[i].i) & mask) ^ sign) - sign);
}

// Weights are mostly cast to float32, so that has a loop of its own.
static void cast_run(pumice_type from, pumice_type to, const pm_scalar *x, int64_t count,
                     pm_scalar *results)
{
    bool from_float = pm_type_is_float(from);
    if (to == PUMICE_FLOAT32 && from != PUMICE_UINT64) {
        for (int64_t i = 0; i < count; i++)
            results[i].f = from_float ? (float)x[i].f : (float)x[i].i;
        return;
    }
    for (int64_t i = 0; i < count; i++)
        results[i] = pm_scalar_cast(x[i], from, to);
}

static pm_scalar reinterpret(pm_scalar value, pumice_type from, pumice_type to)
{
    uint32_t word = 0;
    pm_element_store(pm_computed_type(from), &word, 0, value);
    return pm_element_load(pm_computed_type(to), &word, 0);
}

void pm_op_apply_run(pm_op op, pumice_type operand, pumice_type result, const pm_scalar *args,
                     int64_t spacing, int64_t count, pm_scalar *results)
{
    const pm_scalar *first = args, *last = args + (pm_op_arity(op) - 1) * spacing;
    switch (op) {
    case PM_OP_CAST:
        cast_run(operand, result, first, count, results);
        break;
    case PM_OP_BITCAST:
        for (int64_t i = 0; i < count; i++)
            results[i] = reinterpret(first[i], operand, result);
        break;
    case PM_OP_IS_NAN:
        for (int64_t i = 0; i < count; i++)
            results[i].i = isnan(first[i].f) != 0;
        break;
    case PM_OP_EQUAL:
    case PM_OP_LESS:
    case PM_OP_LESS_EQUAL:
        compare_run(op, operand, first, last, count, results);
        break;
    case PM_OP_SELECT:
    case PM_OP_REPLACE:
        for (int64_t i = 0; i < count; i++)
            results[i] = op == PM_OP_SELECT && first[i].i ? args[spacing + i] : last[i];
        break;
    default:
        arithmetic_run(op, operand, first, last, count, results);
    }
}

pm_scalar pm_op_apply(pm_op op, pumice_type operand, pumice_type result, const pm_scalar *args)
{
    pm_scalar value;
    pm_op_apply_run(op, operand, result, args, 1, 1, &value);
    return value;
}

static int64_t highest_integer(pumice_type type)
{
    if (type == PUMICE_BOOL)
        return 1;
    return (int64_t)(UINT64_MAX >> (64 - pumice_type_bits(type) + pm_type_is_signed(type)));
}

pm_scalar pm_op_identity(pm_op op, pumice_type type)
{
    if (pm_type_is_float(type)) {
        if (op == PM_OP_MIN || op == PM_OP_MAX)
            return (pm_scalar){.f = op == PM_OP_MIN ? INFINITY : -INFINITY};
        return (pm_scalar){.f = op == PM_OP_MUL};
    }
    switch (op) {
    case PM_OP_MIN:
        return (pm_scalar){.i = highest_integer(type)};
    case PM_OP_MAX:
        return (pm_scalar){.i = pm_type_is_signed(type) ? -highest_integer(type) - 1 : 0};
    case PM_OP_AND:
        return pm_scalar_cast((pm_scalar){.i = -1}, PUMICE_INT64, type);
    default:
        return (pm_scalar){.i = op == PM_OP_MUL};
    }
}
