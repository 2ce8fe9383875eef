// Element-wise operations and reductions over blocks.
#ifndef PUMICE_CPU_ISA_MAPS_H
#define PUMICE_CPU_ISA_MAPS_H

#include "cpu/isa/functions.h"

// Integers travel as the bits of a vec. Operands past the operation's own are copies of the first.
typedef vec lane_function(vec a, vec b, vec c);

INLINE const float *block_row(const pm_block *block, int64_t row)
{
    return (const float *)block->data + row * block->pitch;
}

// `moving` has a bit for each operand with a step, and is a constant in the common cases.
INLINE void map_rows(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns,
                     int arity, unsigned moving, lane_function *function)
{
    for (int64_t row = 0; row < rows; row++) {
        float *to = (float *)block_row(out, row);
        const float *from[3];
        vec x[3];
        UNROLLED_FOR (int i = 0; i < 3; i++) {
            from[i] = block_row(&in[i < arity ? i : 0], row);
            x[i] = vec_load_splat(from[i]);
        }
        int64_t column = 0;
        for (; column + LANES <= columns; column += LANES) {
            UNROLLED_FOR (int i = 0; i < arity; i++)
                x[i] = moving >> i & 1 ? vec_load(from[i] + column) : x[i];
            vec_store(to + column, function(x[0], x[1], x[2]));
        }
        if (column < columns) {
            UNROLLED_FOR (int i = 0; i < arity; i++)
                x[i] = moving >> i & 1 ? vec_load_part(from[i] + column, columns - column) : x[i];
            vec_store_part(to + column, function(x[0], x[1], x[2]), columns - column);
        }
    }
}

INLINE void map_block(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns,
                      int arity, lane_function *function)
{
    unsigned moving = 0;
    UNROLLED_FOR (int i = 0; i < arity; i++)
        moving |= (unsigned)(in[i].step != 0) << i;
    if (arity == 1 || moving == 1)
        map_rows(out, in, rows, columns, arity, 1, function);
    else if (arity == 2 && moving == 3)
        map_rows(out, in, rows, columns, arity, 3, function);
    else
        map_rows(out, in, rows, columns, arity, moving, function);
}

// A lone operand has the result's shape, so it always moves.
#define MAP(name, arity, ...)                                                                \
    INLINE vec name##_lanes(vec a, vec b, vec c)                                             \
    {                                                                                        \
        (void)b, (void)c;                                                                    \
        return (vec)(__VA_ARGS__);                                                           \
    }                                                                                        \
    static void name(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns) \
    {                                                                                        \
        map_block(out, in, rows, columns, arity, name##_lanes);                              \
    }

// For the rare functions that <math.h> is left to compute.
#define LIBRARY_MAP(name, arity, call)    \
    static vec name##_calls(vec a, vec b) \
    {                                     \
        (void)b;                          \
        for (int i = 0; i < LANES; i++)   \
            a[i] = call;                  \
        return a;                         \
    }                                     \
    MAP(name, arity, name##_calls(a, b))

INLINE ivec is_nan(vec x)
{
    return x != x; // NOLINT(misc-redundant-expression)
}

INLINE ivec saturate_to_int(vec x)
{
    ivec too_large = x >= 0x1p31f;
    vec safe = (vec)(~(is_nan(x) | too_large) & (ivec)vec_at_least(x, vec_splat(-0x1p31f)));
    return __builtin_convertvector(safe, ivec) | (too_large & INT32_MAX);
}

MAP(float_neg, 1, -a)
MAP(float_abs, 1, vec_abs(a))
MAP(float_is_nan, 1, is_nan(a) & 1)
MAP(float_floor, 1, vec_floor(a))
MAP(float_ceil, 1, -vec_floor(-a))
MAP(float_round, 1, vec_round(a))
MAP(float_sqrt, 1, vec_sqrt(a))
MAP(float_log, 1, vec_log(a))
LIBRARY_MAP(float_sin, 1, sinf(a[i]))
LIBRARY_MAP(float_cos, 1, cosf(a[i]))
LIBRARY_MAP(float_atan, 1, atanf(a[i]))
LIBRARY_MAP(float_pow, 2, powf(a[i], b[i]))
MAP(float_add, 2, a + b)
MAP(float_sub, 2, a - b)
MAP(float_mul, 2, (a) * (b))
MAP(float_div, 2, a / b)
MAP(float_min, 2, (ivec)vec_at_most(a, b) | is_nan(b))
MAP(float_max, 2, (ivec)vec_at_least(a, b) | is_nan(b))
MAP(float_equal, 2, (a == b) & 1)
MAP(float_less, 2, (a < b) & 1)
MAP(float_less_equal, 2, (a <= b) & 1)

MAP(int_neg, 1, -(uvec)a)
MAP(int_abs, 1, vec_select((ivec)a < 0, (vec)(-(uvec)a), a))
MAP(int_add, 2, (uvec)a + (uvec)b)
MAP(int_sub, 2, (uvec)a - (uvec)b)
MAP(int_mul, 2, ((uvec)a) * ((uvec)b))
MAP(int_min, 2, vec_select((ivec)a < (ivec)b, a, b))
MAP(int_max, 2, vec_select((ivec)a < (ivec)b, b, a))
MAP(int_and, 2, ((ivec)a) & ((ivec)b))
MAP(int_or, 2, (ivec)a | (ivec)b)
MAP(int_xor, 2, (ivec)a ^ (ivec)b)
MAP(int_shift_left, 2, (ivec)((uvec)a << ((uvec)b & 31)) & ((uvec)b < 32))
MAP(int_shift_right, 2, (ivec)((uvec)a >> ((uvec)b & 31)) & ((uvec)b < 32))
MAP(int_equal, 2, ((ivec)a == (ivec)b) & 1)
MAP(int_less, 2, ((ivec)a < (ivec)b) & 1)
MAP(int_less_equal, 2, ((ivec)a <= (ivec)b) & 1)

MAP(any_select, 3, vec_select((ivec)a == 0, c, b))
MAP(float_to_int, 1, saturate_to_int(a))
MAP(int_to_float, 1, __builtin_convertvector((ivec)a, vec))
MAP(float_to_bool, 1, (a != 0.0f) & 1)
MAP(int_to_bool, 1, ((ivec)a != 0) & 1)
MAP(sign_extend, 2, (ivec)((uvec)a << ((uvec)b & 31)) >> ((ivec)b & 31))

INLINE vec load_or_repeat(const pm_block *in, const float *row, int64_t column, int64_t count)
{
    return in->step ? vec_load_up_to(row + column, count) : vec_load_splat(row);
}

// Four chains hide the latency of the operation, and shorten the sums.
INLINE vec fold_row(const pm_block *in, const float *row, int64_t columns, vec identity,
                    lane_function *function)
{
    vec chains[4] = {identity, identity, identity, identity};
    int64_t column = 0;
    for (; column + 4 * LANES <= columns; column += 4 * LANES) {
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            vec x = load_or_repeat(in, row, column + i * LANES, LANES);
            chains[i] = function(chains[i], x, x);
        }
    }
    ivec lane;
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        lane[i] = i;
    for (; column < columns; column += LANES) {
        int64_t left = columns - column;
        vec x = vec_select(lane < (int32_t)left, load_or_repeat(in, row, column, left), identity);
        chains[0] = function(chains[0], x, x);
    }
    vec all = function(function(chains[0], chains[1], identity),
                       function(chains[2], chains[3], identity), identity);
    UNROLLED_FOR (int reach = LANES / 2; reach > 0; reach /= 2) {
        vec other;
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            other[i] = all[i ^ reach];
        all = function(all, other, other);
    }
    return all;
}

// Folds the rows of `width` vectors, which have `count` columns between them.
INLINE void fold_columns(float *to, const pm_block *in, int64_t column, int64_t rows, int width,
                         int64_t count, vec identity, lane_function *function)
{
    vec chains[4] = {identity, identity, identity, identity};
    for (int64_t row = 0; row < rows; row++) {
        UNROLLED_FOR (int i = 0; i < width; i++) {
            vec x = load_or_repeat(in, block_row(in, row), column + i * LANES, count);
            chains[i] = function(chains[i], x, x);
        }
    }
    UNROLLED_FOR (int i = 0; i < width; i++) {
        float *at = to + column + i * LANES;
        vec_store_up_to(at, function(vec_load_up_to(at, count), chains[i], identity), count);
    }
}

INLINE void fold_block(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns,
                       vec identity, lane_function *function, pm_block_function *map)
{
    if (out->step == 0) {
        for (int64_t row = 0; row < rows; row++) {
            float *to = (float *)block_row(out, row);
            vec all = fold_row(in, block_row(in, row), columns, identity, function);
            vec_store_part(to, function(vec_load_splat(to), all, all), 1);
        }
    } else if (out->pitch == 0) {
        int64_t column = 0;
        for (; column + 4 * LANES <= columns; column += 4 * LANES)
            fold_columns(out->data, in, column, rows, 4, LANES, identity, function);
        for (; column < columns; column += LANES)
            fold_columns(out->data, in, column, rows, 1, columns - column, identity, function);
    } else {
        map(out, (const pm_block[]){*out, *in}, rows, columns);
    }
}

#define FOLD(map, identity)                                                                        \
    static void map##_fold(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns) \
    {                                                                                              \
        fold_block(out, in, rows, columns, (vec)(identity), map##_lanes, map);                     \
    }

FOLD(float_add, vec_splat(0.0f))
FOLD(float_min, vec_splat(INFINITY))
FOLD(float_max, vec_splat(-INFINITY))
FOLD(int_add, (ivec){0})
FOLD(int_min, (ivec){0} + INT32_MAX)
FOLD(int_max, (ivec){0} + INT32_MIN)

#endif
