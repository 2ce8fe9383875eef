// 64-bit Arm.
#define ISA_NAME "neon"
#define ISA_TABLE pm_isa_neon
#define LANES 4
#define REGISTERS 32

#include <arm_neon.h>

#include "cpu/isa/lanewise.h"

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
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

#include "cpu/isa/table.h"
