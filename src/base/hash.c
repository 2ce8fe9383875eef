// SipHash-1-3 with a result of 128 bits, as Aumasson and Bernstein define it. The seed is its key.
#include "base/hash.h"

#include <string.h>

typedef struct state {
    uint64_t a, b, c, d;
} state;

static uint64_t rotated(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline state mixed(state s)
{
    s.a += s.b;
    s.c += s.d;
    s.b = rotated(s.b, 13) ^ s.a;
    s.d = rotated(s.d, 16) ^ s.c;
    s.a = rotated(s.a, 32) + s.d;
    s.c += s.b;
    s.b = rotated(s.b, 17) ^ s.c;
    s.d = rotated(s.d, 21) ^ s.a;
    s.c = rotated(s.c, 32);
    return s;
}

static inline state absorbed(state s, uint64_t word)
{
    s.d ^= word;
    s = mixed(s);
    s.a ^= word;
    return s;
}

static inline uint64_t squeeze(state *s)
{
    *s = mixed(mixed(mixed(*s)));
    return s->a ^ s->b ^ s->c ^ s->d;
}

pm_key pm_hash(pm_key seed, const void *data, size_t bytes)
{
    state s = {seed.low ^ 0x736f6d6570736575, seed.high ^ 0x646f72616e646f6d ^ 0xee,
               seed.low ^ 0x6c7967656e657261, seed.high ^ 0x7465646279746573};
    const unsigned char *input = data;
    size_t at = 0;
    for (uint64_t word; bytes - at >= sizeof word; at += sizeof word) {
        memcpy(&word, input + at, sizeof word);
        s = absorbed(s, word);
    }
    uint64_t last = (uint64_t)bytes << 56;
    for (; at < bytes; at++)
        last |= (uint64_t)input[at] << at % 8 * 8;
    s = absorbed(s, last);

    pm_key key;
    s.c ^= 0xee;
    key.low = squeeze(&s);
    s.b ^= 0xdd;
    key.high = squeeze(&s);
    return key;
}
