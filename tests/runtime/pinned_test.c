// Tensors in host memory that a device can reach.
#include "pumice/diagnostics.h"
#include "runtime/running.h"
#include "support/faulty_heap.h"

static pumice_device *open_device(const char *id, bool clamped)
{
    pumice_device_options options = PUMICE_DEVICE_OPTIONS(.id = id, .cache_directory = "");
    pumice_test_modes modes = {.validation = true, .guaranteed_limits = clamped};
    pumice_device *device;
    if (pumice_device_open_in_modes(&options, &modes, &device, NULL) == PUMICE_DEVICE_ERROR)
        skip();
    return device;
}

static pumice_tensor *pinned(pumice_device *device, int64_t length)
{
    pumice_tensor_options options =
        PUMICE_TENSOR_OPTIONS(.device = device, .flags = PUMICE_TENSOR_PINNED);
    pumice_tensor *tensor;
    assert_false(pumice_tensor_create(PUMICE_FLOAT32, &length, 1, &options, &tensor, NULL));
    return tensor;
}

// Gives x - max(x), and x == x, in bytes that the device stores as words.
static pumice_session *open_session(pumice_device *device)
{
    pumice_builder *b = start_builder(NULL);
    pumice_value x = pumice_builder_input(b, "x", PUMICE_FLOAT32, &(int64_t){-1}, 1);
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "Sub", x, PUMICE_APPLY(b, "ReduceMax", x)));
    pumice_builder_output(b, "finite", PUMICE_APPLY(b, "Equal", x, x));
    pumice_model *model;
    pumice_session *session;
    assert_false(finish_builder(b, &model, NULL));
    assert_false(pumice_session_create(device, model, NULL, &session, NULL));
    pumice_model_free(model);
    return session;
}

// Each run has new tensors, which may have the addresses of the last.
static void check_runs(pumice_device *device, pumice_device *owner)
{
    pumice_session *session = open_session(device);
    static const int64_t lengths[] = {3, 3, 20001, 20001};
    for (size_t round = 0; round < PM_COUNT(lengths); round++) {
        int64_t length = lengths[round];
        pumice_tensor *input = pinned(owner, length);
        pumice_tensor *outputs[] = {pinned(owner, length + 5), pinned(owner, length)};
        float *x = pumice_tensor_data(input), *y = pumice_tensor_data(outputs[0]);
        for (int step = 1; step <= 2; step++) {
            for (int64_t i = 0; i < length; i++)
                x[i] = (float)(step * i);
            pumice_error error;
            if (pumice_session_run(session, (const pumice_tensor *[]){input}, 1, outputs, 2,
                                   &error))
                fail_msg("%s", error.message);
            assert_ptr_equal(pumice_tensor_data(outputs[0]), y);
            for (int64_t i = 0; i < length; i++) {
                assert_true(y[i] == x[i] - x[length - 1]);
                assert_int_equal(((uint8_t *)pumice_tensor_data(outputs[1]))[i], 1);
            }
        }
        pumice_tensor_free(input);
        pumice_tensor_free(outputs[0]);
        pumice_tensor_free(outputs[1]);
    }
    pumice_session_free(session);
}

static void they_serve_their_own_device_and_any_other(void **state)
{
    (void)state;
    pumice_device *devices[] = {open_device("vulkan", false), open_device("vulkan", true),
                                open_device("cpu", false)};
    for (size_t i = 0; i < PM_COUNT(devices); i++) {
        check_runs(devices[i], devices[i]);
        check_runs(devices[i], devices[(i + 1) % PM_COUNT(devices)]);
    }
    for (size_t i = 0; i < PM_COUNT(devices); i++)
        pumice_device_free(devices[i]);
}

static void one_never_grows(void **state)
{
    pumice_device *device = open_device(*state, false);
    pumice_session *session = open_session(device);
    pumice_tensor *input = pinned(device, 4), *outputs[] = {pinned(device, 3), NULL};
    pumice_error error;
    pumice_session_run(session, (const pumice_tensor *[]){input}, 1, outputs, 2, &error);
    assert_contains(error.message, "an output needs 16 bytes, but its tensor was given 12");
    pumice_session_free(session);
    pumice_device_free(device);
    pumice_tensor_free(input);
    pumice_tensor_free(outputs[0]);
}

static pumice_status create(const pumice_allocator *allocator, void *id)
{
    pumice_device_options where =
        PUMICE_DEVICE_OPTIONS(.id = id, .cache_directory = "", .allocator = allocator);
    pumice_tensor_options options = PUMICE_TENSOR_OPTIONS(.flags = PUMICE_TENSOR_PINNED);
    PM_TRY(pumice_device_open(&where, &options.device, NULL));
    pumice_tensor *tensor;
    pumice_status status = pumice_tensor_create(PUMICE_INT8, NULL, 0, &options, &tensor, NULL);
    pumice_device_free(options.device);
    pumice_tensor_free(tensor);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    pumice_device *keeps_the_driver = open_device(*state, false);
    fail_each_allocation(create, *state);
    pumice_device_free(keeps_the_driver);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(they_serve_their_own_device_and_any_other),
        cmocka_unit_test_prestate(one_never_grows, "cpu"),
        cmocka_unit_test_prestate(one_never_grows, "vulkan"),
        cmocka_unit_test_prestate(any_allocation_may_fail, "cpu"),
        cmocka_unit_test_prestate(any_allocation_may_fail, "vulkan"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
