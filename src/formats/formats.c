#include "formats/formats.h"

#include <inttypes.h>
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

static uint64_t choose_limit(pm_reader *r, const char *name, uint64_t asked, uint64_t usual,
                             uint64_t most)
{
    if (asked > most)
        pm_reject(r, PUMICE_INVALID_ARGUMENT, "%s can be at most %" PRIu64, name, most);
    return asked ? asked : usual;
}

static void start(pm_reader *r, pm_arena *arena, pumice_load_options options, pumice_error *err)
{
    *r = (pm_reader){.err = err, .arena = arena, .scratch = pm_arena_make(&arena->allocator)};
    r->external_files = pm_table_in_arena(&r->scratch);
    options.max_nodes = choose_limit(r, "max_nodes", options.max_nodes, PM_MAX_NODES, INT32_MAX);
    options.max_nesting =
        choose_limit(r, "max_nesting", options.max_nesting, PM_MAX_NESTING, PM_MAX_NESTING);
    options.max_expanded_bytes = choose_limit(r, "max_expanded_bytes", options.max_expanded_bytes,
                                              PM_MAX_EXPANDED_BYTES, SIZE_MAX);
    r->options = options;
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

static pm_bytes open_source(pm_reader *r, const pm_model_source *source)
{
    if (source->path)
        return pm_keep_file(r, source->path);
    if (!source->descriptor)
        return (pm_bytes){source->data, source->bytes};
    pm_bytes file = pm_keep_descriptor(r, *source->descriptor);
    if (source->offset > file.size || source->length > file.size - source->offset)
        pm_reject(r, PUMICE_INVALID_ARGUMENT,
                  "%" PRIu64 " bytes at offset %" PRIu64 " lie outside a file of %zu",
                  source->length, source->offset, file.size);
    if (r->status || !file.data)
        return (pm_bytes){0};
    return (pm_bytes){file.data + source->offset,
                      (size_t)(source->length ? source->length : file.size - source->offset)};
}

pumice_status pm_model_load(pm_model *model, const pm_model_source *source,
                            const pumice_load_options *options, pumice_error *err)
{
    *model = (pm_model){.arena = pm_arena_make(options->allocator)};
    pm_reader r;
    start(&r, &model->arena, *options, err);
    r.model = model;
    model->max_nodes = (size_t)r.options.max_nodes;
    r.path = source->path;
    r.makes_up_weights = source->make_up_weights;
    if (options->weights_directory)
        r.directory = *options->weights_directory ? options->weights_directory : ".";
    else if (r.path)
        r.directory = folder_of(&r, r.path);

    pm_bytes file = open_source(&r, source);
    if (!r.status) {
        read_content(&r, file);
        if (r.status && r.path)
            pm_fail_at(err, r.status, "%s", r.path);
    }
    return finish(&r);
}

pumice_status pm_read_tensor_proto(pm_arena *arena, const void *data, size_t bytes, pm_array *array,
                                   const char **name, pumice_error *err)
{
    pm_reader r;
    start(&r, arena, (pumice_load_options){0}, err);
    pm_bytes message = {data, bytes};
    *array = pm_onnx_read_tensor(&r, message);
    if (name)
        *name = pm_keep_string(&r, pm_onnx_tensor_name(&r, message));
    pumice_status status = finish(&r);
    const char *impostor = status == PUMICE_INVALID_MODEL ? pm_recognise_impostor(message) : NULL;
    return impostor ? pm_fail(err, status, "the data is %s", impostor) : status;
}
