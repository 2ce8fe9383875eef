#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

pm_key pm_hash(pm_key seed, const void *data, size_t bytes)
{
    XXH128_hash_t content = XXH3_128bits(data, bytes);
    uint64_t both[] = {seed.low, seed.high, content.low64, content.high64};
    XXH128_hash_t chained = XXH3_128bits(both, sizeof both);
    return (pm_key){chained.low64, chained.high64};
}
