// The vector layer. Arithmetic and comparisons are the compiler's own vector operators; the file of
// each instruction set defines LANES before including this, and then the functions declared here.
#ifndef PUMICE_CPU_ISA_VECTOR_H
#define PUMICE_CPU_ISA_VECTOR_H

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "cpu/isa.h"

#define INLINE static inline __attribute__((always_inline))
// For loops over registers. A sanitizer's checks would make the unrolled code slow to compile.
#if defined(__SANITIZE_ADDRESS__)
#define UNROLLED_FOR for
#else
#define UNROLLED_FOR _Pragma("GCC unroll 36") for
#endif

// For a function whose loops need nearly every register. By default GCC assigns them loop by loop,
// and then spills where the assignments differ.
#if defined(__clang__)
#define CROWDED
#else
#define CROWDED __attribute__((optimize("ira-region=one")))
#endif

// A cast between these keeps the bits. A comparison gives an ivec of -1 and 0.
typedef float vec __attribute__((vector_size(LANES * 4)));
typedef int32_t ivec __attribute__((vector_size(LANES * 4)));
typedef uint32_t uvec __attribute__((vector_size(LANES * 4)));
typedef uint8_t byte_pair __attribute__((vector_size(LANES * 2))); // a byte a lane, of two vectors
typedef uint16_t halves __attribute__((vector_size(LANES * 2)));   // 16-bit floats of some format

// a * b + c, with one rounding or two.
INLINE vec vec_fma(vec a, vec b, vec c);
// The same for a running sum, which stays in its register. Left to choose, compilers move the sums
// of an unrolled loop around until some spill.
INLINE vec vec_accumulate(vec a, vec b, vec sum);
// Widens LANES unsigned bytes; and narrows lanes that are within 0..255.
INLINE ivec vec_load_bytes(const uint8_t *from);
INLINE byte_pair vec_to_bytes(ivec first, ivec second);
INLINE vec vec_sqrt(vec x);
INLINE vec vec_floor(vec x);
INLINE vec vec_round(vec x); // ties to even

// A NaN `x` stays. What a NaN `limit` gives is left open.
INLINE vec vec_at_least(vec x, vec limit);
INLINE vec vec_at_most(vec x, vec limit);

INLINE vec vec_select(ivec mask, vec if_set, vec if_clear);

// The first `count` lanes, where 0 < count < LANES. The others load as zero.
INLINE vec vec_load_part(const float *from, int64_t count);
INLINE void vec_store_part(float *to, vec x, int64_t count);

// Loads, stores and splats move any 32 bits unchanged.
INLINE vec vec_load(const float *from)
{
    vec x;
    memcpy(&x, from, sizeof(x));
    return x;
}

INLINE void vec_store(float *to, vec x)
{
    memcpy(to, &x, sizeof(x));
}

INLINE vec vec_load_splat(const float *from)
{
    int32_t bits;
    memcpy(&bits, from, sizeof(bits));
    return (vec)((ivec){0} + bits);
}

INLINE vec vec_splat(float x)
{
    return vec_load_splat(&x);
}

INLINE vec vec_load_up_to(const float *from, int64_t count)
{
    return count >= LANES ? vec_load(from) : vec_load_part(from, count);
}

INLINE ivec vec_load_bytes_up_to(const uint8_t *from, int64_t count)
{
    if (count >= LANES)
        return vec_load_bytes(from);
    uint8_t some[LANES] = {0};
    UNROLLED_FOR (int size = LANES / 2; size > 0; size /= 2) {
        if (count & size)
            memcpy(some + (count & -2 * size), from + (count & -2 * size), (size_t)size);
    }
    return vec_load_bytes(some);
}

// In pieces of fixed sizes, since a call would spill every register.
INLINE void store_bytes_up_to(uint8_t *to, byte_pair x, int64_t count)
{
    if (count >= 2 * LANES) {
        memcpy(to, &x, sizeof(x));
        return;
    }
    const byte_pair copy = x;
    const uint8_t *from = (const uint8_t *)&copy;
    UNROLLED_FOR (int size = LANES; size > 0; size /= 2) {
        if (count & size)
            memcpy(to + (count & -2 * size), from + (count & -2 * size), (size_t)size);
    }
}

INLINE void vec_store_up_to(float *to, vec x, int64_t count)
{
    if (count >= LANES)
        vec_store(to, x);
    else
        vec_store_part(to, x, count);
}

#endif
