// Loading, planning and running on the CPU, through the public API.
#include "base/element.h"
#include "base/shape.h"
#include "target.h"

enum {
    MOST_TENSORS = 16,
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

static void run(pumice_session *session, const pumice_model *model)
{
    size_t input_count = pumice_model_input_count(model);
    size_t output_count = pumice_model_output_count(model);
    if (input_count > MOST_TENSORS || output_count > MOST_TENSORS)
        return;
    pumice_tensor *inputs[MOST_TENSORS] = {0}, *outputs[MOST_TENSORS] = {0};
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = make_input(pumice_model_input(model, i));
    pumice_error err;
    pumice_session_run(session, (const pumice_tensor *const *)inputs, input_count, outputs,
                       output_count, &err);
    for (size_t i = 0; i < MOST_TENSORS; i++) {
        pumice_tensor_free(inputs[i]);
        pumice_tensor_free(outputs[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    pumice_load_options loading = PUMICE_LOAD_OPTIONS(.allocator = &little_heap);
    pumice_device_options cpu = PUMICE_DEVICE_OPTIONS(.id = "cpu", .cache_directory = "",
                                                      .allocator = &little_heap, .threads = 1);
    pumice_model *model = NULL;
    pumice_device *device = NULL;
    pumice_session *session = NULL;
    if (!pumice_model_load_memory(data, size, &loading, &model, NULL) &&
        !pumice_device_open(&cpu, &device, NULL) &&
        !pumice_session_create(device, model, NULL, &session, NULL))
        run(session, model);
    pumice_session_free(session);
    pumice_device_free(device);
    pumice_model_free(model);
    return 0;
}
