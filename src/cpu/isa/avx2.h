// The vector layer of AVX2 with FMA, but for the sums of integer products.
#ifndef PUMICE_CPU_ISA_AVX2_H
#define PUMICE_CPU_ISA_AVX2_H

#define LANES 8
#define REGISTERS 16

#include <immintrin.h>

#include "cpu/isa/vector.h"

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vec_accumulate(vec a, vec b, vec sum)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE ivec vec_load_bytes(const uint8_t *from)
{
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

INLINE byte_pair vec_to_bytes(ivec first, ivec second)
{
    __m256i shorts = _mm256_packs_epi32((__m256i)first, (__m256i)second);
    __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
    return (byte_pair)_mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE vec vec_sqrt(vec x)
{
    return _mm256_sqrt_ps(x);
}

INLINE vec vec_floor(vec x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

INLINE vec vec_round(vec x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

// With a NaN on either side, these instructions give their second operand.
INLINE vec vec_at_least(vec x, vec limit)
{
    return _mm256_max_ps(limit, x);
}

INLINE vec vec_at_most(vec x, vec limit)
{
    return _mm256_min_ps(limit, x);
}

INLINE vec vec_select(ivec mask, vec if_set, vec if_clear)
{
    return _mm256_blendv_ps(if_clear, if_set, (vec)mask);
}

INLINE vec vec_load_part(const float *from, int64_t count)
{
    return _mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

// In pieces, since a masked store takes AMD's processors dozens of cycles.
INLINE void vec_store_part(float *to, vec x, int64_t count)
{
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(x, 1);
        to += 4;
    }
    if (count & 2) {
        memcpy(to, &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
        to += 2;
    }
    if (count & 1)
        memcpy(to, &rest, sizeof(float));
}

#endif
