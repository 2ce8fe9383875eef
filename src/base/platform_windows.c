// The Windows side of base/platform.h. Paths are UTF-8, and those that it returns use '/'.

#include "base/platform.h"

#include <io.h>
#include <stdio.h>
#include <string.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/error.h"
#include "base/text.h"

enum {
    PATH_UNITS = 4096,
    PATH_BYTES = 3 * PATH_UNITS,
    SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
};

static pumice_status fail_with(pumice_error *err, DWORD code, const char *action, const char *path)
{
    WCHAR wide[128];
    char cause[sizeof wide * 2];
    DWORD flags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    if (!FormatMessageW(flags, NULL, code, 0, wide, ARRAYSIZE(wide), NULL) ||
        !WideCharToMultiByte(CP_UTF8, 0, wide, -1, cause, sizeof cause, NULL, NULL))
        snprintf(cause, sizeof cause, "error %lu", code);
    return pm_fail(err, code == ERROR_NOT_ENOUGH_MEMORY ? PUMICE_OUT_OF_MEMORY : PUMICE_IO_ERROR,
                   "cannot %s \"%.700s\": %s", action, path, cause);
}

// Like the functions of Windows, it leaves the cause of a failure to GetLastError.
static bool widen(const char *path, WCHAR wide[PATH_UNITS])
{
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, PATH_UNITS) != 0;
}

// NULL when memory runs out.
static const char *narrow(pm_arena *arena, const WCHAR *wide)
{
    char path[PATH_BYTES] = "";
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, sizeof path, NULL, NULL);
    for (char *separator = path; (separator = strchr(separator, '\\')) != NULL;)
        *separator = '/';
    return pm_arena_printf(arena, "%s", path);
}

// Opens a file or a folder.
static HANDLE open_existing(const char *path, DWORD access)
{
    WCHAR wide[PATH_UNITS];
    if (!widen(path, wide))
        return INVALID_HANDLE_VALUE;
    return CreateFileW(wide, access, SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS,
                       NULL);
}

static pumice_status map_handle(HANDLE handle, const char *path, pm_mapped_file *file,
                                pumice_error *err)
{
    BY_HANDLE_FILE_INFORMATION facts;
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileInformationByHandle(handle, &facts))
        return pm_fail(err, PUMICE_IO_ERROR, "cannot read \"%.700s\": it is not a regular file",
                       path);
    if (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)
        return pm_fail(err, PUMICE_IO_ERROR, "cannot read \"%.700s\": it is a folder, not a file",
                       path);
    uint64_t bytes = (uint64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow;
    if (bytes > PTRDIFF_MAX)
        return fail_with(err, ERROR_FILE_TOO_LARGE, "map", path);
    if (bytes == 0)
        return PUMICE_OK;

    HANDLE mapping = CreateFileMappingW(handle, NULL, PAGE_READONLY, 0, 0, NULL);
    const void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
    pumice_status status = data ? PUMICE_OK : fail_with(err, GetLastError(), "map", path);
    if (mapping)
        CloseHandle(mapping); // The view keeps it alive.
    *file = (pm_mapped_file){data, data ? (size_t)bytes : 0};
    return status;
}

pumice_status pm_map_file(const char *path, pm_mapped_file *file, pumice_error *err)
{
    *file = (pm_mapped_file){0};
    HANDLE handle = open_existing(path, GENERIC_READ);
    if (handle == INVALID_HANDLE_VALUE)
        return fail_with(err, GetLastError(), "open", path);
    pumice_status status = map_handle(handle, path, file, err);
    CloseHandle(handle);
    return status;
}

pumice_status pm_map_descriptor(int descriptor, pm_mapped_file *file, pumice_error *err)
{
    *file = (pm_mapped_file){0};
    if (descriptor < 0) // the C runtime would end the process
        return fail_with(err, ERROR_INVALID_HANDLE, "read", "the descriptor");
    return map_handle((HANDLE)_get_osfhandle(descriptor), "the descriptor", file, err);
}

void pm_unmap_file(pm_mapped_file *file)
{
    if (file->data)
        UnmapViewOfFile(file->data);
    *file = (pm_mapped_file){0};
}

bool pm_release_pages(const pm_mapped_file *file, const void *data, size_t bytes)
{
    if (!pm_file_holds(file, data, bytes))
        return false;
    // Unlocking pages that are not locked reports an error, and takes them out of the working set.
    VirtualUnlock((void *)data, bytes);
    return true;
}

// Windows gives large pages only as memory is allocated, and only to privileged processes.
void pm_prefer_huge_pages(void *data, size_t bytes)
{
    (void)data;
    (void)bytes;
}

// Closes the handle. Gives 0 or the error's code.
static DWORD write_all(HANDLE handle, const char *data, size_t bytes, bool durable)
{
    DWORD code = 0;
    for (DWORD written = 0; bytes > 0 && code == 0; data += written, bytes -= written)
        if (!WriteFile(handle, data, bytes < MAXLONG ? (DWORD)bytes : MAXLONG, &written, NULL))
            code = GetLastError();
    if (code == 0 && durable && !FlushFileBuffers(handle))
        code = GetLastError();
    return !CloseHandle(handle) && code == 0 ? GetLastError() : code;
}

static pumice_status replace_file(const char *path, const void *data, size_t bytes, bool durable,
                                  pumice_error *err)
{
    // No two running threads have the same id, even in different processes. A name that is cut
    // short here is still too long for widen.
    char name[PATH_BYTES + 16];
    snprintf(name, sizeof name, "%s.%lu", path, GetCurrentThreadId());
    WCHAR target[PATH_UNITS], temporary[PATH_UNITS];
    HANDLE handle = INVALID_HANDLE_VALUE;
    if (widen(path, target) && widen(name, temporary))
        handle = CreateFileW(temporary, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    if (handle == INVALID_HANDLE_VALUE)
        return fail_with(err, GetLastError(), "write", path);

    DWORD code = write_all(handle, data, bytes, durable);
    if (code == 0 && !MoveFileExW(temporary, target, MOVEFILE_REPLACE_EXISTING))
        code = GetLastError();
    if (code == 0)
        return PUMICE_OK;
    DeleteFileW(temporary);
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

pumice_status pm_make_folders(const char *path, pumice_error *err)
{
    WCHAR wide[PATH_UNITS];
    if (!widen(path, wide))
        return fail_with(err, GetLastError(), "make the folder", path);
    // A drive or a share cannot be made. Where a failure matters, the last step fails too.
    for (WCHAR *at = wide; (at = wcspbrk(at, L"/\\")) != NULL; *at++ = L'\\') {
        *at = L'\0';
        CreateDirectoryW(wide, NULL);
    }
    if (CreateDirectoryW(wide, NULL))
        return PUMICE_OK;
    DWORD code = GetLastError(), attributes = GetFileAttributesW(wide);
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY))
        return PUMICE_OK;
    return fail_with(err, code, "make the folder", path);
}

pumice_status pm_real_path(pm_arena *arena, const char *path, const char **real, pumice_error *err)
{
    HANDLE handle = open_existing(path, 0);
    if (handle == INVALID_HANDLE_VALUE)
        return fail_with(err, GetLastError(), "open", path);
    WCHAR wide[PATH_UNITS];
    DWORD length = GetFinalPathNameByHandleW(handle, wide, PATH_UNITS, FILE_NAME_NORMALIZED);
    DWORD code = length ? ERROR_FILENAME_EXCED_RANGE : GetLastError();
    CloseHandle(handle);
    if (length == 0 || length >= PATH_UNITS)
        return fail_with(err, code, "open", path);

    // The result is \\?\C:\file or \\?\UNC\server\share\file, in which '/' would not separate.
    WCHAR *plain = wide + wcslen(L"\\\\?\\");
    if (wcsncmp(plain, L"UNC\\", 4) == 0) {
        plain += 2;
        *plain = L'\\';
    }
    *real = narrow(arena, plain);
    return *real ? PUMICE_OK : pm_out_of_memory(err);
}

const char *pm_last_separator(const char *path)
{
    const char *slash = strrchr(path, '/'), *backslash = strrchr(slash ? slash : path, '\\');
    return backslash ? backslash : slash;
}

const char *pm_user_cache_folder(pm_arena *arena)
{
    WCHAR wide[PATH_UNITS];
    DWORD length = GetEnvironmentVariableW(L"LOCALAPPDATA", wide, PATH_UNITS);
    return length > 0 && length < PATH_UNITS ? narrow(arena, wide) : NULL;
}

uint64_t pm_clock_ns(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    uint64_t ticks = (uint64_t)now.QuadPart, per_second = (uint64_t)rate.QuadPart;
    return ticks / per_second * 1000000000 + ticks % per_second * 1000000000 / per_second;
}

// The default folders leave out the current one, where anyone may have put a library.
void *pm_library_open(const char *name)
{
    WCHAR wide[PATH_UNITS];
    return widen(name, wide) ? LoadLibraryExW(wide, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) : NULL;
}

pm_function pm_library_function(void *library, const char *name)
{
    return (pm_function)GetProcAddress(library, name);
}

void pm_library_close(void *library)
{
    if (library)
        FreeLibrary(library);
}
