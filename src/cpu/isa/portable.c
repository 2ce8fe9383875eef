// For any processor: the compiler uses what vectors the architecture always has.
#define ISA_NAME "portable"
#define ISA_TABLE pm_isa_portable
#define LANES 4
#define REGISTERS 16

#include "cpu/isa/lanewise.h"

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

INLINE ivec vec_add_pairs(ivec a, ivec b, ivec sum)
{
    ivec a_low = (ivec)((uvec)a << 16) >> 16, b_low = (ivec)((uvec)b << 16) >> 16;
    return (ivec)((uvec)sum + (uvec)(a_low * b_low) + (uvec)((a >> 16) * (b >> 16)));
}

INLINE ivec vec_load_bytes(const uint8_t *from)
{
    ivec x;
    for (int i = 0; i < LANES; i++)
        x[i] = from[i];
    return x;
}

INLINE byte_pair vec_to_bytes(ivec first, ivec second)
{
    byte_pair x;
    for (int i = 0; i < LANES; i++) {
        x[i] = (uint8_t)first[i];
        x[LANES + i] = (uint8_t)second[i];
    }
    return x;
}

INLINE vec vec_sqrt(vec x)
{
    for (int i = 0; i < LANES; i++)
        x[i] = sqrtf(x[i]);
    return x;
}

INLINE vec vec_floor(vec x)
{
    for (int i = 0; i < LANES; i++)
        x[i] = floorf(x[i]);
    return x;
}

INLINE vec vec_round(vec x)
{
    for (int i = 0; i < LANES; i++)
        x[i] = rintf(x[i]);
    return x;
}

INLINE vec vec_at_least(vec x, vec limit)
{
    return vec_select(x < limit, limit, x);
}

INLINE vec vec_at_most(vec x, vec limit)
{
    return vec_select(x > limit, limit, x);
}

#include "cpu/isa/table.h"
