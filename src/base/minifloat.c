#include "base/minifloat.h"

#include <math.h>

static const pm_minifloat formats[] = {
    [PUMICE_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7e00, true},
    [PUMICE_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7fc0, true},
    [PUMICE_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0x7f, false},
    [PUMICE_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, false},
    [PUMICE_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7e, true},
    [PUMICE_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, false},
    [PUMICE_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, 0, false}, // has no NaN: it becomes zero
};

const pm_minifloat *pm_minifloat_format(pumice_type type)
{
    return &formats[type];
}

// E8M0 is a bare exponent, with no sign and no zero.
enum {
    E8M0_BIAS = 127,
    E8M0_NAN = 0xff,
};

static uint32_t encode_e8m0(double value)
{
    if (!(value > 0) || isinf(value))
        return E8M0_NAN;
    int exponent;
    double fraction = frexp(value, &exponent);
    int code = exponent - (fraction < 0.75) + E8M0_BIAS;
    return code < 0 ? 0 : code > E8M0_NAN ? E8M0_NAN : (uint32_t)code;
}

double pm_minifloat_decode(pumice_type type, uint32_t code)
{
    if (type == PUMICE_FLOAT8_E8M0)
        return code == E8M0_NAN ? (double)NAN : ldexp(1, (int)code - E8M0_BIAS);

    const pm_minifloat *f = &formats[type];
    uint32_t magnitude = code & (f->sign - 1);
    double sign = code & f->sign ? -1 : 1;
    if (f->has_infinity && magnitude == f->largest + 1)
        return sign * (double)INFINITY;
    if (magnitude > f->largest || (f->nan == f->sign && code == f->nan))
        return copysign((double)NAN, sign);

    uint32_t one = 1U << f->mantissa_bits;
    int exponent = (int)(magnitude >> f->mantissa_bits);
    uint32_t significand = exponent ? one + magnitude % one : magnitude;
    return sign * ldexp(significand, (exponent ? exponent : 1) - f->bias - f->mantissa_bits);
}

// Codes count the representable numbers in order, so a carry out of the mantissa needs no care.
static uint32_t round_magnitude(const pm_minifloat *f, double magnitude)
{
    if (isinf(magnitude))
        return UINT32_MAX;
    int lowest = 1 - f->bias;
    int exponent = magnitude == 0 ? lowest : ilogb(magnitude);
    if (exponent < lowest)
        exponent = lowest;
    uint32_t steps = (uint32_t)rint(ldexp(magnitude, f->mantissa_bits - exponent));
    return ((uint32_t)(exponent - lowest) << f->mantissa_bits) + steps;
}

uint32_t pm_minifloat_encode(pumice_type type, double value)
{
    if (type == PUMICE_FLOAT8_E8M0)
        return encode_e8m0(value);

    const pm_minifloat *f = &formats[type];
    uint32_t sign = signbit(value) ? f->sign : 0;
    if (isnan(value))
        return sign | f->nan;
    uint32_t code = round_magnitude(f, fabs(value));
    if (code > f->largest)
        return sign | (f->has_infinity ? f->largest + 1 : f->nan ? f->nan : f->largest);
    return code == 0 && f->nan == f->sign ? 0 : sign | code;
}
