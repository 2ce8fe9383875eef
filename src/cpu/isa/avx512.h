// The vector layer of AVX-512 (F, BW, DQ and VL), but for the sums of integer products.
#ifndef PUMICE_CPU_ISA_AVX512_H
#define PUMICE_CPU_ISA_AVX512_H

#define LANES 16
#define REGISTERS 32

#include <immintrin.h>

#include "cpu/isa/vector.h"

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vec_accumulate(vec a, vec b, vec sum)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE ivec vec_load_bytes(const uint8_t *from)
{
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

INLINE byte_pair vec_to_bytes(ivec first, ivec second)
{
    __m512i shorts = _mm512_packs_epi32((__m512i)first, (__m512i)second);
    __m512i bytes = _mm512_packus_epi16(shorts, shorts);
    const ivec order = {0, 4, 8, 12, 1, 5, 9, 13};
    return (byte_pair)_mm512_castsi512_si256(_mm512_permutexvar_epi32((__m512i)order, bytes));
}

INLINE vec vec_sqrt(vec x)
{
    return _mm512_sqrt_ps(x);
}

INLINE vec vec_floor(vec x)
{
    return _mm512_floor_ps(x);
}

INLINE vec vec_round(vec x)
{
    return _mm512_maskz_roundscale_ps(0xffff, x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

// With a NaN on either side, these instructions give their second operand.
INLINE vec vec_at_least(vec x, vec limit)
{
    return _mm512_max_ps(limit, x);
}

INLINE vec vec_at_most(vec x, vec limit)
{
    return _mm512_min_ps(limit, x);
}

INLINE vec vec_select(ivec mask, vec if_set, vec if_clear)
{
    return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)mask), if_clear, if_set);
}

INLINE vec vec_load_part(const float *from, int64_t count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

INLINE void vec_store_part(float *to, vec x, int64_t count)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
}

#endif
