#include "runtime/model_handle.h"

#include "formats/formats.h"
#include "formats/onnx/writer.h"
#include "pumice/training.h"
#include "runtime/arguments.h"

pumice_status pm_model_create(const pumice_allocator *allocator, pumice_model **out,
                              pumice_error *err)
{
    PM_TRY(pm_check_allocator(allocator, err));
    pumice_allocator own = pm_allocator_or_default(allocator);
    *out = pm_allocate(&own, sizeof **out);
    if (!*out)
        return pm_out_of_memory(err);
    **out = (pumice_model){.references = 1, .allocator = own, .content.arena = pm_arena_make(&own)};
    return PUMICE_OK;
}

static pumice_status load(const pm_model_source *source, const pumice_load_options *given,
                          pumice_model **out, pumice_error *err)
{
    pumice_load_options options;
    PM_TRY(pm_read_options(&options, sizeof options, given, err));
    pumice_model *model;
    PM_TRY(pm_model_create(options.allocator, &model, err));
    pumice_status status = pm_model_load(&model->content, source, &options, err);
    if (status == PUMICE_OK)
        *out = model;
    else
        pumice_model_free(model);
    return status;
}

pumice_status pm_load_model_file(const char *path, bool make_up_weights,
                                 const pumice_load_options *options, pumice_model **out,
                                 pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, path, "path");
    return load(&(pm_model_source){path, .make_up_weights = make_up_weights}, options, out, error);
}

pumice_status pumice_model_load(const char *path, const pumice_load_options *options,
                                pumice_model **out, pumice_error *error)
{
    return pm_load_model_file(path, false, options, out, error);
}

pumice_status pumice_model_load_memory(const void *data, size_t bytes,
                                       const pumice_load_options *options, pumice_model **out,
                                       pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, data || bytes == 0, "data");
    return load(&(pm_model_source){.data = data, .bytes = bytes}, options, out, error);
}

pumice_status pumice_model_load_descriptor(int descriptor, uint64_t offset, uint64_t bytes,
                                           const pumice_load_options *options, pumice_model **out,
                                           pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    pm_model_source source = {.descriptor = &descriptor, .offset = offset, .length = bytes};
    return load(&source, options, out, error);
}

pumice_status pumice_model_save(const pumice_model *model, const char *path, pumice_error *error)
{
    PM_REQUIRE(error, model, "model");
    PM_REQUIRE(error, path, "path");
    return pm_onnx_save(&model->content, path, &model->allocator, error);
}

pumice_model *pm_model_retain(pumice_model *model)
{
    model->references++;
    return model;
}

void pumice_model_free(pumice_model *model)
{
    if (!model || --model->references > 0)
        return;
    for (size_t i = 0; i < model->parts.count; i++)
        pumice_model_free(model->parts.items[i]);
    pumice_model_free(model->trained_from);
    pm_model_release(&model->content);
    pumice_allocator allocator = model->allocator;
    pm_release(&allocator, model);
}

size_t pumice_model_input_count(const pumice_model *model)
{
    return model ? model->content.graph.input_count : 0;
}

size_t pumice_model_output_count(const pumice_model *model)
{
    return model ? model->content.graph.output_count : 0;
}

const pumice_value_info *pumice_model_input(const pumice_model *model, size_t index)
{
    return index < pumice_model_input_count(model) ? &model->content.graph.inputs[index].info
                                                   : NULL;
}

const pumice_value_info *pumice_model_output(const pumice_model *model, size_t index)
{
    return index < pumice_model_output_count(model) ? &model->content.graph.outputs[index].info
                                                    : NULL;
}

const char *pumice_model_property(const pumice_model *model, const char *key)
{
    return model && key ? pm_model_property(&model->content, key) : NULL;
}

size_t pumice_model_metadata_count(const pumice_model *model)
{
    return model ? model->content.metadata_count : 0;
}

const char *pumice_model_metadata_key(const pumice_model *model, size_t index)
{
    return index < pumice_model_metadata_count(model) ? model->content.metadata[index].key : NULL;
}

const char *pumice_model_metadata_value(const pumice_model *model, size_t index)
{
    return index < pumice_model_metadata_count(model) ? model->content.metadata[index].value : NULL;
}
