// What the operating system provides, threads apart: files, folders, the clock and libraries.
#ifndef PUMICE_BASE_PLATFORM_H
#define PUMICE_BASE_PLATFORM_H

#include "base/arena.h"

// A regular file, mapped read-only. `data` is NULL for an empty one.
typedef struct pm_mapped_file {
    const void *data;
    size_t bytes;
} pm_mapped_file;

// The message names the path and the cause. `*file` is zeroed on failure.
pumice_status pm_map_file(const char *path, pm_mapped_file *file, pumice_error *err);

// The whole of a file that is open for reading; on Windows, by the C runtime's descriptor.
pumice_status pm_map_descriptor(int descriptor, pm_mapped_file *file, pumice_error *err);

// Accepts a zeroed file, and leaves one.
void pm_unmap_file(pm_mapped_file *file);

static inline bool pm_file_holds(const pm_mapped_file *file, const void *data, size_t bytes)
{
    size_t offset = (uintptr_t)data - (uintptr_t)file->data;
    return file->data && offset <= file->bytes && bytes <= file->bytes - offset;
}

// Drops the whole pages of this range from memory; reading them brings them back. False, with
// nothing done, unless the range lies in the file.
bool pm_release_pages(const pm_mapped_file *file, const void *data, size_t bytes);

enum {
    PM_HUGE_PAGE = 2 << 20,
};

// Asks for the whole huge pages within this range of the heap to be such, where the system allows.
void pm_prefer_huge_pages(void *data, size_t bytes);

// Writes a temporary file beside `path` and renames it, so a reader sees all of it or none.
pumice_status pm_write_file(const char *path, const void *data, size_t bytes, pumice_error *err);

// Likewise, but the bytes reach the disk first, so that not even a power cut leaves a part of them.
pumice_status pm_save_file(const char *path, const void *data, size_t bytes, pumice_error *err);

// Makes the folder and any missing parents. One that exists is no error.
pumice_status pm_make_folders(const char *path, pumice_error *err);

// The absolute path with every symbolic link followed, in `arena`.
pumice_status pm_real_path(pm_arena *arena, const char *path, const char **real, pumice_error *err);

// What ends the folder in a path; NULL for a bare name.
const char *pm_last_separator(const char *path);

// The user's cache folder, such as ~/.cache, in `arena`; it may not exist yet. NULL when the user
// has none or memory runs out.
const char *pm_user_cache_folder(pm_arena *arena);

// Nanoseconds from an arbitrary start; never goes back.
uint64_t pm_clock_ns(void);

// Cast it to the function's real type.
typedef void (*pm_function)(void);

// Searches the system's library path. Each gives NULL for what is missing; close accepts NULL.
void *pm_library_open(const char *name);
pm_function pm_library_function(void *library, const char *name);
void pm_library_close(void *library);

#endif
