// The cache's records: one is read back as it was written, and after any damage it is absent.
#include <glob.h>
#include <string.h>

#include "base/platform.h"
#include "scratch.h"
#include "target.h"
#include "vulkan/device/cache.h"

static const pm_key key = {1, 2};

// Cuts the record's file to `length`, and flips the bits of `mask` in it. Gives whether it changed.
static bool damage(pm_arena *arena, size_t length, const uint8_t *mask, size_t mask_bytes)
{
    glob_t found;
    pm_mapped_file file;
    if (glob(scratch_file("*/*.fuzz").text, 0, NULL, &found) ||
        pm_map_file(found.gl_pathv[0], &file, NULL))
        abort();
    uint8_t *bytes = PM_NEW(arena, uint8_t, length + 1);
    for (size_t i = 0; i < length; i++)
        bytes[i] =
            (i < file.bytes ? ((const uint8_t *)file.data)[i] : 0) ^ (i < mask_bytes ? mask[i] : 0);
    bool changed = length != file.bytes || memcmp(bytes, file.data, length) != 0;
    pm_unmap_file(&file);
    if (pm_write_file(found.gl_pathv[0], bytes, length, NULL))
        abort();
    globfree(&found);
    return changed;
}

// A byte for the record's length and one for the file's, the record, and then the mask.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size - 2 < data[0])
        return 0;
    const uint8_t *record = data + 2;
    size_t length = data[0], bytes = 0;
    scratch_path folder = scratch_file("");
    pm_vk_cache cache = {.folder = folder.text};
    pm_arena arena = pm_arena_make(NULL);

    pm_vk_cache_write(&cache, &arena, "fuzz", key, record, length);
    bool changed = damage(&arena, data[1], record + length, size - 2 - length);
    const void *read = pm_vk_cache_read(&cache, &arena, "fuzz", key, &bytes);
    if (changed ? read != NULL : !read || bytes != length || memcmp(read, record, length) != 0)
        abort();
    pm_arena_release(&arena);
    return 0;
}
