// cmocka with the headers it needs, and what most tests use.
#ifndef PUMICE_TESTS_TESTING_H
#define PUMICE_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/integers.h"

#define assert_contains(text, part)                                 \
    do {                                                            \
        if (!strstr((text), (part)))                                \
            fail_msg("\"%s\" does not contain \"%s\"", text, part); \
    } while (0)

// A repeatable stream of well-mixed numbers. Any `*state` is a seed.
static inline uint32_t random_bits(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U; // Knuth's MMIX generator
    return (uint32_t)(*state >> 32);
}

// From `low` to `high`, both included.
static inline int64_t random_between(uint64_t *state, int64_t low, int64_t high)
{
    return low + (int64_t)((uint64_t)(high - low + 1) * random_bits(state) >> 32);
}

#endif
