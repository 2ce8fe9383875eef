// Integer products with x86's dot product instructions, whose encoding VNNI_PREFIX chooses.
#ifndef PUMICE_CPU_ISA_VNNI_H
#define PUMICE_CPU_ISA_VNNI_H

#include "cpu/isa/vector.h"

INLINE ivec vec_add_pairs(ivec a, ivec b, ivec sum)
{
    __asm__(VNNI_PREFIX "vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE ivec vec_add_quads(ivec a, const float *b, ivec sum)
{
    __asm__(VNNI_PREFIX "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(vec_load(b)));
    return sum;
}

#include "cpu/isa/products.h"

PRODUCT(pair, PAIRS)
PRODUCT(quad, QUADS)

static void add_vnni(pm_isa *isa, const char *name)
{
    isa->name = name;
    isa->pair_product = pair_product;
    isa->quad_product = quad_product;
    isa->quads_saturate = false;
    isa->double_quad_product = NULL;
}

#endif
