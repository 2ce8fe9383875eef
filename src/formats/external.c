// Files of weights beside a model (formats/reader.h).
#include <inttypes.h>
#include <string.h>

#include "base/integers.h"
#include "base/text.h"
#include "formats/reader.h"

enum {
    SHA1_DIGITS = 40,
};

static pm_bytes keep(pm_reader *r, const char *path, int descriptor)
{
    pm_model *model = r->model;
    if (r->status || !pm_allocated(r, PM_PUSH(r->arena, &model->files, (pm_mapped_file){0})))
        return (pm_bytes){0};
    pm_mapped_file *file = &model->files.items[model->files.count - 1];
    r->status =
        path ? pm_map_file(path, file, r->err) : pm_map_descriptor(descriptor, file, r->err);
    return (pm_bytes){file->data, file->bytes};
}

pm_bytes pm_keep_file(pm_reader *r, const char *path)
{
    return keep(r, path, -1);
}

pm_bytes pm_keep_descriptor(pm_reader *r, int descriptor)
{
    return keep(r, NULL, descriptor);
}

static bool spelled_outside(const char *location)
{
    bool drive = location[0] && location[1] == ':';
    if (location[0] == '/' || location[0] == '\\' || drive)
        return true;
    for (const char *part = location; *part; part += *part != '\0') {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && part[0] == '.' && part[1] == '.')
            return true;
        part += length;
    }
    return false;
}

static const char *real_path(pm_reader *r, const char *path)
{
    const char *real = "/";
    if (pm_allocated(r, path))
        r->status = pm_real_path(&r->scratch, path, &real, r->err);
    return r->status ? "/" : real;
}

// Hugging Face's cache links the files under CACHE/REPOSITORY/snapshots/ to
// CACHE/REPOSITORY/blobs/HASH, or on to CACHE/blobs/XX/HASH. Whoever can name such a file knows
// what it holds.
static bool is_blob_of_snapshot(const char *file, const char *folder)
{
    static const char *const stores[] = {"/blobs/", "/blobs/XX/"};
    const char *hash = strrchr(file, '/') + 1;
    size_t digits = strspn(hash, "0123456789abcdef");
    if (digits < SHA1_DIGITS || hash[digits])
        return false;
    for (size_t k = 0; k < PM_COUNT(stores); k++) {
        ptrdiff_t root = hash - file - (ptrdiff_t)strlen(stores[k]);
        if (root >= 0 && strncmp(file + root, stores[0], strlen(stores[0])) == 0 &&
            strncmp(folder, file, (size_t)root + 1) == 0 && strstr(folder + root, "/snapshots/"))
            return true;
    }
    return false;
}

// Links may lead anywhere within the folder, into a cache's blobs, or right beside the file that
// the model's own path leads to.
static bool really_inside(pm_reader *r, const char *file)
{
    const char *folder = real_path(r, r->directory);
    const char *rest = strstr(file, folder) == file ? file + strlen(folder) : NULL;
    if (rest && (*rest == '/' || strcmp(folder, "/") == 0))
        return true;
    if (is_blob_of_snapshot(file, folder))
        return true;
    if (!r->path)
        return false;
    const char *model = real_path(r, r->path);
    size_t length = (size_t)(strrchr(model, '/') - model) + 1;
    return strncmp(file, model, length) == 0 && !strchr(file + length, '/');
}

static void refuse_outside(pm_reader *r, const char *location)
{
    pm_malformed(r, "its data file \"%.300s\" lies outside the model's folder", location);
}

static pm_bytes open_once(pm_reader *r, const char *name,
                          pm_bytes (*open)(pm_reader *r, const char *name))
{
    pm_key key = pm_string_key(name);
    const pm_bytes *known = pm_table_get(&r->external_files, key);
    if (known)
        return *known;
    pm_bytes *file = PM_SCRATCH(r, pm_bytes, 1);
    if (!file)
        return (pm_bytes){0};
    *file = open(r, name);
    pm_allocated(r, pm_table_put(&r->external_files, key, file));
    return *file;
}

// A process may have only so many mappings, so a file has one however its name is spelled.
static pm_bytes open_in_directory(pm_reader *r, const char *location)
{
    if (!r->directory) {
        pm_reject(r, PUMICE_INVALID_ARGUMENT,
                  "its data is in the file \"%.300s\", but no folder of weights was given",
                  location);
        return (pm_bytes){0};
    }
    const char *path = real_path(r, pm_arena_printf(&r->scratch, "%s/%s", r->directory, location));
    if (!really_inside(r, path))
        refuse_outside(r, location);
    return open_once(r, path, pm_keep_file);
}

static pm_bytes ask_application(pm_reader *r, const char *location)
{
    const void *data = NULL;
    size_t bytes = 0;
    pumice_error error = {0};
    pumice_status status =
        r->options.find_weights(r->options.weights_user, location, &data, &bytes, &error);
    r->status = pm_adopt_failure(status, &error, r->err);
    if (r->status)
        pm_fail_at(r->err, r->status, "finding \"%.300s\"", location);
    return r->status || !data ? (pm_bytes){0} : (pm_bytes){data, bytes};
}

pm_bytes pm_external_bytes(pm_reader *r, const char *location, int64_t offset, int64_t length)
{
    // Such a name never reaches the application either, which may well join it to a path.
    if (spelled_outside(location))
        refuse_outside(r, location);
    pm_bytes file =
        open_once(r, location, r->options.find_weights ? ask_application : open_in_directory);
    if ((uint64_t)offset > file.size || (uint64_t)length > file.size - (size_t)offset) {
        const char *impostor = pm_recognise_impostor(file);
        pm_malformed(r,
                     "it needs %" PRId64 " bytes at offset %" PRId64
                     " of \"%.300s\", which has %zu bytes and is %s",
                     length, offset, location, file.size, impostor ? impostor : "cut short");
    }
    return r->status || !length ? (pm_bytes){0} : (pm_bytes){file.data + offset, (size_t)length};
}
