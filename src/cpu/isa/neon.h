// The vector layer of 64-bit Arm.
#ifndef PUMICE_CPU_ISA_NEON_H
#define PUMICE_CPU_ISA_NEON_H

#define LANES 4
#define REGISTERS 32

#include <arm_neon.h>

#include "cpu/isa/lanewise.h"

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

INLINE ivec vec_add_pairs(ivec a, ivec b, ivec sum)
{
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return vaddq_s32(sum, vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b)));
}

INLINE ivec vec_load_bytes(const uint8_t *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof(bytes));
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

INLINE byte_pair vec_to_bytes(ivec first, ivec second)
{
    return (byte_pair)vmovn_s16(vuzp1q_s16((int16x8_t)first, (int16x8_t)second));
}

INLINE vec vec_sqrt(vec x)
{
    return vsqrtq_f32(x);
}

INLINE vec vec_floor(vec x)
{
    return vrndmq_f32(x);
}

INLINE vec vec_round(vec x)
{
    return vrndnq_f32(x);
}

INLINE vec vec_at_least(vec x, vec limit)
{
    return vmaxq_f32(x, limit);
}

INLINE vec vec_at_most(vec x, vec limit)
{
    return vminq_f32(x, limit);
}

#endif
