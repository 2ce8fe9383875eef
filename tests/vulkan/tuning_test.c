// The tuner: what it times, and that it does so once.
#include "support/vulkan_driver.h"
#include "support/vulkan_starts.h"
#include "vulkan/execution/workspace.h"
#include "vulkan/tuning/selection.h"

static void tuning_happens_once_for_each_effort(void **state)
{
    scratch_path folder = scratch_folder_path(state, "a folder/for the caché");
    start quick = start_in(folder.text, PUMICE_TUNING_QUICK);
    assert_int_equal(quick.counters.kernels_tuned, 1);
    assert_int_equal(quick.timed, PM_VK_QUICK_VARIANTS);
    assert_true(quick.total > 0);
    assert_string_equal(quick.used, quick.fastest);

    for (pumice_tuning tuning = PUMICE_TUNING_OFF; tuning <= PUMICE_TUNING_QUICK; tuning++) {
        start second = start_in(folder.text, tuning);
        assert_int_equal(second.counters.kernels_tuned + second.counters.shaders_compiled, 0);
        assert_int_equal(second.counters.pipelines_created, 1);
        assert_string_equal(second.used, quick.fastest);
    }

    start full = start_in(folder.text, PUMICE_TUNING_FULL);
    assert_true(full.timed > PM_VK_QUICK_VARIANTS);
    assert_string_equal(full.used, full.fastest);
    for (pumice_tuning tuning = PUMICE_TUNING_OFF; tuning <= PUMICE_TUNING_FULL; tuning++) {
        start later = start_in(folder.text, tuning);
        assert_int_equal(later.counters.kernels_tuned + later.counters.shaders_compiled, 0);
        assert_string_equal(later.used, full.fastest);
    }
}

static void kernels_are_tuned_on_a_clamped_device_without_a_cache(void **state)
{
    (void)state;
    pm_compile_options options = {PUMICE_TUNING_QUICK, PUMICE_STORAGE_IMAGE, .specialise = true};
    start s = start_with((pm_vk_options){.testing.clamp = true}, options);
    assert_int_equal(s.counters.kernels_tuned, 1);
    assert_string_equal(s.used, s.fastest);
}

// Makes the tuner seem to have timed each kernel of the trial in this storage.
static void plant_times(trial *t, pm_backend *backend, bool images, bool specialise,
                        float microseconds)
{
    pm_vk_device *device = (pm_vk_device *)backend;
    pm_program program;
    pm_vk_selection selection;
    assert_trial(t, trial_schedule(t, backend, PUMICE_PRECISION_FP32, &program));
    assert_trial(t, pm_vk_list_choices(&selection, &t->arena, device, &program, images, specialise,
                                       &t->err));
    pm_vk_make_choices(&selection, device);
    for (pm_vk_choice *c = selection.choices; c < selection.choices + selection.count; c++) {
        c->tuned = PUMICE_TUNING_FULL;
        c->microseconds = microseconds;
        assert_trial(t, pm_vk_remember_choice(device, c, &t->err));
    }
}

static bool uses_images(trial *t, pm_backend *backend, pm_compile_options options)
{
    pm_workspace *workspace;
    compiled_trial c;
    assert_trial(t, backend->calls->create_workspace(backend, &workspace, &t->err));
    assert_trial(t, compile_trial(&c, t, backend, workspace, options));
    assert_trial(t, run_compiled(&c));
    bool images = workspace->images != NULL;
    backend->calls->free_executable(c.executable);
    backend->calls->free_workspace(workspace);
    return images;
}

static void automatic_storage_follows_the_vendor_until_both_are_timed(void **state)
{
    (void)state;
    for (int adreno = 0; adreno < 2; adreno++) {
        mock = (mock_driver){.vendor = adreno ? PM_VK_QUALCOMM : PM_VK_AMD};
        pm_backend *backend = open_under_test((pm_vk_options){.testing.intercept = mock_intercept});
        const pm_compile_options automatic = {0};
        trial t;
        begin_small_trial(&t, 10);
        assert_int_equal(uses_images(&t, backend, automatic), adreno);
        plant_times(&t, backend, !adreno, false, 10);
        assert_int_equal(uses_images(&t, backend, automatic), adreno);
        plant_times(&t, backend, adreno, false, 20);
        assert_int_equal(uses_images(&t, backend, automatic), !adreno);
        assert_false(
            uses_images(&t, backend, (pm_compile_options){.storage = PUMICE_STORAGE_BUFFER}));
        plant_times(&t, backend, adreno, false, 5);
        assert_int_equal(uses_images(&t, backend, automatic), adreno);
        close_under_test(backend);
        pm_arena_release(&t.arena);
    }
}

static void tuning_times_both_storages(void **state)
{
    (void)state;
    pm_backend *backend = open_under_test((pm_vk_options){0});
    trial t;
    trial_begin(&t, 0); // two kernels with a temporary between them
    pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(2, 2, 16));
    pm_value sums = pm_reduce(t.b, PM_OP_ADD, x, 1U << 1);
    assert_trial(&t, trial_expect(&t, pm_reduce(t.b, PM_OP_MAX, sums, 1U << 0)));
    plant_times(&t, backend, false, false, 1e9f);
    assert_true(uses_images(&t, backend, (pm_compile_options){PUMICE_TUNING_QUICK}));
    assert_true(backend->calls->counters(backend).kernels_tuned > 0);
    close_under_test(backend);
    pm_arena_release(&t.arena);
}

static void count_routes(void *user, const pm_vk_dump *dump)
{
    *(int *)user += dump->kernel < 0 && dump->microseconds > 0;
}

static void routes_are_timed_once_and_only_where_inputs_take_time(void **state)
{
    scratch_path folder = scratch_folder_path(state, "cache");
    static const struct {
        float kernel_microseconds;
        int routes;
    } starts[] = {{1e6f, 0}, {5, 5}, {5, 0}};
    for (size_t i = 0; i < PM_COUNT(starts); i++) {
        int routes = 0;
        pm_backend *backend = open_under_test((pm_vk_options){.cache_directory = folder.text,
                                                              .dump = count_routes,
                                                              .dump_user = &routes,
                                                              .testing.clamp = true});
        trial t;
        trial_begin(&t, 0);
        pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(2000));
        assert_trial(&t, trial_expect(&t, pm_affine(t.b, x, 2, 1)));
        plant_times(&t, backend, false, true, starts[i].kernel_microseconds);
        pm_compile_options options = {PUMICE_TUNING_QUICK, .specialise = true};
        assert_trial(&t, trial_run(&t, backend, PUMICE_PRECISION_FP32, &options, false, NULL));
        assert_int_equal(routes, starts[i].routes);
        assert_int_equal(backend->calls->counters(backend).device_bytes, 0);
        close_under_test(backend);
        pm_arena_release(&t.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FOLDER(tuning_happens_once_for_each_effort),
        cmocka_unit_test(kernels_are_tuned_on_a_clamped_device_without_a_cache),
        cmocka_unit_test(automatic_storage_follows_the_vendor_until_both_are_timed),
        cmocka_unit_test(tuning_times_both_storages),
        WITH_FOLDER(routes_are_timed_once_and_only_where_inputs_take_time),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
