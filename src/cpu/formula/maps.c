// Chooses the functions that compute a map.
#include "base/integers.h"
#include "cpu/formula/compiler.h"

// A vector function of one value, or of two when `second` is not negative.
static int emit_function(pm_compiler *c, pm_block_function *function, int first, int second)
{
    pm_instruction *map = pm_emit(c, pm_execute_map, PUMICE_INT32, pm_sketch_at(c, first)->loops);
    map->function = function;
    pm_give_arg(map, first, PUMICE_INT32);
    if (second >= 0)
        pm_give_arg(map, second, PUMICE_INT32);
    return map->id;
}

static int emit_with(pm_compiler *c, pm_block_function *function, int value, int64_t number)
{
    int literal = pm_emit_literal(c, PUMICE_INT32, (pm_scalar){.i = number});
    return emit_function(c, function, value, literal);
}

// Wraps an int32 to the width of `type`.
static int emit_wrap(pm_compiler *c, int value, pumice_type type)
{
    const pm_isa *isa = c->source->isa;
    int bits = (int)pumice_type_bits(type);
    if (bits == 32)
        return value;
    if (pm_type_is_signed(type))
        return emit_with(c, isa->helpers[PM_HELPER_SIGN_EXTEND], value, 32 - bits);
    return emit_with(c, isa->int_maps[PM_OP_AND], value, (1 << bits) - 1);
}

// Whether each value of the integer type `from` is one of `to`.
static bool widens(pumice_type from, pumice_type to)
{
    bool keeps_sign = pm_type_is_signed(to) || !pm_type_is_signed(from);
    return from == PUMICE_BOOL || (keeps_sign && pumice_type_bits(from) < pumice_type_bits(to));
}

static void round_to_half(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns)
{
    uint16_t halves[256];
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += PM_COUNT(halves)) {
            int64_t count = pm_min(PM_COUNT(halves), columns - column);
            const float *from = (const float *)in->data + row * in->pitch + column;
            pm_convert(halves, PUMICE_FLOAT16, from, PUMICE_FLOAT32, count);
            pm_convert((float *)out->data + row * out->pitch + column, PUMICE_FLOAT32, halves,
                       PUMICE_FLOAT16, count);
        }
    }
}

// Between types of up to 32 bits. -1 when there is no vector form.
static int emit_cast(pm_compiler *c, int value, pumice_type from, pumice_type to)
{
    pm_block_function *const *helpers = c->source->isa->helpers;
    bool from_float = pm_type_is_float(from);
    if (to == PUMICE_BOOL)
        return emit_function(
            c, helpers[from_float ? PM_HELPER_FLOAT_TO_BOOL : PM_HELPER_INT_TO_BOOL], value, -1);
    if (to == PUMICE_FLOAT16 && from_float)
        return emit_function(c, round_to_half, value, -1);
    if (pm_type_is_float(to)) {
        if (to != PUMICE_FLOAT32 || from == PUMICE_UINT32)
            return -1;
        return from_float ? value : emit_function(c, helpers[PM_HELPER_INT_TO_FLOAT], value, -1);
    }
    if (!from_float)
        return widens(from, to) ? value : emit_wrap(c, value, to);
    if (to == PUMICE_UINT32)
        return -1;
    return emit_wrap(c, emit_function(c, helpers[PM_HELPER_FLOAT_TO_INT], value, -1), to);
}

static bool compares(pm_op op)
{
    return op == PM_OP_MIN || op == PM_OP_MAX || op == PM_OP_LESS || op == PM_OP_LESS_EQUAL;
}

static bool may_overflow(pm_op op)
{
    return op == PM_OP_NEG || op == PM_OP_ABS || op == PM_OP_ADD || op == PM_OP_SUB ||
           op == PM_OP_MUL || op == PM_OP_SHIFT_LEFT;
}

static pm_block_function *vector_function(pm_block_function *const *floats,
                                          pm_block_function *const *integers, pm_op op,
                                          pumice_type type)
{
    if (pumice_type_bits(type) == 64 ||
        (type == PUMICE_UINT32 && (compares(op) || op == PM_OP_ABS)))
        return NULL;
    if (type == PUMICE_BOOL && may_overflow(op))
        return NULL;
    return pm_type_is_float(type) ? floats[op] : integers[op];
}

pm_block_function *pm_fold_function(const pm_isa *isa, pm_op op, pumice_type type)
{
    if (!pm_type_is_float(type) && pumice_type_bits(type) < 32 && !compares(op))
        return NULL;
    return vector_function(isa->float_folds, isa->int_folds, op, type);
}

// Indices and masks are int64, so their common operations have loops of their own.
static pm_block_function *long_function(const pm_isa *isa, const pm_step *step, pumice_type operand)
{
    if (step->op != PM_OP_CAST)
        return operand == PUMICE_INT64 ? isa->long_maps[step->op] : NULL;
    if (step->type == PUMICE_INT64)
        return pm_held_as(operand) == PUMICE_INT32 ? isa->helpers[PM_HELPER_INT_TO_LONG] : NULL;
    if (operand != PUMICE_INT64)
        return NULL;
    return step->type == PUMICE_INT32     ? isa->helpers[PM_HELPER_LONG_TO_INT]
           : step->type == PUMICE_FLOAT32 ? isa->helpers[PM_HELPER_LONG_TO_FLOAT]
           : step->type == PUMICE_BOOL    ? isa->helpers[PM_HELPER_LONG_TO_BOOL]
                                          : NULL;
}

static int emit_alone(pm_compiler *c, const pm_step *step)
{
    const pm_isa *isa = c->source->isa;
    pumice_type operand = c->kernel->steps[step->args[step->arg_count - 1]].type;
    int first = c->value_of[step->args[0]];
    if (pumice_type_bits(operand) <= 32 && pumice_type_bits(step->type) <= 32) {
        int cast = step->op == PM_OP_CAST ? emit_cast(c, first, operand, step->type) : -1;
        if (cast >= 0)
            return cast;
        if (step->op == PM_OP_BITCAST)
            return first;
        if (step->op == PM_OP_NOT && operand == PUMICE_BOOL)
            return emit_with(c, isa->int_maps[PM_OP_XOR], first, 1);
    }
    uint32_t loops = 0;
    for (int i = 0; i < step->arg_count; i++)
        loops |= pm_sketch_at(c, c->value_of[step->args[i]])->loops;
    pm_instruction *map = pm_emit(c, pm_execute_map, step->type, loops);
    map->op = step->op;
    map->function = vector_function(isa->float_maps, isa->int_maps, step->op, operand);
    for (int i = 0; i < step->arg_count; i++)
        pm_give_step(c, map, step->args[i]);
    bool wraps = map->function && !pm_type_is_float(step->type) && may_overflow(step->op);
    if (!map->function)
        map->function = long_function(isa, step, operand);
    return wraps ? emit_wrap(c, map->id, step->type) : map->id;
}

int pm_emit_map(pm_compiler *c, const pm_step *step, int number)
{
    pm_chain_draft drafted = {0};
    int value = number < 0 ? -1 : pm_emit_chain(c, number, &drafted);
    if (value < 0)
        value = emit_alone(c, step);
    if (drafted.chain.links)
        pm_sketch_at(c, value)->as_chain = drafted;
    return value;
}
