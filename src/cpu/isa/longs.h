// The common operations on int64, as plain loops.
#ifndef PUMICE_CPU_ISA_LONGS_H
#define PUMICE_CPU_ISA_LONGS_H

#include "cpu/isa/vector.h"

typedef int64_t __attribute__((may_alias, aligned(1))) stored_long;
typedef int32_t __attribute__((may_alias, aligned(1))) stored_int;

#define ELEMENT(type, block) ((type *)(block).data)[row * (block).pitch + column * (block).step]

// `a` and `b` are the last two operands, or both the only one.
#define LONG_MAP(name, result_type, arity, ...)                                              \
    static void name(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns) \
    {                                                                                        \
        const pm_block to = *out, first = in[(arity) == 3], second = in[(arity)-1];          \
        for (int64_t row = 0; row < rows; row++) {                                           \
            for (int64_t column = 0; column < columns; column++) {                           \
                int64_t a = ELEMENT(stored_long, first), b = ELEMENT(stored_long, second);   \
                ELEMENT(result_type, to) = (result_type)(__VA_ARGS__);                       \
            }                                                                                \
        }                                                                                    \
    }

LONG_MAP(long_add, stored_long, 2, (uint64_t)a + (uint64_t)b)
LONG_MAP(long_sub, stored_long, 2, (uint64_t)a - (uint64_t)b)
LONG_MAP(long_mul, stored_long, 2, ((uint64_t)a) * ((uint64_t)b))
LONG_MAP(long_min, stored_long, 2, pm_min(a, b))
LONG_MAP(long_max, stored_long, 2, pm_max(a, b))
LONG_MAP(long_equal, stored_int, 2, a == b)
LONG_MAP(long_less, stored_int, 2, a < b)
LONG_MAP(long_less_equal, stored_int, 2, a <= b)
LONG_MAP(long_select, stored_long, 3, ELEMENT(stored_int, in[0]) ? a : b)
LONG_MAP(long_to_bool, stored_int, 1, (a | b) != 0)

#endif
