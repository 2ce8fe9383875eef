// Published models through the public API, while each allocation and each Vulkan call fails in
// turn. The session gives an error or the stored answer, and after an error it runs as ever.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/platform.h"
#include "runtime/device.h"
#include "support/faulty_heap.h"
#include "support/vulkan.h"
#include "support/vulkan_driver.h"

enum {
    MOST_TENSORS = 3,
    MOST_TRIES = 150, // of each sweep, evenly spread, unless PUMICE_TEST_STRIDE says otherwise
};

typedef struct sweep {
    const char *name, *file, *device_id;
    bool of_calls; // or else of allocations

    char path[512];
    pumice_tensor *inputs[MOST_TENSORS], *expected;
    faulty_heap heap;
    pumice_allocator allocator;
    pumice_device *device;
    pumice_error err;
} sweep;

static const char *path_of(sweep *s, const char *file)
{
    const char *shared = getenv("PUMICE_SHARED");
    snprintf(s->path, sizeof s->path, "%s/models/%s/%s", shared ? shared : "../shared", s->name,
             file);
    return s->path;
}

// NULL if there is no such file.
static pumice_tensor *stored(sweep *s, const char *kind, int index)
{
    char name[64];
    snprintf(name, sizeof name, "test_data_set_0/%s_%d.pb", kind, index);
    pm_mapped_file file;
    pumice_tensor *tensor;
    if (pm_map_file(path_of(s, name), &file, NULL))
        return NULL;
    assert_false(pumice_tensor_decode(file.data, file.bytes, NULL, 0, &tensor, NULL));
    pm_unmap_file(&file);
    return tensor;
}

static pumice_status run(sweep *s, pumice_session *session, const pumice_model *model)
{
    pumice_tensor *outputs[MOST_TENSORS] = {0};
    PM_TRY(pumice_session_run(session, (const pumice_tensor *const *)s->inputs,
                              pumice_model_input_count(model), outputs,
                              pumice_model_output_count(model), &s->err));
    assert_int_equal(pumice_tensor_bytes(outputs[0]), pumice_tensor_bytes(s->expected));
    const float *got = pumice_tensor_data(outputs[0]), *want = pumice_tensor_data(s->expected);
    for (size_t i = 0; i < pumice_tensor_bytes(s->expected) / sizeof *want; i++)
        assert_true(fabsf(got[i] - want[i]) <= 1e-3F * (1 + fabsf(want[i])));
    for (size_t i = 0; i < MOST_TENSORS; i++)
        pumice_tensor_free(outputs[i]);
    return PUMICE_OK;
}

static pumice_status live_once(sweep *s)
{
    pumice_load_options options = PUMICE_LOAD_OPTIONS(.allocator = &s->allocator);
    pumice_model *model;
    pumice_session *session;
    PM_TRY(pumice_model_load(path_of(s, s->file), &options, &model, &s->err));
    pumice_status status = pumice_session_create(s->device, model, NULL, &session, &s->err);
    if (session && (status = run(s, session, model)))
        assert_trial(s, run(s, session, model));
    pumice_session_free(session);
    pumice_model_free(model);
    return status;
}

static void open_device(sweep *s)
{
    s->heap.fail_at = SIZE_MAX;
    s->allocator = faulty_heap_allocator(&s->heap);
    mock = (mock_driver){.failure = VK_ERROR_OUT_OF_DEVICE_MEMORY};
    pumice_device_options options =
        PUMICE_DEVICE_OPTIONS(.id = s->device_id, .allocator = &s->allocator, .cache_directory = "",
                              .threads = 1);
    assert_trial(s, pumice_device_open(&options, &s->device, &s->err));
    if (!s->device->gpu)
        return;
    s->device->gpu->calls->close(s->device->gpu);
    s->device->gpu = open_under_test(
        (pm_vk_options){.allocator = &s->device->allocator, .testing.intercept = mock_intercept});
}

// The allocations or the calls so far.
static long counted(sweep *s)
{
    return s->of_calls ? mock.calls : (long)s->heap.allocations;
}

// Gives whether the session reported it.
static bool fail_one(sweep *s, long number)
{
    s->heap.failed = false;
    mock.failures = 0;
    if (s->of_calls)
        mock.fail_from = mock.fail_to = counted(s) + 1 + number;
    else
        s->heap.fail_at = (size_t)(counted(s) + number);
    pumice_status status = live_once(s);
    if (status && (status != PUMICE_OUT_OF_MEMORY || !(s->heap.failed || mock.failures)))
        fail_msg("failure %ld gave status %d: %s", number, status, s->err.message);
    return status != PUMICE_OK;
}

static void each_failure_is_survived(void **state)
{
    sweep *s = *state;
    if (!(s->expected = stored(s, "output", 0)))
        skip(); // the reference models are absent
    for (int i = 0; i < MOST_TENSORS; i++)
        s->inputs[i] = stored(s, "input", i);
    open_device(s);

    // The device keeps the first life's pipelines. faults_test.c fails the making of those.
    assert_trial(s, live_once(s));
    long count = -counted(s), reported = 0;
    assert_trial(s, live_once(s));
    count += counted(s);
    long stride = number_from_environment("PUMICE_TEST_STRIDE", 1 + count / MOST_TRIES);
    for (long number = 0; number < count; number += stride)
        reported += fail_one(s, number);
    print_message("%s on %s: 1 in %ld of %ld %s failed, and %ld were reported\n", s->name,
                  s->device_id, stride, count, s->of_calls ? "calls" : "allocations", reported);
    assert_true(reported > 0);

    assert_int_equal(pumice_device_counters(s->device).validation_errors, 0);
    pumice_device_free(s->device);
    assert_int_equal(s->heap.live, 0);
    assert_int_equal(mock.live_objects, 0);
    for (int i = 0; i < MOST_TENSORS; i++)
        pumice_tensor_free(s->inputs[i]);
    pumice_tensor_free(s->expected);
}

#define SWEEP(...) cmocka_unit_test_prestate(each_failure_is_survived, (&(sweep){__VA_ARGS__}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWEEP("mnist", "model.onnx", "cpu"),
        SWEEP("silero-vad", "model.onnx", "cpu"),
        SWEEP("plate-colour", "model.mnn", "cpu"),
        SWEEP("mnist", "model.onnx", "vulkan"),
        SWEEP("mnist", "model.onnx", "vulkan", .of_calls = true),
        SWEEP("silero-vad", "model.onnx", "vulkan"),
        SWEEP("silero-vad", "model.onnx", "vulkan", .of_calls = true),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
