// Whatever fails, the back end gives an error or the right answer, leaks nothing, and can go on.
//
// The sweeps open a device for each failure. That is slow on a real GPU, so there they try 1 in 13.
#include <limits.h>
#include <stdlib.h>

#include "support/faulty_heap.h"
#include "support/scratch_folder.h"
#include "support/vulkan.h"
#include "support/vulkan_driver.h"

typedef struct job {
    trial t;
    pm_program program;
    pm_vk_options device;
    pm_compile_options options;
    bool profile;
    long most; // failures to try, if not 0
} job;

static pumice_status use_residents(job *j, pm_backend *backend, pm_executable *executable)
{
    const pm_backend_calls *calls = backend->calls;
    trial *t = &j->t;
    size_t in_bytes = pm_type_bytes(PUMICE_FLOAT32, pm_count(t->inputs[0]));
    size_t out_bytes = pm_type_bytes(PUMICE_FLOAT32, pm_count(t->output));
    void *result = pm_arena_array(&t->arena, out_bytes, 1);
    pm_port in = {0}, out = {0};
    pumice_status status;
    if (!(status = calls->create_resident(backend, in_bytes, &in.resident, &t->err)) &&
        !(status = calls->create_resident(backend, out_bytes, &out.resident, &t->err)) &&
        !(status = calls->write_resident(in.resident, t->data[0], in_bytes, &t->err)) &&
        !(status = calls->run(executable, &in, &out, NULL, &t->err)) &&
        !(status = calls->read_resident(out.resident, result, out_bytes, &t->err)))
        assert_trial(t, trial_compare(t, result));
    calls->free_resident(in.resident);
    calls->free_resident(out.resident);
    return status;
}

static pumice_status use_workspace(job *j, pm_backend *backend, pm_workspace *workspace)
{
    pm_executable *executable;
    PM_TRY(backend->calls->compile(workspace, &j->program, &j->options, &executable, &j->t.err));
    pumice_status status = trial_execute(&j->t, backend, &j->program, executable, j->profile, NULL);
    if (status == PUMICE_OK)
        status = use_residents(j, backend, executable);
    backend->calls->free_executable(executable);
    return status;
}

// A device's whole life, in which one thing may fail.
static pumice_status live_once(job *j)
{
    pm_backend *backend;
    PM_TRY(pm_vk_open(&j->device, &backend, &j->t.err));
    if (j->program.kernel_count == 0)
        assert_trial(&j->t, trial_schedule(&j->t, backend, PUMICE_PRECISION_FP32, &j->program));
    pm_workspace *workspace;
    pumice_status status = backend->calls->create_workspace(backend, &workspace, &j->t.err);
    if (status == PUMICE_OK)
        status = use_workspace(j, backend, workspace);
    if (status != PUMICE_OK && workspace)
        assert_trial(&j->t, use_workspace(j, backend, workspace));
    backend->calls->free_workspace(workspace);
    close_under_test(backend);
    return status;
}

static void sweep(job *j, bool host)
{
    long stride = kept_device()->kind == PUMICE_DEVICE_SOFTWARE_GPU ? 1 : 13, reported = 0, n = 0;
    j->device = under_test(j->device);
    j->device.index = (int)strtol(strchr(kept_device()->id, ':') + 1, NULL, 10);
    j->device.testing.intercept = mock_intercept;
    for (;; n += stride) {
        faulty_heap heap = {.fail_at = host ? (size_t)n : SIZE_MAX};
        pumice_allocator allocator = faulty_heap_allocator(&heap);
        j->device.allocator = &allocator;
        mock = (mock_driver){.failure = VK_ERROR_OUT_OF_HOST_MEMORY, .software = true};
        mock.fail_from = mock.fail_to = host ? 0 : n + 1;

        pumice_status status = live_once(j);
        bool failed = heap.failed || mock.failures;
        if ((status != PUMICE_OK && (status != PUMICE_OUT_OF_MEMORY || !failed)) || heap.live ||
            mock.live_objects)
            fail_msg("failure %ld gave status %d (%s), and left %d allocations and %d objects", n,
                     status, j->t.err.message, (int)heap.live, (int)mock.live_objects);
        reported += status != PUMICE_OK;
        if (!failed || (j->most && n >= j->most))
            break;
    }
    print_message("%ld failures, %ld of them reported\n", n / stride, reported);
    assert_true(reported > 0);
}

static void sweep_both(job *j)
{
    sweep(j, true);
    sweep(j, false);
    pm_arena_release(&j->t.arena);
}

static void each_failure_of_a_session_is_survived(void **state)
{
    scratch_path folder = scratch_folder_path(state, "cache");
    job j = {.device.cache_directory = folder.text, .options.storage = PUMICE_STORAGE_IMAGE};
    begin_small_trial(&j.t, 3);
    sweep_both(&j);
}

static void begin_bias(trial *t)
{
    trial_begin(t, 0);
    pm_value x = random_input(t, PUMICE_FLOAT32, PM_SHAPE(3, 8));
    pm_value y = pm_add(t->b, x, random_weights(t, PUMICE_FLOAT32, PM_SHAPE(8)));
    assert_trial(t, trial_expect(t, y));
}

static void each_failure_of_tuning_is_survived(void **state)
{
    (void)state;
    job j = {.device.testing.clamp = true};
    j.options = (pm_compile_options){PUMICE_TUNING_QUICK, PUMICE_STORAGE_BUFFER};
    begin_bias(&j.t);
    sweep_both(&j);
}

static void each_failure_of_a_profile_is_survived(void **state)
{
    (void)state;
    job j = {.profile = true, .most = 70}; // then the passes only repeat
    begin_bias(&j.t);
    sweep_both(&j);
}

static pm_backend *open_mock(void)
{
    mock = (mock_driver){0};
    return open_under_test((pm_vk_options){.testing.intercept = mock_intercept});
}

static void fail_calls(const char *name, long count, VkResult failure)
{
    mock.only = name;
    mock.calls = 0;
    mock.fail_from = 1;
    mock.fail_to = count;
    mock.failure = failure;
}

static void a_lost_device_stays_lost(void **state)
{
    (void)state;
    static const char *const calls[] = {"vkQueueSubmit", "vkGetFenceStatus"};
    for (size_t i = 0; i < PM_COUNT(calls); i++) {
        pm_backend *backend = open_mock();
        pm_workspace *workspace;
        assert_int_equal(backend->calls->create_workspace(backend, &workspace, NULL), PUMICE_OK);
        trial t;
        compiled_trial c, other;
        begin_bias(&t);
        assert_trial(&t, compile_trial(&c, &t, backend, workspace, (pm_compile_options){0}));
        assert_trial(&t, run_compiled(&c));

        fail_calls(calls[i], 1, VK_ERROR_DEVICE_LOST);
        for (int repeat = 0; repeat < 2; repeat++) {
            assert_int_equal(run_compiled(&c), PUMICE_DEVICE_LOST);
            assert_contains(t.err.message, "the device was lost");
        }
        assert_int_equal(compile_trial(&other, &t, backend, workspace, (pm_compile_options){0}),
                         PUMICE_DEVICE_LOST);
        backend->calls->free_executable(c.executable);
        backend->calls->free_workspace(workspace);
        close_under_test(backend);
        assert_int_equal(mock.live_objects, 0);
        pm_arena_release(&t.arena);
    }
}

// Runs on a new device that rejects its first `rejected` pipelines. Tuning gets a sum, which
// compiles much sooner than a product.
static pumice_status run_rejecting(trial *t, long rejected, pm_compile_options options)
{
    pm_backend *backend = open_mock();
    fail_calls("vkCreateComputePipelines", rejected, VK_ERROR_UNKNOWN);
    trial_begin(t, 0);
    pm_value x = random_input(t, PUMICE_FLOAT32, PM_SHAPE(4, 8));
    pm_value y = options.tuning
                     ? pm_reduce(t->b, PM_OP_ADD, x, 1U << 1)
                     : pm_matmul(t->b, x, random_weights(t, PUMICE_FLOAT32, PM_SHAPE(8, 8)));
    assert_trial(t, trial_expect(t, y));
    pumice_status status = trial_run(t, backend, PUMICE_PRECISION_FP32, &options, true, NULL);
    close_under_test(backend);
    assert_int_equal(mock.live_objects, 0);
    pm_arena_release(&t->arena);
    return status;
}

static void a_rejected_pipeline_gives_way_to_the_next_variant(void **state)
{
    (void)state;
    trial second, t;
    assert_trial(&second, run_rejecting(&second, 0, (pm_compile_options){.forced_variant = 2}));
    assert_trial(&t, run_rejecting(&t, 1, (pm_compile_options){0}));
    assert_string_equal(t.variants, second.variants);
    assert_trial(&t, run_rejecting(&t, 2, (pm_compile_options){.tuning = PUMICE_TUNING_QUICK}));

    assert_int_equal(run_rejecting(&t, 1, (pm_compile_options){.forced_variant = 1}),
                     PUMICE_UNSUPPORTED);
    assert_int_equal(run_rejecting(&t, LONG_MAX, (pm_compile_options){PUMICE_TUNING_QUICK}),
                     PUMICE_UNSUPPORTED);
    assert_contains(t.err.message, "vkCreateComputePipelines failed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lost_device_stays_lost),
        cmocka_unit_test(a_rejected_pipeline_gives_way_to_the_next_variant),
        cmocka_unit_test_setup_teardown(each_failure_of_a_session_is_survived, scratch_folder_make,
                                        scratch_folder_remove),
        cmocka_unit_test(each_failure_of_tuning_is_survived),
        cmocka_unit_test(each_failure_of_a_profile_is_survived),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
