// Hashes that are wide enough to stand for their content as a key.
#ifndef PUMICE_BASE_HASH_H
#define PUMICE_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pm_key {
    uint64_t low, high;
} pm_key;

// The key of what `seed` stands for, followed by these bytes. Start from (pm_key){0}.
pm_key pm_hash(pm_key seed, const void *data, size_t bytes);

static inline bool pm_key_equal(pm_key a, pm_key b)
{
    return a.low == b.low && a.high == b.high;
}

#endif
