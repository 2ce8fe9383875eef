// Several cheap steps in one pass over a block. See pm_chain.
#ifndef PUMICE_CPU_ISA_CHAINS_H
#define PUMICE_CPU_ISA_CHAINS_H

#include "cpu/isa/maps.h"

// One row of a chain's operands.
typedef struct chain_row {
    const float *in, *operands[PM_LINK_COUNT];
    float *out;
} chain_row;

#define EACH_VECTOR(...) EACH(x[i] = (vec)(__VA_ARGS__));

// A link whose operand is one number, and one whose operand may be a row.
#define NUMBER_LINK(link, ...)                             \
    if (links & 1U << (link)) {                            \
        const vec y = vec_load_splat(row->operands[link]); \
        EACH_VECTOR(__VA_ARGS__)                           \
    }
#define ROW_LINK(link, sign)                                                                   \
    if (moving & 1U << (link)) {                                                               \
        EACH_VECTOR(x[i] sign vec_load_up_to(row->operands[link] + column + i * LANES, lanes)) \
    } else {                                                                                   \
        NUMBER_LINK(link, x[i] sign y)                                                         \
    }

INLINE void apply_function(vec *x, int count, pm_op function)
{
    if (function == PM_OP_SIGMOID) {
        sigmoid_of(x, count);
    } else if (function == PM_OP_ROUND) {
        EACH_VECTOR(vec_round(x[i]))
    } else if (function == PM_OP_EXP) {
        exp_of(x, count);
    } else if (function == PM_OP_ERF) {
        erf_of(x, count);
    } else {
        tanh_of(x, count);
    }
}

INLINE void chain_vectors(const chain_row *row, uint32_t links, uint32_t moving, pm_op function,
                          int64_t column, int count, int64_t lanes)
{
    vec x[TOGETHER];
    EACH_VECTOR(vec_load_up_to(row->in + column + i * LANES, lanes))
    if (links & ((1U << PM_LINK_FUNCTION) - 1)) {
        if (links & 1U << PM_LINK_TO_FLOAT) {
            EACH_VECTOR(__builtin_convertvector((ivec)x[i], vec))
        }
        NUMBER_LINK(PM_LINK_SUBTRACT, x[i] - y)
        NUMBER_LINK(PM_LINK_SCALE, x[i] * y)
        NUMBER_LINK(PM_LINK_DIVIDE, x[i] / y)
    }
    // As in GELU. The sum has no more precision than that.
    if (function == PM_OP_ERF && (links & 1U << PM_LINK_ADD) && *row->operands[PM_LINK_ADD] == 1)
        rough_erf_of(x, count);
    else if (links & 1U << PM_LINK_FUNCTION)
        apply_function(x, count, function);
    NUMBER_LINK(PM_LINK_ADD, x[i] + y)
    NUMBER_LINK(PM_LINK_AT_LEAST, vec_at_least(x[i], y))
    NUMBER_LINK(PM_LINK_AT_MOST, vec_at_most(x[i], y))
    if (links & (1U << PM_LINK_SMALL_TO_INT | 1U << PM_LINK_SUBTRACT_AGAIN)) {
        if (links & 1U << PM_LINK_SMALL_TO_INT) {
            EACH_VECTOR(__builtin_convertvector((vec)((ivec)x[i] & ~is_nan(x[i])), ivec))
        }
        if (links & 1U << PM_LINK_BACK_TO_FLOAT) {
            EACH_VECTOR(__builtin_convertvector((ivec)x[i], vec))
        }
        NUMBER_LINK(PM_LINK_SUBTRACT_AGAIN, x[i] - y)
    }
    ROW_LINK(PM_LINK_TIMES, *)
    if (links >> PM_LINK_RESCALE) {
        NUMBER_LINK(PM_LINK_RESCALE, x[i] * y)
        ROW_LINK(PM_LINK_PLUS, +)
        if (links & 1U << PM_LINK_TO_INT) {
            EACH_VECTOR(saturate_to_int(x[i]))
        }
    }
    UNROLLED_FOR (int i = 0; i < count; i++)
        vec_store_up_to(row->out + column + i * LANES, x[i], lanes);
}

__attribute__((noinline)) static void chain_block(pm_chain chain, const pm_block *out,
                                                  const pm_block *in, int64_t rows, int64_t columns)
{
    chain_row row; // zeroing it would cost as much as a short row
    row.in = in->data;
    row.out = out->data;
    int64_t pitches[PM_LINK_COUNT];
    int by_row[PM_LINK_COUNT], by_row_count = 0;
    uint32_t moving = 0;
    const pm_block *operand = in + 1;
    for (uint32_t rest = chain.links & PM_LINKS_WITH_OPERAND; rest; rest &= rest - 1, operand++) {
        int link = __builtin_ctz(rest);
        row.operands[link] = operand->data;
        moving |= (uint32_t)operand->step << link;
        pitches[by_row_count] = operand->pitch;
        by_row[by_row_count] = link;
        by_row_count += operand->pitch != 0;
    }
    for (;;) {
        int64_t column = 0;
        for (; column + TOGETHER * LANES <= columns; column += TOGETHER * LANES)
            chain_vectors(&row, chain.links, moving, chain.function, column, TOGETHER, LANES);
        for (; column < columns; column += LANES)
            chain_vectors(&row, chain.links, moving, chain.function, column, 1, columns - column);
        if (--rows == 0)
            return;
        row.in += in->pitch;
        row.out += out->pitch;
        for (int i = 0; i < by_row_count; i++)
            row.operands[by_row[i]] += pitches[i];
    }
}

#define CHAIN_OF_ONE(name, op)                                                               \
    static void name(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns) \
    {                                                                                        \
        chain_block((pm_chain){1U << PM_LINK_FUNCTION, op}, out, in, rows, columns);         \
    }

CHAIN_OF_ONE(float_exp, PM_OP_EXP)
CHAIN_OF_ONE(float_sigmoid, PM_OP_SIGMOID)
CHAIN_OF_ONE(float_tanh, PM_OP_TANH)
CHAIN_OF_ONE(float_erf, PM_OP_ERF)

#endif
