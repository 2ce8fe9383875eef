// exp, log, sigmoid, tanh and erf, each within a few units in the last place. The coefficients are
// minimax fits for relative error.
#ifndef PUMICE_CPU_ISA_FUNCTIONS_H
#define PUMICE_CPU_ISA_FUNCTIONS_H

#include "cpu/isa/vector.h"

// ln 2 in two parts, the first so short that its product with an exponent is exact.
#define LN2_HIGH 0.693359375f
#define LN2_LOW (-2.12194440e-4f)

INLINE vec vec_abs(vec x)
{
    return (vec)((ivec)x & INT32_MAX);
}

INLINE vec vec_clamp(vec x, float low, float high)
{
    return vec_at_most(vec_at_least(x, vec_splat(low)), vec_splat(high));
}

// The lowest power comes first.
INLINE vec polynomial(vec x, const float *coefficients, int count)
{
    vec sum = vec_splat(coefficients[count - 1]);
    UNROLLED_FOR (int i = count - 2; i >= 0; i--)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

// exp(x) = result * 2^power, with the result near 1.
INLINE vec exp_parts(vec x, ivec *power)
{
    static const float series[] = {
        1.0f,
        9.999997065e-01f,
        4.999914828e-01f,
        1.666763762e-01f,
        4.189809910e-02f,
        8.290283686e-03f,
    };
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the lowest bits.
    const vec shift = vec_splat(12582912.0f);
    vec shifted = vec_fma(x, vec_splat(1.442695041f), shift);
    vec whole = shifted - shift;
    *power = (ivec)((uvec)shifted - (uvec)shift);
    vec rest = vec_fma(whole, vec_splat(-LN2_LOW), vec_fma(whole, vec_splat(-LN2_HIGH), x));
    return polynomial(rest, series, PM_COUNT(series));
}

// For -126..128, where the last is infinite.
INLINE vec power_of_two(ivec power)
{
    return (vec)(((uvec)power + 127) << 23);
}

INLINE vec vec_exp(vec x)
{
    // Masked attention scores vanish without passing through subnormal numbers, which are slow.
    ivec vanishes = x < -104.0f, power;
    vec near_one = exp_parts((vec)(~vanishes & (ivec)vec_at_most(x, vec_splat(89.0f))), &power);
    ivec half = power >> 1;
    return (vec)(~vanishes & (ivec)(near_one * power_of_two(half) * power_of_two(power - half)));
}

INLINE vec vec_sigmoid(vec x)
{
    ivec power;
    vec near_one = exp_parts(vec_clamp(-x, -80.0f, 89.0f), &power);
    return 1.0f / vec_fma(near_one, power_of_two(power), vec_splat(1.0f));
}

INLINE vec vec_tanh(vec x)
{
    static const float above[] = {
        1.0f, 1.337971959e-01f, 3.494036463e-03f, 2.058351044e-05f, 1.331910822e-08f,
    };
    static const float below[] = {
        1.0f, 4.671303483e-01f, 2.587108058e-02f, 3.283095860e-04f, 7.762035174e-07f,
    };
    // The fit passes 1 before 12, so the tails come out as exactly -1 and 1.
    x = vec_clamp(x, -12.0f, 12.0f);
    vec square = x * x;
    vec ratio =
        x * polynomial(square, above, PM_COUNT(above)) / polynomial(square, below, PM_COUNT(below));
    return vec_clamp(ratio, -1.0f, 1.0f);
}

// Away from 0 it is 1 - exp(a polynomial), which is good to the last bit. GELU needs that, since it
// takes the 1 off again.
INLINE vec vec_erf(vec x)
{
    static const float central[] = {
        1.128379154e+00f,  -3.761252327e-01f, 1.128214072e-01f,
        -2.677890525e-02f, 5.011956986e-03f,  -6.090327967e-04f,
    };
    static const float distant[] = {
        -3.147792371e-04f, -1.127131786e+00f, -6.381941584e-01f, -1.029505907e-01f,
        2.170482317e-02f,  -2.898711535e-03f, 1.796980935e-04f,
    };
    vec size = vec_at_most(vec_abs(x), vec_splat(4.0f));
    ivec power;
    vec near_one = exp_parts(polynomial(size, distant, PM_COUNT(distant)), &power);
    vec result = vec_select(size < 0.9f, size * polynomial(size * size, central, PM_COUNT(central)),
                            vec_fma(-near_one, power_of_two(power), vec_splat(1.0f)));
    return (vec)((ivec)result | ((ivec)x & INT32_MIN));
}

// With x = m * 2^e and m near 1: e ln 2 + 2 atanh((m - 1) / (m + 1)).
INLINE vec vec_log(vec x)
{
    static const float series[] = {2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9};
    const uint32_t root_of_half = 0x3f3504f3;
    ivec subnormal = x < 0x1p-126f;
    uvec bits = (uvec)vec_select(subnormal, x * 0x1p23f, x) - root_of_half;
    vec e = __builtin_convertvector(((ivec)bits >> 23) - (subnormal & 23), vec);
    vec m = (vec)((bits & 0x7fffff) + root_of_half);
    vec s = (m - 1.0f) / (m + 1.0f);
    vec small = vec_fma(e, vec_splat(LN2_LOW), s * polynomial(s * s, series, PM_COUNT(series)));
    vec result = vec_fma(e, vec_splat(LN2_HIGH), small);
    result = vec_select(x < INFINITY, result, x);
    result = vec_select(x == 0.0f, vec_splat(-INFINITY), result);
    return vec_select(x < 0.0f, vec_splat(NAN), result);
}

#endif
