// Runs a model through the public API, on vectors of floats.
#ifndef PUMICE_TESTS_RUNNING_H
#define PUMICE_TESTS_RUNNING_H

#include "base/error.h"
#include "pumice/builder.h"
#include "support/testing.h"

enum {
    WIDTH = 4, // of every input and output
};

typedef struct running {
    const char *device; // default: "cpu"
    const pumice_allocator *allocator;
    const pumice_session_options *options;
    float inputs[2][WIDTH];
    float output[WIDTH];
    pumice_error error;
} running;

static inline pumice_value vector_input(pumice_builder *b, const char *name)
{
    return pumice_builder_input(b, name, PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1);
}

static inline pumice_status run_session(running *r, pumice_session *session, size_t input_count)
{
    pumice_tensor *tensors[3] = {0};
    pumice_status status = PUMICE_OK;
    for (size_t i = 0; i < input_count && !status; i++) {
        pumice_tensor_options lent =
            PUMICE_TENSOR_OPTIONS(.data = r->inputs[i], .allocator = r->allocator);
        status = pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1, &lent, &tensors[i],
                                      &r->error);
    }
    if (!status)
        status = pumice_session_run(session, (const pumice_tensor *const *)tensors, input_count,
                                    &tensors[2], 1, &r->error);
    if (!status)
        status = pumice_tensor_read(tensors[2], r->output, sizeof r->output, &r->error);
    for (size_t i = 0; i < PM_COUNT(tensors); i++)
        pumice_tensor_free(tensors[i]);
    return status;
}

// Frees the model as soon as the session has it.
static inline pumice_status run_model(running *r, pumice_model *model)
{
    pumice_device_options options =
        PUMICE_DEVICE_OPTIONS(.id = r->device ? r->device : "cpu", .allocator = r->allocator,
                              .cache_directory = "", .threads = 1);
    pumice_device *device;
    pumice_session *session = NULL;
    size_t input_count = pumice_model_input_count(model);
    pumice_status status = pumice_device_open(&options, &device, &r->error);
    if (!status)
        status = pumice_session_create(device, model, r->options, &session, &r->error);
    pumice_model_free(model);
    if (!status)
        status = run_session(r, session, input_count);
    pumice_session_free(session);
    pumice_device_free(device);
    return status;
}

static inline pumice_builder *start_builder(const pumice_allocator *allocator)
{
    pumice_builder_options options = PUMICE_BUILDER_OPTIONS(.allocator = allocator);
    pumice_builder *b;
    pumice_builder_create(&options, &b, NULL);
    return b;
}

// Frees the builder, which is NULL if it found no memory.
static inline pumice_status finish_builder(pumice_builder *b, pumice_model **out, pumice_error *err)
{
    *out = NULL;
    pumice_status status = b ? pumice_builder_finish(b, out, err) : PUMICE_OUT_OF_MEMORY;
    pumice_builder_free(b);
    return status;
}

static inline pumice_status run_built(running *r, pumice_builder *b)
{
    pumice_model *model;
    PM_TRY(finish_builder(b, &model, &r->error));
    return run_model(r, model);
}

// Skips the test on a machine that lacks the device.
#define assert_gives(r, call, ...)                                                   \
    do {                                                                             \
        pumice_status status_ = (call);                                              \
        if (status_ == PUMICE_DEVICE_ERROR)                                          \
            skip();                                                                  \
        if (status_)                                                                 \
            fail_msg("%s", (r)->error.message);                                      \
        for (size_t i_ = 0; i_ < WIDTH; i_++)                                        \
            assert_float_equal((r)->output[i_], ((float[]){__VA_ARGS__})[i_], 1e-5); \
    } while (0)

#endif
