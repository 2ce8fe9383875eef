#include "running.h"

#include "base/element.h"
#include "base/shape.h"

enum {
    MOST_STEPS = 40, // programs and iterations of loops
};

// Small positive numbers, which most operators accept as sizes, axes and indices.
static pumice_tensor *make_input(const pumice_value_info *info)
{
    pm_shape shape = {info->rank < 0 ? 0 : info->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = info->shape[axis] < 0 ? 2 : info->shape[axis];
    pumice_type type = info->type ? info->type : PUMICE_FLOAT32;
    pumice_tensor_options options = PUMICE_TENSOR_OPTIONS(.allocator = &little_heap);
    pumice_tensor *tensor;
    if (pumice_tensor_create(type, shape.dims, (size_t)shape.rank, &options, &tensor, NULL))
        return NULL;
    for (int64_t i = 0, count = pm_shape_count(&shape); i < count && i < 1000; i++)
        pm_element_store(type, pumice_tensor_data(tensor), i,
                         pm_scalar_cast((pm_scalar){.i = (i + 1) % 3}, PUMICE_INT32, type));
    return tensor;
}

static int has_run_long(void *user)
{
    fuzzed *f = user;
    return ++f->steps > MOST_STEPS;
}

bool fuzzed_open(fuzzed *f, const uint8_t *data, size_t size)
{
    *f = (fuzzed){.options = PUMICE_SESSION_OPTIONS(.cancelled = has_run_long, .cancelled_user = f,
                                                    .max_operations = 20000000)};
    pumice_load_options loading = PUMICE_LOAD_OPTIONS(.allocator = &little_heap);
    pumice_device_options cpu = PUMICE_DEVICE_OPTIONS(.id = "cpu", .cache_directory = "",
                                                      .allocator = &little_heap, .threads = 1);
    if (pumice_model_load_memory(data, size, &loading, &f->model, NULL) ||
        pumice_model_input_count(f->model) > MOST_TENSORS ||
        pumice_device_open(&cpu, &f->device, NULL))
        return false;
    f->input_count = pumice_model_input_count(f->model);
    for (size_t i = 0; i < f->input_count; i++)
        f->inputs[i] = make_input(pumice_model_input(f->model, i));
    return true;
}

void fuzzed_close(fuzzed *f)
{
    for (size_t i = 0; i < f->input_count; i++)
        pumice_tensor_free(f->inputs[i]);
    pumice_device_free(f->device);
    pumice_model_free(f->model);
}

bool fuzzed_run(fuzzed *f, pumice_model *model)
{
    size_t output_count = pumice_model_output_count(model);
    if (output_count > MOST_TENSORS)
        return false;
    pumice_tensor *outputs[MOST_TENSORS] = {0};
    pumice_session *session;
    pumice_error err = {0};
    pumice_status status = pumice_session_create(f->device, model, &f->options, &session, &err);
    for (int run = 0; run < 2 && !status; run++) {
        f->steps = 0;
        status = pumice_session_run(session, (const pumice_tensor *const *)f->inputs,
                                    f->input_count, outputs, output_count, &err);
    }
    if (status && !err.message[0])
        abort();
    for (size_t i = 0; i < output_count; i++)
        pumice_tensor_free(outputs[i]);
    pumice_session_free(session);
    return !status;
}
