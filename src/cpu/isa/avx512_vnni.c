// What AVX-512 does better where it has integer dot products.
#include "cpu/isa/avx512.h"

INLINE ivec vec_add_pairs(ivec a, ivec b, ivec sum)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#include "cpu/isa/products.h"

PRODUCT(pair, true)

void pm_avx512_vnni_pair_product(pm_product *product)
{
    pair_product(product);
}
