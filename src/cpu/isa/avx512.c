// x86-64 with AVX-512.
#define ISA_NAME "avx512"
#define ISA_TABLE pm_isa_avx512
#define QUAD_SHIFT 0

#include "cpu/isa/avx512.h"

INLINE ivec vec_add_pairs(ivec a, ivec b, ivec sum)
{
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm512_madd_epi16((__m512i)a, (__m512i)b)));
    return sum;
}

INLINE ivec vec_add_quads(ivec a, const float *b, ivec sum)
{
    __m512i pairs = _mm512_maddubs_epi16((__m512i)a, (__m512i)vec_load(b));
    return vec_add_pairs((ivec)pairs, (ivec)_mm512_set1_epi16(1), sum);
}

#include "cpu/isa/table.h"
