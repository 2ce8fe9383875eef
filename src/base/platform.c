// The POSIX side of base/platform.h.

#include "base/platform.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

#if defined(__APPLE__)
#define CACHE_IN_HOME "Library/Caches"
#else
#define CACHE_IN_HOME ".cache"
#endif

static pumice_status fail_with(pumice_error *err, int code, const char *action, const char *path)
{
    char cause[128];
    if (strerror_r(code, cause, sizeof cause) != 0)
        snprintf(cause, sizeof cause, "error %d", code);
    return pm_fail(err, code == ENOMEM ? PUMICE_OUT_OF_MEMORY : PUMICE_IO_ERROR,
                   "cannot %s \"%.700s\": %s", action, path, cause);
}

static pumice_status map_descriptor(int descriptor, const char *path, pm_mapped_file *file,
                                    pumice_error *err)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return fail_with(err, errno, "read", path);
    if (!S_ISREG(facts.st_mode))
        return pm_fail(err, PUMICE_IO_ERROR, "cannot read \"%.700s\": it is %s", path,
                       S_ISDIR(facts.st_mode) ? "a folder, not a file" : "not a regular file");
    if ((uintmax_t)facts.st_size > PTRDIFF_MAX)
        return fail_with(err, EFBIG, "map", path);
    if (facts.st_size == 0)
        return PUMICE_OK;
    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_with(err, errno, "map", path);
    *file = (pm_mapped_file){data, (size_t)facts.st_size};
    return PUMICE_OK;
}

pumice_status pm_map_file(const char *path, pm_mapped_file *file, pumice_error *err)
{
    *file = (pm_mapped_file){0};
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_with(err, errno, "open", path);
    pumice_status status = map_descriptor(descriptor, path, file, err);
    close(descriptor);
    return status;
}

pumice_status pm_map_descriptor(int descriptor, pm_mapped_file *file, pumice_error *err)
{
    *file = (pm_mapped_file){0};
    return map_descriptor(descriptor, "the descriptor", file, err);
}

static char *mapping_of(const pm_mapped_file *file)
{
    char *start;
    memcpy((void *)&start, (const void *)&file->data, sizeof start);
    return start;
}

void pm_unmap_file(pm_mapped_file *file)
{
    if (file->data)
        munmap(mapping_of(file), file->bytes);
    *file = (pm_mapped_file){0};
}

bool pm_release_pages(const pm_mapped_file *file, const void *data, size_t bytes)
{
    if (!pm_file_holds(file, data, bytes))
        return false;
    size_t offset = (uintptr_t)data - (uintptr_t)file->data;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t first = (offset + page - 1) / page * page, end = (offset + bytes) / page * page;
    if (first < end)
        madvise(mapping_of(file) + first, end - first, MADV_DONTNEED);
    return true;
}

void pm_prefer_huge_pages(void *data, size_t bytes)
{
#if defined(MADV_HUGEPAGE)
    size_t skip = -(uintptr_t)data % PM_HUGE_PAGE;
    if (bytes >= skip + PM_HUGE_PAGE)
        madvise((char *)data + skip, (bytes - skip) / PM_HUGE_PAGE * PM_HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)data;
    (void)bytes;
#endif
}

// Closes the descriptor. Gives 0 or the error's code.
static int write_all(int descriptor, const char *data, size_t bytes, bool durable)
{
    int code = 0;
    while (bytes > 0 && code == 0) {
        ssize_t written = write(descriptor, data, bytes < INT_MAX ? bytes : INT_MAX);
        if (written >= 0) {
            data += written;
            bytes -= (size_t)written;
        } else if (errno != EINTR) {
            code = errno;
        }
    }
    if (code == 0 && durable && fsync(descriptor) != 0)
        code = errno;
    return close(descriptor) != 0 && code == 0 ? errno : code;
}

// Unlike mkstemp, this gives the permissions of any new file. Gives -1 and sets errno on failure.
static int create_beside(const char *path, char temporary[PATH_MAX])
{
    for (;;) {
        if (snprintf(temporary, PATH_MAX, "%s.%llx", path, (unsigned long long)pm_clock_ns()) >=
            PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

static pumice_status replace_file(const char *path, const void *data, size_t bytes, bool durable,
                                  pumice_error *err)
{
    // Writing past this limit would end the process by a signal.
    struct rlimit size;
    if (getrlimit(RLIMIT_FSIZE, &size) == 0 && size.rlim_cur != RLIM_INFINITY &&
        bytes > size.rlim_cur)
        return fail_with(err, EFBIG, "write", path);
    char temporary[PATH_MAX];
    int descriptor = create_beside(path, temporary);
    if (descriptor < 0)
        return fail_with(err, errno, "write", path);
    int code = write_all(descriptor, data, bytes, durable);
    if (code == 0 && rename(temporary, path) != 0)
        code = errno;
    if (code == 0)
        return PUMICE_OK;
    unlink(temporary);
    return fail_with(err, code, "write", path);
}

pumice_status pm_write_file(const char *path, const void *data, size_t bytes, pumice_error *err)
{
    return replace_file(path, data, bytes, false, err);
}

pumice_status pm_save_file(const char *path, const void *data, size_t bytes, pumice_error *err)
{
    return replace_file(path, data, bytes, true, err);
}

static pumice_status make_folder(const char *path, pumice_error *err)
{
    if (mkdir(path, 0777) == 0)
        return PUMICE_OK;
    int code = errno;
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode))
        return PUMICE_OK;
    return fail_with(err, code, "make the folder", path);
}

pumice_status pm_make_folders(const char *path, pumice_error *err)
{
    char parent[PATH_MAX] = "";
    size_t length = strlen(path);
    if (length >= sizeof parent)
        return fail_with(err, ENAMETOOLONG, "make the folder", path);
    for (size_t at = 0; at < length; at++) {
        if (path[at] == '/' && at > 0)
            PM_TRY(make_folder(parent, err));
        parent[at] = path[at];
    }
    return make_folder(path, err);
}

pumice_status pm_real_path(pm_arena *arena, const char *path, const char **real, pumice_error *err)
{
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        return fail_with(err, errno, "open", path);
    *real = pm_arena_copy(arena, resolved, strlen(resolved) + 1);
    return *real ? PUMICE_OK : pm_out_of_memory(err);
}

const char *pm_last_separator(const char *path)
{
    return strrchr(path, '/');
}

// The XDG Base Directory Specification has a relative path ignored.
const char *pm_user_cache_folder(pm_arena *arena)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    if (cache && cache[0] == '/')
        return pm_arena_printf(arena, "%s", cache);
    const char *home = getenv("HOME");
    return home && home[0] == '/' ? pm_arena_printf(arena, "%s/" CACHE_IN_HOME, home) : NULL;
}

uint64_t pm_clock_ns(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void *pm_library_open(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

pm_function pm_library_function(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    pm_function function;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function;
}

void pm_library_close(void *library)
{
    if (library)
        dlclose(library);
}
