#include "base/half.h"

#include <math.h>
#include <string.h>

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum {
    FLOAT_INFINITY = 0x7f800000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    DROPPED_BITS = 13,               // of the mantissa
    BIAS_GAP = (127 - 15) << 23,     // between the exponents, in a float's bits
    LEAST_NORMAL = (127 - 14) << 23, // the half 2^-14, in a float's bits
    TOO_LARGE = (127 + 16) << 23,
};

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float pm_half_to_float(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    uint32_t bits = magnitude << DROPPED_BITS;
    if (magnitude >= HALF_INFINITY)
        bits |= FLOAT_INFINITY;
    else if (magnitude >= 0x400)
        bits += BIAS_GAP;
    else
        bits = bits_of((float)magnitude * 0x1p-24f);
    bits |= (half & 0x8000U) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint16_t pm_float_to_half(float value)
{
    uint32_t sign = bits_of(value) >> 16 & 0x8000;
    uint32_t bits = bits_of(fabsf(value));
    if (bits >= TOO_LARGE)
        return (uint16_t)(sign | (bits > FLOAT_INFINITY ? HALF_NAN : HALF_INFINITY));
    // Floats from 0.5 up are spaced as subnormal halves are, so the addition does the rounding.
    if (bits < LEAST_NORMAL)
        return (uint16_t)(sign | (bits_of(fabsf(value) + 0.5f) - bits_of(0.5f)));
    uint32_t to_even = (1U << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1);
    return (uint16_t)(sign | (bits - BIAS_GAP + to_even) >> DROPPED_BITS);
}

// The vector loops return how many elements they did.
#if defined(__GNUC__) && defined(__x86_64__)

// Every processor with AVX2 has F16C, which older compilers cannot ask about.
static bool has_vectors(void)
{
    return __builtin_cpu_supports("avx2");
}

__attribute__((target("avx,f16c"))) static int64_t widen_vectors(char *to, const char *from,
                                                                 int64_t count)
{
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m128i halves;
        memcpy(&halves, from + 2 * i, sizeof halves);
        __m256 floats = _mm256_cvtph_ps(halves);
        memcpy(to + 4 * i, &floats, sizeof floats);
    }
    return i;
}

__attribute__((target("avx,f16c"))) static int64_t narrow_vectors(char *to, const char *from,
                                                                  int64_t count, float limit)
{
    const __m256 sign = _mm256_set1_ps(-0.0f);
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 floats;
        memcpy(&floats, from + 4 * i, sizeof floats);
        __m256 size = _mm256_andnot_ps(sign, floats);
        __m256 finite = _mm256_cmp_ps(size, _mm256_set1_ps(INFINITY), _CMP_LT_OQ);
        __m256 clamped = _mm256_min_ps(size, _mm256_set1_ps(limit));
        size = _mm256_or_ps(_mm256_and_ps(finite, clamped), _mm256_andnot_ps(finite, size));
        floats = _mm256_or_ps(size, _mm256_and_ps(sign, floats));
        __m128i halves = _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT);
        memcpy(to + 2 * i, &halves, sizeof halves);
    }
    return i;
}

#elif defined(__aarch64__)

static bool has_vectors(void)
{
    return true;
}

static int64_t widen_vectors(char *to, const char *from, int64_t count)
{
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        float16x4_t halves;
        memcpy(&halves, from + 2 * i, sizeof halves);
        float32x4_t floats = vcvt_f32_f16(halves);
        memcpy(to + 4 * i, &floats, sizeof floats);
    }
    return i;
}

static int64_t narrow_vectors(char *to, const char *from, int64_t count, float limit)
{
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        float32x4_t floats;
        memcpy(&floats, from + 4 * i, sizeof floats);
        float32x4_t clamped = vmaxq_f32(vminq_f32(floats, vdupq_n_f32(limit)), vdupq_n_f32(-limit));
        uint32x4_t finite = vcaltq_f32(floats, vdupq_n_f32(INFINITY));
        float16x4_t halves = vcvt_f16_f32(vbslq_f32(finite, clamped, floats));
        memcpy(to + 2 * i, &halves, sizeof halves);
    }
    return i;
}

#else

#define has_vectors() false
#define widen_vectors(to, from, count) 0
#define narrow_vectors(to, from, count, limit) 0

#endif

void pm_widen_halves(void *floats, const void *halves, int64_t count)
{
    for (int64_t i = has_vectors() ? widen_vectors(floats, halves, count) : 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, (const char *)halves + 2 * i, sizeof half);
        float value = pm_half_to_float(half);
        memcpy((char *)floats + 4 * i, &value, sizeof value);
    }
}

void pm_narrow_floats(void *halves, const void *floats, int64_t count, bool saturate)
{
    float limit = saturate ? PM_HALF_MAX : INFINITY;
    int64_t i = has_vectors() ? narrow_vectors(halves, floats, count, limit) : 0;
    for (; i < count; i++) {
        float value;
        memcpy(&value, (const char *)floats + 4 * i, sizeof value);
        if (fabsf(value) > limit && isfinite(value))
            value = copysignf(limit, value);
        uint16_t half = pm_float_to_half(value);
        memcpy((char *)halves + 2 * i, &half, sizeof half);
    }
}
