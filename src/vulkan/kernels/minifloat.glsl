// Floats narrower than float32, kept as float32. The formats are those of base/minifloat.h.

float decode_minifloat(uint code, int mantissa_bits, int bias, uint sign_bit, uint largest, uint nan,
                       bool has_infinity)
{
    uint magnitude = code & (sign_bit - 1), one = 1u << mantissa_bits;
    int exponent = int(magnitude >> mantissa_bits);
    float value = ldexp(float(exponent > 0 ? one + magnitude % one : magnitude),
                        max(exponent, 1) - bias - mantissa_bits);
    if (magnitude > largest || (nan == sign_bit && code == nan))
        value = has_infinity && magnitude == largest + 1 ? INFINITY : NAN;
    return uintBitsToFloat(floatBitsToUint(value) | ((code & sign_bit) != 0 ? 0x80000000u : 0));
}

// To nearest even. `overflow` is what lies past `largest`, and `not_a_number` what NaN becomes.
float round_minifloat(float x, int mantissa_bits, int bias, float largest, float overflow,
                      float not_a_number)
{
    uint bits = magnitude_bits(x), dropped = 23 - mantissa_bits;
    float rounded = uintBitsToFloat((bits + (1u << dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped << dropped);
    if (bias < 127 && bits >> 23 <= 127 - bias) // subnormal in the narrow format
        rounded = ldexp(roundEven(ldexp(abs(x), mantissa_bits + bias - 1)), 1 - bias - mantissa_bits);
    if (floatBitsToUint(rounded) > floatBitsToUint(largest))
        rounded = overflow;
    return is_nan(x) ? not_a_number : with_sign(rounded, x);
}

float decode_e8m0(uint code)
{
    return code == 255 ? NAN : uintBitsToFloat(code == 0 ? 0x400000u : code << 23);
}

float round_e8m0(float x)
{
    uint bits = floatBitsToUint(x);
    return bits == 0 || bits >= 0x7f800000u ? NAN : decode_e8m0(bits + 0x400000u >> 23);
}
