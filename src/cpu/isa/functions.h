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

// The functions below work in place on up to this many vectors, a step at a time. One vector's
// steps all wait for each other, and are too many for the processor to look past.
enum {
    TOGETHER = 4,
};

#define EACH(statement)                      \
    UNROLLED_FOR (int i = 0; i < count; i++) \
    statement

// The lowest power comes first.
INLINE void polynomials(vec *sums, const vec *x, int count, const float *coefficients, int terms)
{
    EACH(sums[i] = vec_splat(coefficients[terms - 1]));
    UNROLLED_FOR (int term = terms - 2; term >= 0; term--) {
        EACH(sums[i] = vec_fma(sums[i], x[i], vec_splat(coefficients[term])));
    }
}

// Splits exp(x) into a new x near 2^`power`, times 2 to the power in the lowest bits of `shifted`.
INLINE void exp_parts(vec *x, uvec *shifted, int count, int power)
{
    const float unit = (float)(1 << power);
    const float series[] = {
        unit,
        unit * 9.999997065e-01f,
        unit * 4.999914828e-01f,
        unit * 1.666763762e-01f,
        unit * 4.189809910e-02f,
        unit * 8.290283686e-03f,
    };
    // Adding 1.5 * 2^23 rounds to an integer. The 127 is an exponent's bias.
    const vec shift = vec_splat(12582912.0f + (float)(127 - power));
    vec whole[TOGETHER], rest[TOGETHER];
    EACH(shifted[i] = (uvec)vec_fma(x[i], vec_splat(1.442695041f), shift));
    EACH(whole[i] = (vec)shifted[i] - shift);
    EACH(rest[i] = vec_fma(whole[i], vec_splat(-LN2_HIGH), x[i]));
    EACH(rest[i] = vec_fma(whole[i], vec_splat(-LN2_LOW), rest[i]));
    polynomials(x, rest, count, series, PM_COUNT(series));
}

// For powers within -127..128, where the first gives 0 and the last infinity.
INLINE vec power_of_two(uvec biased)
{
    return (vec)(biased << 23);
}

// Results below 1.7e-38 are 0, so masked attention scores never become subnormal, which is slow.
INLINE void exp_of(vec *x, int count)
{
    uvec shifted[TOGETHER];
    EACH(x[i] = vec_clamp(x[i], -87.5f, 89.0f));
    exp_parts(x, shifted, count, 1); // since 2^128 alone is out of range
    EACH(x[i] *= power_of_two(shifted[i]));
}

INLINE void sigmoid_of(vec *x, int count)
{
    uvec shifted[TOGETHER];
    EACH(x[i] = vec_clamp(-x[i], -80.0f, 89.0f));
    exp_parts(x, shifted, count, 0);
    EACH(x[i] = 1.0f / vec_fma(x[i], power_of_two(shifted[i]), vec_splat(1.0f)));
}

INLINE void tanh_of(vec *x, int count)
{
    static const float above[] = {
        1.0f, 1.337971959e-01f, 3.494036463e-03f, 2.058351044e-05f, 1.331910822e-08f,
    };
    static const float below[] = {
        1.0f, 4.671303483e-01f, 2.587108058e-02f, 3.283095860e-04f, 7.762035174e-07f,
    };
    // The fit passes 1 before 12, so the tails come out as exactly -1 and 1.
    vec squares[TOGETHER], sums[TOGETHER];
    EACH(x[i] = vec_clamp(x[i], -12.0f, 12.0f));
    EACH(squares[i] = x[i] * x[i]);
    polynomials(sums, squares, count, above, PM_COUNT(above));
    EACH(x[i] *= sums[i]);
    polynomials(sums, squares, count, below, PM_COUNT(below));
    EACH(x[i] = vec_clamp(x[i] / sums[i], -1.0f, 1.0f));
}

// Away from 0 it is 1 - exp(a polynomial), which is good to the last bit.
INLINE void erf_of(vec *x, int count)
{
    static const float central[] = {
        1.128379154e+00f,  -3.761252327e-01f, 1.128214072e-01f,
        -2.677890525e-02f, 5.011956986e-03f,  -6.090327967e-04f,
    };
    static const float distant[] = {
        -3.147792371e-04f, -1.127131786e+00f, -6.381941584e-01f, -1.029505907e-01f,
        2.170482317e-02f,  -2.898711535e-03f, 1.796980935e-04f,
    };
    vec sizes[TOGETHER], tails[TOGETHER], squares[TOGETHER], sums[TOGETHER];
    uvec shifted[TOGETHER];
    EACH(sizes[i] = vec_at_most(vec_abs(x[i]), vec_splat(4.0f)));
    polynomials(tails, sizes, count, distant, PM_COUNT(distant));
    exp_parts(tails, shifted, count, 0);
    EACH(tails[i] = vec_fma(-tails[i], power_of_two(shifted[i]), vec_splat(1.0f)));
    EACH(tails[i] = (vec)((ivec)tails[i] | ((ivec)x[i] & INT32_MIN)));
    EACH(squares[i] = x[i] * x[i]);
    polynomials(sums, squares, count, central, PM_COUNT(central));
    EACH(x[i] = vec_select(squares[i] < 0.81f, x[i] * sums[i], tails[i]));
}

// Within 3e-7 of erf, which is no relative bound near 0. It is 1 - 2^(a polynomial) throughout.
INLINE void rough_erf_of(vec *x, int count)
{
    static const float exponent[] = {
        -1.627919224e+00f, -9.182478612e-01f, -1.493358322e-01f, 3.019840024e-02f,
        -3.020899759e-03f, -1.363508742e-04f, 4.508440046e-05f,
    };
    static const float series[] = {
        1.0f,
        6.931469776e-01f,
        2.402224200e-01f,
        5.550733757e-02f,
        9.671517975e-03f,
        1.326474226e-03f,
    };
    const vec shift = vec_splat(12582912.0f + 127);
    vec sizes[TOGETHER], sums[TOGETHER], shifted[TOGETHER];
    EACH(sizes[i] = vec_at_most(vec_abs(x[i]), vec_splat(4.0f)));
    polynomials(sums, sizes, count, exponent, PM_COUNT(exponent));
    EACH(shifted[i] = vec_fma(sums[i], sizes[i], shift));
    EACH(sizes[i] = vec_fma(sums[i], sizes[i], shift - shifted[i]));
    polynomials(sums, sizes, count, series, PM_COUNT(series));
    EACH(sums[i] = vec_fma(-sums[i], power_of_two((uvec)shifted[i]), vec_splat(1.0f)));
    EACH(x[i] = (vec)((ivec)sums[i] | ((ivec)x[i] & INT32_MIN)));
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
    vec square = s * s, sum;
    polynomials(&sum, &square, 1, series, PM_COUNT(series));
    vec small = vec_fma(e, vec_splat(LN2_LOW), s * sum);
    vec result = vec_fma(e, vec_splat(LN2_HIGH), small);
    result = vec_select(x < INFINITY, result, x);
    result = vec_select(x == 0.0f, vec_splat(-INFINITY), result);
    return vec_select(x < 0.0f, vec_splat(NAN), result);
}

#endif
