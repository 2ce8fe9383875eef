// Scalar operations, with the results that C gives where GLSL leaves them open.

// Runs a statement for each lane j of a vector.
#define EACH_LANE(statement) { const uint j = 0; statement; } { const uint j = 1; statement; } { const uint j = 2; statement; } { const uint j = 3; statement; }

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

uint ceil_div(uint a, uint b) { return (a + b - 1) / b; }

// An index that stays below `size`. Blocks that divide the size never pass it.
uint within(uint index, uint size, uint block) { return size % block == 0 ? index : min(index, size - 1); }

// A compiler may assume that floats are finite, but not that of their bits.
uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7fffffffu; }
bool is_nan(float x) { return magnitude_bits(x) > 0x7f800000u; }
bool neither_nan(float a, float b) { return max(magnitude_bits(a), magnitude_bits(b)) <= 0x7f800000u; }
bool is_finite(float x) { return magnitude_bits(x) < 0x7f800000u; }

float with_sign(float magnitude, float from)
{
    return uintBitsToFloat(magnitude_bits(magnitude) | floatBitsToUint(from) & 0x80000000u);
}

float min_of(float a, float b) { return a < b || is_nan(a) ? a : b; }
float max_of(float a, float b) { return a > b || is_nan(a) ? a : b; }

float unless_nan(float x, float witness) { return is_nan(witness) ? witness : x; }

vec4 unless_nan(vec4 x, vec4 witness)
{
    EACH_LANE(x[j] = unless_nan(x[j], witness[j]))
    return x;
}

// One correction makes the quotient exact where it can be, which matters before rounding.
float divide_exactly(float a, float b)
{
    precise float rough = a / b;
    precise float fine = rough + fma(-rough, b, a) / b;
    return is_finite(fine) && fine != 0.0 ? fine : rough;
}

float sqrt_of(float x) { return x < 0.0 ? NAN : sqrt(x); }
float sigmoid_of(float x) { return 1.0 / (1.0 + exp(-x)); }

float log_of(float x)
{
    if (!(x > 0.0 && is_finite(x)))
        return x == 0.0 ? -INFINITY : x < 0.0 ? NAN : x;
    // Near 1 the built-in promises only a small absolute error.
    float s = (x - 1.0) / (x + 1.0), s2 = s * s;
    return x > 0.82 && x < 1.22 ? 2.0 * s * (1.0 + s2 * (1.0 / 3.0 + s2 * (0.2 + s2 / 7.0))) : log(x);
}

float tanh_of(float x)
{
    float x2 = x * x;
    float small = x * (1.0 + x2 * (-1.0 / 3.0 + x2 * (2.0 / 15.0 - x2 * (17.0 / 315.0))));
    float e = exp(-2.0 * abs(x));
    return x2 < 0.04 ? small : with_sign((1.0 - e) / (1.0 + e), x);
}

// Abramowitz and Stegun 7.1.26, and the Taylor series where that would cancel.
float erf_of(float x)
{
    float x2 = x * x, t = 1.0 / (1.0 + 0.3275911 * abs(x));
    float small = x * (1.1283792 + x2 * (-0.37612639 + x2 * 0.11283792));
    float tail = t * (0.25482959 + t * (-0.28449674 + t * (1.4214137 + t * (-1.453152 + t * 1.0614054))));
    return x2 < 0.02 ? small : with_sign(1.0 - tail * exp(-x2), x);
}

// The fraction of x / (2 pi), in units of 2^-32, for |x| >= 1. x is an integer times a power of two,
// so only 64 bits of 1 / (2 pi) matter, and its exponent says which.
uint phase_of(float x)
{
    const uint inverse[] = {0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u};
    uint first = (magnitude_bits(x) >> 23) - 118, word = first / 32, shift = first % 32;
    uvec3 words = uvec3(inverse[word], inverse[word + 1], inverse[word + 2]);
    uvec2 bits = words.xy << shift | words.yz >> 1 >> 31 - shift;
    uint integer = floatBitsToUint(x) & 0x7fffffu | 0x800000u, high, low;
    umulExtended(integer, bits.y, high, low);
    uint phase = integer * bits.x + high;
    return x < 0.0 ? 0 - phase : phase;
}

// sin(x + quarters * pi / 2). The built-ins are coarse, and only defined within +-pi.
float shifted_sine(float x, int quarters)
{
    precise float r;
    int quadrant = quarters;
    if (abs(x) <= 8192.0) { // the first two products are then exact
        float turns = roundEven(x * 0.63661977);
        r = fma(turns, -1.5703125, x);
        r = fma(turns, -4.837512969970703125e-4, r);
        r = fma(turns, -7.5497899548918822e-8, r);
        quadrant += int(turns);
    } else {
        uint phase = phase_of(x), turns = phase + (1u << 29) >> 30;
        r = float(int(phase - (turns << 30))) * (6.2831853 / 4294967296.0);
        quadrant += int(turns);
    }
    float r2 = r * r;
    float sine = r * (1.0 + r2 * (-1.0 / 6.0 + r2 * (1.0 / 120.0 + r2 * (-1.0 / 5040.0 + r2 / 362880.0))));
    float cosine = 1.0 + r2 * (-0.5 + r2 * (1.0 / 24.0 + r2 * (-1.0 / 720.0 + r2 / 40320.0)));
    float value = clamp((quadrant & 1) == 0 ? sine : cosine, -1.0, 1.0);
    return !is_finite(x) ? NAN : (quadrant & 2) == 0 ? value : -value;
}

float sin_of(float x) { return shifted_sine(x, 0); }
float cos_of(float x) { return shifted_sine(x, 1); }

// The built-in may be 4096 units in the last place off. This takes away the nearest multiple of
// pi / 4, and sums the Taylor series for the rest.
float atan_of(float x)
{
    float size = abs(x), eighths = size > 2.4142136 ? 2.0 : size > 0.41421356 ? 1.0 : 0.0;
    float t = eighths == 2.0 ? -1.0 / size : (size - eighths) / (1.0 + size * eighths), sum = 0.0;
    [[unroll]] for (int power = 15; power > 0; power -= 2)
        sum = 1.0 / float(power) - t * t * sum;
    return with_sign(eighths * 0.78539816 + t * sum, x);
}

float pow_of(float x, float y)
{
    if (y == 0.0 || x == 1.0 || (x == -1.0 && !is_finite(y) && !is_nan(y)))
        return 1.0;
    bool whole = floor(y) == y;
    if (is_nan(x) || is_nan(y) || (x < 0.0 && is_finite(x) && !whole))
        return NAN;
    float magnitude = 1.0, base = abs(x);
    if (x == 0.0 || !is_finite(x)) {
        magnitude = (x == 0.0) == (y < 0.0) ? INFINITY : 0.0;
    } else if (whole && y > 0.0 && y < 64.0) { // exact for small integers
        [[unroll]] for (int bit = 0; bit < 6; bit++, base *= base)
            magnitude *= (int(y) >> bit & 1) == 1 ? base : 1.0;
    } else if (abs(y) < 64.0) {
        magnitude = exp2(y * log2(base));
    } else { // y would magnify the built-in's error near 1
        magnitude = exp(y * log_of(base));
    }
    return whole && floor(y * 0.5) != y * 0.5 ? with_sign(magnitude, x) : magnitude;
}

// Subtracts the largest power-of-two multiple that fits, which is always exact.
float remainder_of(float x, float y)
{
    if (!is_finite(x) || is_nan(y) || y == 0.0)
        return NAN;
    precise float rest = abs(x);
    for (int bits = 0; bits < 280 && rest >= abs(y); bits++) {
        int exponent, unused;
        frexp(rest, exponent);
        float multiple = ldexp(2.0 * frexp(abs(y), unused), exponent - 1);
        rest -= multiple > rest ? multiple * 0.5 : multiple;
    }
    return with_sign(rest, x);
}

uint divide(uint a, uint b) { return b == 0 ? 0 : a / b; }
uint remainder_of(uint a, uint b) { return b == 0 ? 0 : a % b; }

int divide(int a, int b)
{
    int quotient = int(divide(uint(abs(a)), uint(abs(b))));
    return (a ^ b) < 0 ? -quotient : quotient;
}

int remainder_of(int a, int b)
{
    int rest = int(remainder_of(uint(abs(a)), uint(abs(b))));
    return a < 0 ? -rest : rest;
}

int to_int(float x)
{
    return is_nan(x) ? 0 : x >= 2147483648.0 ? 0x7fffffff : int(max(x, -2147483648.0));
}

uint to_uint(float x)
{
    return is_nan(x) ? 0 : x >= 4294967296.0 ? 0xffffffffu : uint(max(x, 0.0));
}

vec4 unpack_halves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }
uvec2 pack_halves(vec4 v) { return uvec2(packHalf2x16(v.xy), packHalf2x16(v.zw)); }

// To the nearest even of 11 bits. In integers, since a compiler may drop a pack that an unpack follows.
vec4 to_half_precision(vec4 v)
{
    uvec4 bits = floatBitsToUint(v);
    return unless_nan(uintBitsToFloat(bits + 0xfffu + (bits >> 13 & 1u) & ~0x1fffu), v);
}

// Clears all but the first `count` halves, of which there is at least one.
uint half_mask(uint count, uint word) { return count > 2 * word + 1 ? ~0u : count > 2 * word ? 0xffffu : 0u; }
uvec2 first_halves(uvec2 words, uint count) { return words & uvec2(half_mask(count, 0), half_mask(count, 1)); }
uvec4 first_halves(uvec4 words, uint count) { return uvec4(first_halves(words.xy, count), words.zw & uvec2(half_mask(count, 2), half_mask(count, 3))); }
