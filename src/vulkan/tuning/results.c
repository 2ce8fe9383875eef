#include "vulkan/tuning/results.h"

static const char *const record_kind = "tuning";

bool pm_vk_recall(pm_vk_device *device, pm_key key, pm_vk_result *result)
{
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    const pm_vk_result *kept = pm_table_get(&device->tunings, key);
    if (kept)
        *result = *kept;
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    if (kept)
        return true;

    pm_arena scratch = pm_arena_make(&device->allocator);
    size_t bytes = 0;
    const pm_vk_result *stored =
        pm_vk_cache_read(&device->cache, &scratch, record_kind, key, &bytes);
    bool found = stored && bytes == sizeof *stored && stored->effort <= PUMICE_TUNING_FULL;
    if (found)
        *result = *stored;
    pm_arena_release(&scratch);
    return found;
}

pumice_status pm_vk_remember(pm_vk_device *device, pm_key key, const pm_vk_result *result,
                             pumice_error *err)
{
    pm_arena scratch = pm_arena_make(&device->allocator);
    pm_vk_cache_write(&device->cache, &scratch, record_kind, key, result, sizeof *result);
    pm_arena_release(&scratch);

    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    pm_vk_result *kept = pm_table_get(&device->tunings, key);
    if (!kept) {
        kept = pm_allocate(&device->allocator, sizeof *kept);
        if (kept && !pm_table_put(&device->tunings, key, kept)) {
            pm_release(&device->allocator, kept);
            kept = NULL;
        }
    }
    if (kept)
        *kept = *result;
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    return kept ? PUMICE_OK : pm_out_of_memory(err);
}

void pm_vk_forget_all(pm_vk_device *device)
{
    size_t cursor = 0;
    for (const pm_table_entry *entry; (entry = pm_table_next(&device->tunings, &cursor));)
        pm_release(&device->allocator, entry->value);
    pm_table_release(&device->tunings);
}
