// Small integer helpers.
#ifndef PUMICE_BASE_INTEGERS_H
#define PUMICE_BASE_INTEGERS_H

#include <stdint.h>

#define PM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t pm_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t pm_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

// For a >= 0 and b > 0.
static inline int64_t pm_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t pm_round_up(int64_t a, int64_t multiple)
{
    return pm_ceil_div(a, multiple) * multiple;
}

// For a >= 0 and b >= 0.
static inline int64_t pm_common_divisor(int64_t a, int64_t b)
{
    for (int64_t rest; b != 0; a = b, b = rest)
        rest = a % b;
    return a;
}

#endif
