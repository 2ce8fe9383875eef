// The parts of the vector layer that 128-bit instruction sets share.
#ifndef PUMICE_CPU_ISA_LANEWISE_H
#define PUMICE_CPU_ISA_LANEWISE_H

#include "cpu/isa/vector.h"

INLINE vec vec_accumulate(vec a, vec b, vec sum)
{
    return vec_fma(a, b, sum);
}

INLINE vec vec_select(ivec mask, vec if_set, vec if_clear)
{
    return (vec)((mask & (ivec)if_set) | (~mask & (ivec)if_clear));
}

INLINE vec vec_load_part(const float *from, int64_t count)
{
    ivec x = {0};
    UNROLLED_FOR (int i = 0; i < LANES - 1; i++) {
        int32_t bits = 0;
        if (i < count)
            memcpy(&bits, from + i, sizeof(bits));
        x[i] = bits;
    }
    return (vec)x;
}

INLINE void vec_store_part(float *to, vec x, int64_t count)
{
    UNROLLED_FOR (int i = 0; i < LANES - 1; i++) {
        int32_t bits = ((ivec)x)[i];
        if (i < count)
            memcpy(to + i, &bits, sizeof(bits));
    }
}

#endif
