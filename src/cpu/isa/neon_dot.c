// What 64-bit Arm does better where it has integer dot products. Both their operands are signed.
#define QUAD_SHIFT 128

#include "cpu/isa/neon.h"

INLINE ivec vec_add_quads(ivec a, const float *b, ivec sum)
{
    return vdotq_s32(sum, (int8x16_t)((uvec)a ^ 0x80808080U), (int8x16_t)vec_load(b));
}

#include "cpu/isa/products.h"

PRODUCT(quad, QUADS)

void pm_add_neon_dot(pm_isa *isa)
{
    isa->name = "neon-dot";
    isa->quad_product = quad_product;
}
