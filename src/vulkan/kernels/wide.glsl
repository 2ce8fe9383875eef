// 64-bit integers as two words, low first, so that no device needs shaderInt64.
#define wide uvec2

wide widen(int x) { return wide(x, x >> 31); }
wide widen(uint x) { return wide(x, 0); }
bool is_negative(wide a) { return int(a.y) < 0; }

wide wide_add(wide a, wide b)
{
    uint carry, low = uaddCarry(a.x, b.x, carry);
    return wide(low, a.y + b.y + carry);
}

wide wide_negate(wide a) { return wide_add(~a, wide(1, 0)); }
wide wide_subtract(wide a, wide b) { return wide_add(a, wide_negate(b)); }
wide wide_abs(wide a) { return is_negative(a) ? wide_negate(a) : a; }

wide wide_multiply(wide a, wide b)
{
    uint high, low;
    umulExtended(a.x, b.x, high, low);
    return wide(low, high + a.x * b.y + a.y * b.x);
}

bool unsigned_less(wide a, wide b) { return a.y == b.y ? a.x < b.x : a.y < b.y; }
bool signed_less(wide a, wide b) { return a.y == b.y ? a.x < b.x : int(a.y) < int(b.y); }

wide wide_shift_left(wide a, wide count)
{
    uint n = count.y == 0 ? count.x : 64;
    return n == 0 ? a : n < 32 ? wide(a.x << n, a.y << n | a.x >> 32 - n) : wide(0, n < 64 ? a.x << n - 32 : 0);
}

wide wide_shift_right(wide a, wide count)
{
    uint n = count.y == 0 ? count.x : 64;
    return n == 0 ? a : n < 32 ? wide(a.x >> n | a.y << 32 - n, a.y >> n) : wide(n < 64 ? a.y >> n - 32 : 0, 0);
}

// The quotient, then the remainder.
uvec4 long_division(wide a, wide b)
{
    if (b == wide(0) || (a.y | b.y) == 0)
        return uvec4(divide(a.x, b.x), 0, remainder_of(a.x, b.x), 0);
    wide rest = wide(0);
    for (int bit = 0; bit < 64; bit++) {
        bool carried = is_negative(rest);
        rest = wide_shift_left(rest, wide(1, 0)) | wide(a.y >> 31, 0);
        a = wide_shift_left(a, wide(1, 0));
        if (carried || !unsigned_less(rest, b)) {
            rest = wide_subtract(rest, b);
            a.x |= 1;
        }
    }
    return uvec4(a, rest);
}

wide signed_divide(wide a, wide b)
{
    wide quotient = long_division(wide_abs(a), wide_abs(b)).xy;
    return is_negative(a ^ b) ? wide_negate(quotient) : quotient;
}

wide signed_remainder(wide a, wide b)
{
    wide rest = long_division(wide_abs(a), wide_abs(b)).zw;
    return is_negative(a) ? wide_negate(rest) : rest;
}

// The bits shifted out stick to the lowest one, so that the conversion rounds only once.
float unsigned_to_float(wide a)
{
    int shift = findMSB(a.y) + 1;
    wide top = wide_shift_right(a, widen(shift));
    return ldexp(float(top.x | uint(wide_shift_left(top, widen(shift)) != a)), shift);
}

float signed_to_float(wide a)
{
    float magnitude = unsigned_to_float(wide_abs(a));
    return is_negative(a) ? -magnitude : magnitude;
}

wide float_to_unsigned(float x)
{
    if (is_nan(x) || x < 1.0 || x >= 18446744073709551616.0)
        return wide(x >= 1.0 && !is_nan(x) ? 0xffffffffu : 0);
    precise float high = floor(x * (1.0 / 4294967296.0)), low = x - high * 4294967296.0;
    return wide(low, high);
}

wide float_to_signed(float x)
{
    wide magnitude = float_to_unsigned(abs(x));
    if (is_negative(magnitude))
        return x < 0.0 ? wide(0, 0x80000000u) : wide(0xffffffffu, 0x7fffffffu);
    return x < 0.0 ? wide_negate(magnitude) : magnitude;
}

// An index within 0..limit-1.
uint clamp_index(wide a, uint limit) { return is_negative(a) ? 0 : a.y > 0 ? limit - 1 : min(a.x, limit - 1); }
