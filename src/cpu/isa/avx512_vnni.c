// What AVX-512 does better where it has integer dot products.
#include "cpu/isa/avx512.h"

INLINE ivec vec_add_pairs(ivec a, ivec b, ivec sum)
{
    return (ivec)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

#include "cpu/isa/products.h"

PRODUCT(pair, true)

void pm_avx512_vnni_pair_product(pm_product *product)
{
    pair_product(product);
}
