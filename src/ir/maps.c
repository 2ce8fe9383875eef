// Element-wise values: their types, their broadcasting, and the cheap ones that fold at once.
#include <math.h>

#include "ir/define.h"

enum {
    MULTIPLIED_POWERS = 8, // the largest exponent that becomes products
};

static bool accepts(pm_op op, pumice_type type)
{
    bool is_float = pm_type_is_float(type);
    switch (op) {
    case PM_OP_CAST:
    case PM_OP_EQUAL:
    case PM_OP_SELECT:
        return true;
    case PM_OP_BITCAST:
        return type == PUMICE_FLOAT32 || type == PUMICE_INT32 || type == PUMICE_UINT32;
    case PM_OP_NOT:
    case PM_OP_AND:
    case PM_OP_OR:
    case PM_OP_XOR:
        return !is_float;
    case PM_OP_SHIFT_LEFT:
        return !is_float && type != PUMICE_BOOL;
    case PM_OP_SHIFT_RIGHT:
        return !pm_type_is_signed(type) && type != PUMICE_BOOL;
    case PM_OP_POW:
        return is_float;
    default:
        return op >= PM_OP_IS_NAN && op <= PM_OP_ATAN ? is_float : type != PUMICE_BOOL;
    }
}

bool pm_repeats_along(pm_value x, int axis)
{
    if (axis < 0 || x->shape.dims[axis] == 1)
        return true;
    if (x->kind != PM_VIEW)
        return false;
    for (int from = 0; from < pm_rank(x->sources[0]); from++)
        if (x->view->step[from][axis] != 0)
            return false;
    return true;
}

// map(broadcast(x), broadcast(y)) -> broadcast(map(x, y)), so that no work is repeated and no
// constant is enlarged. Cuts the operands down, and gives the shape that is left to compute.
static pm_shape drop_repeats(pm_builder *b, pm_value *operands, int count, pm_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        int back = shape.rank - axis;
        bool repeated = shape.dims[axis] > 1;
        for (int k = 0; repeated && k < count; k++)
            repeated = pm_repeats_along(operands[k], pm_rank(operands[k]) - back);
        if (!repeated)
            continue;
        shape.dims[axis] = 1;
        for (int k = 0; k < count; k++)
            if (pm_dim(operands[k], -back) > 1)
                operands[k] = pm_slice(b, operands[k], pm_rank(operands[k]) - back, 0, 1);
    }
    return shape;
}

static pm_value define_map(pm_builder *b, pm_op op, pumice_type type, pm_value *operands)
{
    int count = pm_op_arity(op);
    pumice_type operand_type = operands[count - 1]->type;
    if (!accepts(op, operand_type))
        return pm_invalid(b, "%s is not defined for %s", pm_op_name(op),
                          pumice_type_name(operand_type));
    if (count > 1 && operands[count - 2]->type != operand_type)
        return pm_invalid(b, "%s needs operands of one type, got %s and %s", pm_op_name(op),
                          pumice_type_name(operands[count - 2]->type),
                          pumice_type_name(operand_type));

    pm_shape shape = {0};
    pm_scalar literals[3] = {0};
    bool all_literal = true;
    for (int k = 0; k < count; k++) {
        shape = pm_broadcast_shapes(b, &shape, &operands[k]->shape);
        all_literal = all_literal && pm_is_literal(operands[k], &literals[k]);
    }
    if (pm_failed(b))
        return pm_stand_in();
    if (all_literal)
        return pm_splat(b, type, &shape, pm_op_apply(op, operand_type, type, literals));

    pm_definition draft = {
        .kind = PM_MAP, .op = op, .type = type, .source_count = count, .sources = operands};
    draft.shape = drop_repeats(b, operands, count, shape);
    for (int k = 0; k < count; k++)
        operands[k] = pm_broadcast(b, operands[k], &draft.shape);
    return pm_broadcast(b, pm_intern(b, &draft), &shape);
}

// `result`, in the shape that it would have had with `other` as an operand.
static pm_value widen_to(pm_builder *b, pm_value result, pm_value other)
{
    pm_shape shape = pm_broadcast_shapes(b, &result->shape, &other->shape);
    return pm_broadcast(b, result, &shape);
}

static pm_value plain_binary(pm_builder *b, pm_op op, pm_value x, pm_value y)
{
    bool compares = op == PM_OP_EQUAL || op == PM_OP_LESS || op == PM_OP_LESS_EQUAL;
    return define_map(b, op, compares ? PUMICE_BOOL : x->type, (pm_value[]){x, y});
}

// x to a constant power without pow, which is slow; NULL if there is no such form.
static pm_value simple_power(pm_builder *b, pm_value x, double exponent)
{
    double size = fabs(exponent);
    if (size != 0.5 && !(size <= MULTIPLIED_POWERS && size == floor(size)))
        return NULL;
    if (size == 0)
        return pm_full(b, x->type, &x->shape, 1);

    pm_value power = size == 0.5 ? pm_unary(b, PM_OP_SQRT, x) : NULL;
    for (int bits = (int)size; bits > 0; bits >>= 1) {
        if (bits & 1)
            power = power ? plain_binary(b, PM_OP_MUL, power, x) : x;
        if (bits > 1)
            x = plain_binary(b, PM_OP_MUL, x, x);
    }
    return exponent < 0 ? plain_binary(b, PM_OP_DIV, pm_number(b, x->type, 1), power) : power;
}

pm_value pm_unary(pm_builder *b, pm_op op, pm_value x)
{
    return define_map(b, op, op == PM_OP_IS_NAN ? PUMICE_BOOL : x->type, &x);
}

pm_value pm_binary(pm_builder *b, pm_op op, pm_value x, pm_value y)
{
    if (x->type == PUMICE_BOOL && (op == PM_OP_MIN || op == PM_OP_MAX))
        op = op == PM_OP_MIN ? PM_OP_AND : PM_OP_OR;

    pm_scalar literal;
    if (x->type == y->type && pm_type_is_float(x->type) && pm_is_literal(y, &literal)) {
        pm_value simpler = op == PM_OP_POW ? simple_power(b, x, literal.f) : NULL;
        if ((op == PM_OP_MUL || op == PM_OP_DIV) && literal.f == 1)
            simpler = x;
        if (simpler)
            return widen_to(b, simpler, y);
    }
    return plain_binary(b, op, x, y);
}

pm_value pm_select(pm_builder *b, pm_value condition, pm_value if_true, pm_value if_false)
{
    if (condition->type != PUMICE_BOOL)
        return pm_invalid(b, "the condition must be bool, not %s",
                          pumice_type_name(condition->type));
    pm_scalar literal;
    if (if_true->type == if_false->type && pm_is_literal(condition, &literal)) {
        pm_value chosen = widen_to(b, literal.i ? if_true : if_false, condition);
        return widen_to(b, chosen, literal.i ? if_false : if_true);
    }
    return define_map(b, PM_OP_SELECT, if_true->type, (pm_value[]){condition, if_true, if_false});
}

pm_value pm_cast(pm_builder *b, pm_value x, pumice_type type)
{
    if (pumice_type_bits(type) == 0)
        return pm_unsupported(b, "element type %d is not supported", (int)type);
    // Positions are computed as int32 and given out as int64; a consumer can have the original.
    if (x->kind == PM_MAP && x->op == PM_OP_CAST && x->type == PUMICE_INT64 &&
        x->sources[0]->type == PUMICE_INT32 && type != PUMICE_INT64)
        x = x->sources[0];
    return x->type == type ? x : define_map(b, PM_OP_CAST, type, &x);
}

pm_value pm_bitcast(pm_builder *b, pm_value x, pumice_type type)
{
    if (x->type == type)
        return x;
    if (!accepts(PM_OP_BITCAST, type))
        return pm_invalid(b, "bitcast is not defined for %s", pumice_type_name(type));
    return define_map(b, PM_OP_BITCAST, type, &x);
}

pm_value pm_constant_as(pm_builder *b, pm_value constant, pumice_type type)
{
    pm_value wide = pm_cast(b, constant, pm_computed_type(type));
    return wide->type == type ? wide : define_map(b, PM_OP_BITCAST, type, &wide);
}

pm_value pm_with(pm_builder *b, pm_op op, pm_value x, double number)
{
    return pm_binary(b, op, x, pm_number(b, x->type, number));
}

pm_value pm_with_left(pm_builder *b, pm_op op, double number, pm_value x)
{
    return pm_binary(b, op, pm_number(b, x->type, number), x);
}

pm_value pm_add(pm_builder *b, pm_value x, pm_value y)
{
    return pm_binary(b, PM_OP_ADD, x, y);
}

pm_value pm_sub(pm_builder *b, pm_value x, pm_value y)
{
    return pm_binary(b, PM_OP_SUB, x, y);
}

pm_value pm_mul(pm_builder *b, pm_value x, pm_value y)
{
    return pm_binary(b, PM_OP_MUL, x, y);
}

pm_value pm_div(pm_builder *b, pm_value x, pm_value y)
{
    return pm_binary(b, PM_OP_DIV, x, y);
}

pm_value pm_affine(pm_builder *b, pm_value x, double scale, double shift)
{
    pm_value scaled = scale == 1 ? x : pm_with(b, PM_OP_MUL, x, scale);
    return shift == 0 ? scaled : pm_with(b, PM_OP_ADD, scaled, shift);
}

pm_value pm_clamp(pm_builder *b, pm_value x, double low, double high)
{
    return pm_with(b, PM_OP_MIN, pm_with(b, PM_OP_MAX, x, low), high);
}

pm_value pm_clamp_to_type(pm_builder *b, pm_value x, pumice_type type)
{
    double lowest = pm_scalar_cast(pm_op_identity(PM_OP_MAX, type), type, PUMICE_FLOAT64).f;
    double highest = pm_scalar_cast(pm_op_identity(PM_OP_MIN, type), type, PUMICE_FLOAT64).f;
    return pm_clamp(b, x, lowest, highest);
}
