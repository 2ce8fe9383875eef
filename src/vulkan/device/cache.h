// Records on disk, a file each, so that racing processes need no lock and lose none of each
// other's. They are derived data: one that cannot be read or written is simply absent. Any thread
// may call.
#ifndef PUMICE_VULKAN_DEVICE_CACHE_H
#define PUMICE_VULKAN_DEVICE_CACHE_H

#include "base/arena.h"
#include "base/hash.h"
#include "base/log.h"

typedef struct pm_vk_cache {
    const char *folder; // NULL keeps nothing
    pm_key owner;       // the device, its driver and all else that a record is only valid for
    pm_logger logger;
} pm_vk_cache;

// `kind` is the file's extension. The data lives in `arena`; NULL if absent, damaged or foreign.
const void *pm_vk_cache_read(const pm_vk_cache *cache, pm_arena *arena, const char *kind,
                             pm_key key, size_t *bytes);
void pm_vk_cache_write(const pm_vk_cache *cache, pm_arena *scratch, const char *kind, pm_key key,
                       const void *data, size_t bytes);

#endif
