// Files of weights beside a model (formats/reader.h).
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "formats/reader.h"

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
    if (location[0] == '/' || location[0] == '\\')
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

// Links may lead anywhere within the folder. Hugging Face's cache links both a model and its
// weights into another folder, so a file right beside the model's real one is allowed too.
static bool really_inside(pm_reader *r, const char *file)
{
    const char *folder = real_path(r, r->directory);
    const char *rest = strstr(file, folder) == file ? file + strlen(folder) : NULL;
    if (rest && (*rest == '/' || strcmp(folder, "/") == 0))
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
    return pm_keep_file(r, path);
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

// A name that leaves the folder never reaches the application, which may well join it to a path.
static pm_bytes open_external(pm_reader *r, const char *location)
{
    pm_key key = pm_string_key(location);
    const pm_bytes *known = pm_table_get(&r->external_files, key);
    if (known)
        return *known;
    if (spelled_outside(location))
        refuse_outside(r, location);
    pm_bytes *file = PM_SCRATCH(r, pm_bytes, 1);
    if (!file)
        return (pm_bytes){0};
    *file = (r->options.find_weights ? ask_application : open_in_directory)(r, location);
    pm_allocated(r, pm_table_put(&r->external_files, key, file));
    return *file;
}

pm_bytes pm_external_bytes(pm_reader *r, const char *location, int64_t offset, int64_t length)
{
    pm_bytes file = open_external(r, location);
    if ((uint64_t)offset > file.size || (uint64_t)length > file.size - (size_t)offset) {
        const char *impostor = pm_recognise_impostor(file);
        pm_malformed(r,
                     "it needs %" PRId64 " bytes at offset %" PRId64
                     " of \"%.300s\", which has %zu bytes and is %s",
                     length, offset, location, file.size, impostor ? impostor : "cut short");
    }
    return r->status || !length ? (pm_bytes){0} : (pm_bytes){file.data + offset, (size_t)length};
}
