// The cache's records: one is read back as it was written, and after any damage it is absent.
//
// The fuzzer sees comparisons, and so can learn the checksum of other data. Such a file is no
// damaged record but a whole one of that data, which writing the data again shows.
#include <glob.h>
#include <string.h>

#include "base/platform.h"
#include "scratch.h"
#include "target.h"
#include "vulkan/device/cache.h"

static const pm_key key = {1, 2};

typedef struct record_file {
    const char *path;
    const uint8_t *data;
    size_t bytes;
} record_file;

static record_file write_record(const pm_vk_cache *cache, pm_arena *arena, const void *data,
                                size_t bytes)
{
    pm_vk_cache_write(cache, arena, "fuzz", key, data, bytes);
    glob_t found;
    pm_mapped_file mapped;
    if (glob(scratch_file("*/*.fuzz").text, 0, NULL, &found) ||
        pm_map_file(found.gl_pathv[0], &mapped, NULL))
        abort();
    record_file file = {pm_arena_copy(arena, found.gl_pathv[0], strlen(found.gl_pathv[0]) + 1),
                        pm_arena_copy(arena, mapped.data, mapped.bytes), mapped.bytes};
    pm_unmap_file(&mapped);
    globfree(&found);
    return file;
}

// Cuts the file to `length`, and flips the bits of `mask` in it.
static record_file damage(pm_arena *arena, record_file file, size_t length, const uint8_t *mask,
                          size_t mask_bytes)
{
    uint8_t *bytes = PM_NEW(arena, uint8_t, length + 1);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (i < file.bytes ? file.data[i] : 0) ^ (i < mask_bytes ? mask[i] : 0);
    if (pm_write_file(file.path, bytes, length, NULL))
        abort();
    return (record_file){file.path, bytes, length};
}

static bool are_equal(record_file a, record_file b)
{
    return a.bytes == b.bytes && memcmp(a.data, b.data, a.bytes) == 0;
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

    record_file written = write_record(&cache, &arena, record, length);
    record_file damaged = damage(&arena, written, data[1], record + length, size - 2 - length);
    const void *read = pm_vk_cache_read(&cache, &arena, "fuzz", key, &bytes);
    if (are_equal(written, damaged) &&
        (!read || bytes != length || memcmp(read, record, length) != 0))
        abort();
    if (read && !are_equal(damaged, write_record(&cache, &arena, read, bytes)))
        abort();
    pm_arena_release(&arena);
    return 0;
}
