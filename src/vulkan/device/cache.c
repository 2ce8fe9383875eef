#include "vulkan/device/cache.h"

#include <inttypes.h>
#include <string.h>

#include "base/platform.h"
#include "base/text.h"

enum {
    LARGEST_FILE = 64 << 20, // far above any record, so that no damage takes long to find
};

// A file is a checksum and then the data. The sum covers the owner, kind and key too, so a file
// under another's name is as good as damaged.
static pm_key checksum(const pm_vk_cache *cache, const char *kind, pm_key key, const void *data,
                       size_t bytes)
{
    pm_key sum = pm_hash(cache->owner, kind, strlen(kind));
    sum = pm_hash(sum, &key, sizeof key);
    return pm_hash(sum, data, bytes);
}

static const char *owner_folder(const pm_vk_cache *cache, pm_arena *arena)
{
    if (!cache->folder)
        return NULL;
    return pm_arena_printf(arena, "%s/vulkan-%016" PRIx64, cache->folder, cache->owner.low);
}

static const char *record_path(pm_arena *arena, const char *folder, const char *kind, pm_key key)
{
    if (!folder)
        return NULL;
    return pm_arena_printf(arena, "%s/%016" PRIx64 "%016" PRIx64 ".%s", folder, key.high, key.low,
                           kind);
}

const void *pm_vk_cache_read(const pm_vk_cache *cache, pm_arena *arena, const char *kind,
                             pm_key key, size_t *bytes)
{
    const char *path = record_path(arena, owner_folder(cache, arena), kind, key);
    pm_mapped_file file;
    if (!path || pm_map_file(path, &file, NULL) != PUMICE_OK)
        return NULL;

    const void *copy = NULL;
    pm_key stored;
    if (file.bytes >= sizeof stored && file.bytes <= LARGEST_FILE) {
        const char *data = (const char *)file.data + sizeof stored;
        *bytes = file.bytes - sizeof stored;
        memcpy(&stored, file.data, sizeof stored);
        if (pm_key_equal(stored, checksum(cache, kind, key, data, *bytes)))
            copy = pm_arena_copy(arena, data, *bytes);
    }
    if (!copy)
        pm_log(&cache->logger, PUMICE_LOG_WARNING, "the cache's file %s is unusable", path);
    pm_unmap_file(&file);
    return copy;
}

void pm_vk_cache_write(const pm_vk_cache *cache, pm_arena *scratch, const char *kind, pm_key key,
                       const void *data, size_t bytes)
{
    const char *folder = owner_folder(cache, scratch);
    const char *path = record_path(scratch, folder, kind, key);
    char *file = path ? PM_NEW(scratch, char, sizeof(pm_key) + bytes) : NULL;
    if (!file)
        return;

    pm_key sum = checksum(cache, kind, key, data, bytes);
    memcpy(file, &sum, sizeof sum);
    memcpy(file + sizeof sum, data, bytes);
    pumice_error failure;
    if (pm_make_folders(folder, &failure) != PUMICE_OK ||
        pm_write_file(path, file, sizeof sum + bytes, &failure) != PUMICE_OK)
        pm_log(&cache->logger, PUMICE_LOG_WARNING, "nothing is cached: %s", failure.message);
}
