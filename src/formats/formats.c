#include "formats/formats.h"

#include <string.h>

#include "formats/mnn/mnn.h"
#include "formats/onnx/onnx.h"

static void read_content(pm_reader *r, pm_bytes file)
{
    if (pm_is_whole_onnx(file)) {
        pm_onnx_read_model(r, file);
        return;
    }
    const char *impostor = pm_recognise_impostor(file);
    if (impostor)
        pm_malformed(r, "not a model: the file is %s", impostor);
    else if (pm_starts_like_mnn(file))
        pm_mnn_read_model(r, file);
    else if (pm_starts_like_onnx(file))
        pm_malformed(r, "the ONNX file is truncated or damaged: it ends after %zu bytes",
                     file.size);
    else
        pm_malformed(r, "not a model: the file is neither ONNX nor MNN");
}

static void start(pm_reader *r, pm_arena *arena, pumice_error *err)
{
    *r = (pm_reader){.err = err, .arena = arena, .scratch = pm_arena_make(&arena->allocator)};
    r->external_files = pm_table_in_arena(&r->scratch);
}

static void start_model(pm_reader *r, pm_model *model, const char *weights_directory,
                        const pumice_allocator *allocator, pumice_error *err)
{
    *model = (pm_model){.arena = pm_arena_make(allocator)};
    start(r, &model->arena, err);
    r->model = model;
    r->directory = weights_directory && !*weights_directory ? "." : weights_directory;
}

static pumice_status finish(pm_reader *r)
{
    pm_arena_release(&r->scratch);
    if (r->status && r->model)
        pm_model_release(r->model);
    return r->status;
}

static const char *folder_of(pm_reader *r, const char *path)
{
    const char *slash = pm_last_separator(path);
    return slash ? pm_keep_string(r, (pm_bytes){(const uint8_t *)path, (size_t)(slash - path) + 1})
                 : ".";
}

pumice_status pm_model_load(pm_model *model, const char *path, const char *weights_directory,
                            bool make_up_weights, const pumice_allocator *allocator,
                            pumice_error *err)
{
    pm_reader r;
    start_model(&r, model, weights_directory, allocator, err);
    r.path = path;
    r.makes_up_weights = make_up_weights;
    if (!r.directory)
        r.directory = folder_of(&r, path);
    pm_bytes file = pm_keep_file(&r, path);
    if (!r.status) {
        read_content(&r, file);
        if (r.status)
            pm_fail_at(err, r.status, "%s", path);
    }
    return finish(&r);
}

pumice_status pm_model_load_memory(pm_model *model, const void *data, size_t bytes,
                                   const char *weights_directory, const pumice_allocator *allocator,
                                   pumice_error *err)
{
    pm_reader r;
    start_model(&r, model, weights_directory, allocator, err);
    read_content(&r, (pm_bytes){data, bytes});
    return finish(&r);
}

pumice_status pm_read_tensor_proto(pm_arena *arena, const void *data, size_t bytes, pm_array *array,
                                   const char **name, pumice_error *err)
{
    pm_reader r;
    start(&r, arena, err);
    pm_bytes message = {data, bytes};
    *array = pm_onnx_read_tensor(&r, message);
    if (name)
        *name = pm_keep_string(&r, pm_onnx_tensor_name(&r, message));
    pumice_status status = finish(&r);
    const char *impostor = status == PUMICE_INVALID_MODEL ? pm_recognise_impostor(message) : NULL;
    return impostor ? pm_fail(err, status, "the data is %s", impostor) : status;
}
