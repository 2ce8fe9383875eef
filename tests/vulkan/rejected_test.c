// A program whose shaders the driver rejects runs on the CPU.
#include "runtime/device.h"
#include "runtime/running.h"
#include "support/vulkan.h"
#include "support/vulkan_driver.h"

static void count_dispatch(void *on_cpu, const pumice_dispatch *dispatch)
{
    assert_string_equal(dispatch->device, "cpu");
    assert_contains(dispatch->fallback_reason, "the driver rejected");
    ++*(int *)on_cpu;
}

static void the_cpu_takes_over(void **state)
{
    (void)state;
    pumice_device_options options =
        PUMICE_DEVICE_OPTIONS(.id = "vulkan", .cache_directory = "", .threads = 1);
    pumice_device *device;
    if (pumice_device_open(&options, &device, NULL) == PUMICE_DEVICE_ERROR)
        skip();
    // Validation would make the rejection a failure.
    pm_vk_options mocked = under_test((pm_vk_options){.testing.intercept = mock_intercept});
    mocked.testing.validate = false;
    device->gpu->calls->close(device->gpu);
    assert_false(pm_vk_open(&mocked, &device->gpu, NULL));
    mock.only = "vkCreateComputePipelines";
    mock.failure = VK_ERROR_UNKNOWN;
    mock.fail_from = 1;
    mock.fail_to = INT32_MAX;

    pumice_builder *b = start_builder(NULL);
    pumice_value axis = pumice_builder_constant(b, NULL, PUMICE_INT64, NULL, 0, &(int64_t){0});
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "CumSum", vector_input(b, "x"), axis));
    pumice_model *model;
    pumice_session *session;
    assert_false(finish_builder(b, &model, NULL));
    assert_false(pumice_session_create(device, model, NULL, &session, NULL));
    running r = {.inputs = {{1, 2, 3, 4}}};
    assert_gives(&r, run_session(&r, session, 1), 1, 3, 6, 10);

    pumice_tensor *x;
    int on_cpu = 0;
    assert_false(pumice_tensor_create(PUMICE_FLOAT32, &(int64_t){WIDTH}, 1, NULL, &x, NULL));
    assert_false(pumice_session_profile(session, (const pumice_tensor *[]){x}, 1, count_dispatch,
                                        &on_cpu, NULL));
    assert_true(on_cpu > 0);
    pumice_tensor_free(x);
    pumice_session_free(session);
    pumice_model_free(model);
    pumice_device_free(device);
    assert_int_equal(mock.live_objects, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_cpu_takes_over)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
