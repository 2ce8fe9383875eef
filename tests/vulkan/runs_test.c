// What a run submits, how its ports reach the device, and what executables share.
#include <stdlib.h>

#include "support/faulty_heap.h"
#include "support/vulkan.h"
#include "support/vulkan_driver.h"
#include "vulkan/execution/executable.h"

// A workspace on a device that poses as a discrete GPU, with a heap that counts.
typedef struct fixture {
    faulty_heap heap;
    pm_backend *backend;
    const pm_backend_calls *calls;
    pm_workspace *workspace;
} fixture;

static fixture f;

static void open_fixture(pm_vk_testing testing, bool poison)
{
    mock = (mock_driver){.discrete = true};
    f = (fixture){.heap.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&f.heap);
    testing.intercept = mock_intercept;
    pm_vk_options options =
        under_test((pm_vk_options){.allocator = &allocator, .testing = testing});
    options.testing.poison = poison;
    assert_int_equal(pm_vk_open(&options, &f.backend, NULL), PUMICE_OK);
    f.calls = f.backend->calls;
    assert_int_equal(f.calls->create_workspace(f.backend, &f.workspace, NULL), PUMICE_OK);
}

static void close_fixture(void)
{
    f.calls->free_workspace(f.workspace);
    close_under_test(f.backend);
    assert_int_equal(f.heap.live, 0);
    assert_int_equal(mock.live_objects, 0);
}

static void compile(compiled_trial *c, trial *t, pm_compile_options options)
{
    assert_trial(t, compile_trial(c, t, f.backend, f.workspace, options));
    mock.submissions = mock.recordings = mock.copies = mock.barriers = mock.dispatches = 0;
}

static void finish(compiled_trial *c)
{
    f.calls->free_executable(c->executable);
    pm_arena_release(&c->t->arena);
}

static pm_backend_counters counters(void)
{
    return f.calls->counters(f.backend);
}

static void a_run_is_one_submission_recorded_once_and_allocates_nothing(void **state)
{
    (void)state;
    skip_if_clamped();
    open_fixture((pm_vk_testing){0}, false);
    trial t;
    compiled_trial c;
    begin_small_trial(&t, 10);
    compile(&c, &t, (pm_compile_options){0});
    size_t allocations = f.heap.allocations;
    long objects = mock.live_objects;

    float first[10 * 16], again[10 * 16];
    assert_trial(&t, trial_execute(&t, f.backend, &c.program, c.executable, false, first));
    assert_trial(&t, trial_execute(&t, f.backend, &c.program, c.executable, false, again));
    assert_memory_equal(first, again, sizeof first);
    assert_int_equal(f.heap.allocations, allocations);
    assert_int_equal(mock.live_objects, objects);
    assert_int_equal(mock.submissions, 2);
    assert_int_equal(mock.recordings, 1);
    assert_int_equal(mock.dispatches, c.program.kernel_count);
    // One between stages, one for the host, and one after copying the input if that was done.
    int stages = c.program.kernels[c.program.kernel_count - 1].stage - c.program.kernels[0].stage;
    assert_int_equal(mock.barriers, stages + 1 + mock.copies);
    finish(&c);
    close_fixture();
}

static long copies_of(trial *t, pm_value output)
{
    compiled_trial c;
    assert_trial(t, trial_expect(t, output));
    compile(&c, t, (pm_compile_options){0});
    assert_trial(t, run_compiled(&c));
    finish(&c);
    return mock.copies;
}

static void ports_are_copied_only_where_the_bus_would_be_crossed_often(void **state)
{
    (void)state;
    skip_if_clamped();
    open_fixture((pm_vk_testing){0}, true);
    trial t;
    trial_begin(&t, 0);
    pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(2001));
    assert_int_equal(copies_of(&t, pm_affine(t.b, x, 2, 1)), 0);

    trial_begin(&t, 0); // a large output, and an input that takes several threads to stage
    x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(300001));
    assert_int_equal(copies_of(&t, pm_affine(t.b, x, 2, 1)), 1);

    // Each element is read four times. A tiny input is written straight into the device's memory.
    for (int64_t count = 100; count <= 2000; count += 1900) {
        trial_begin(&t, 0);
        x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(count, 1));
        pm_value y = pm_add(t.b, x, random_weights(&t, PUMICE_FLOAT32, PM_SHAPE(4)));
        assert_int_equal(copies_of(&t, y), count == 2000);
    }

    trial_begin(&t, 0); // an input that nothing reads
    random_input(&t, PUMICE_FLOAT32, PM_SHAPE(7));
    assert_int_equal(copies_of(&t, pm_iota(t.b, 9, 1, 0)), 0);
    close_fixture();
}

static void every_route_of_an_input_gives_the_same_answer(void **state)
{
    (void)state;
    open_fixture((pm_vk_testing){0}, true);
    for (int way = 0; way < 6; way++) {
        trial t;
        compiled_trial c;
        trial_begin(&t, (uint64_t)way);
        pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(8001));
        assert_trial(&t, trial_expect(&t, pm_affine(t.b, x, 2, 1)));
        compile(&c, &t, (pm_compile_options){0});
        pm_vk_route route = {PM_VK_HOST_CACHED + way / 2, way % 2, way % 2};
        c.executable->route = route;
        assert_trial(&t, run_compiled(&c));
        assert_int_equal(mock.copies, route.always_copy && route.memory != PM_VK_DEVICE_MAPPED);
        finish(&c);
    }
    close_fixture();
}

static pm_resident *resident_with(const void *data, size_t bytes)
{
    pm_resident *resident;
    assert_int_equal(f.calls->create_resident(f.backend, bytes, &resident, NULL), PUMICE_OK);
    if (data)
        assert_int_equal(f.calls->write_resident(resident, data, bytes, NULL), PUMICE_OK);
    return resident;
}

// Runs with every mix of host and resident ports, each resident a new one.
static void try_each_kind_of_port(trial *t, pm_value output)
{
    compiled_trial c;
    assert_trial(t, trial_expect(t, output));
    compile(&c, t, (pm_compile_options){0});
    size_t in_bytes = pm_type_bytes(t->inputs[0]->type, pm_count(t->inputs[0]));
    size_t out_bytes = pm_type_bytes(output->type, pm_count(output));
    for (int mix = 0; mix < 6; mix++) {
        void *result = pm_arena_array(&t->arena, out_bytes, 1);
        pm_port in = {(void *)t->data[0]}, out = {result};
        if (mix & 1 || mix == 4)
            in = (pm_port){.resident = resident_with(t->data[0], in_bytes)};
        if (mix >= 2 && mix <= 4)
            out = (pm_port){.resident = resident_with(NULL, out_bytes)};
        assert_trial(t, f.calls->run(c.executable, &in, &out, NULL, &t->err));
        if (out.resident)
            assert_trial(t, f.calls->read_resident(out.resident, result, out_bytes, &t->err));
        assert_trial(t, trial_compare(t, result));
        f.calls->free_resident(in.resident);
        f.calls->free_resident(out.resident);
    }
    finish(&c);
}

static void ports_may_be_resident_and_outputs_are_narrowed(void **state)
{
    (void)state;
    open_fixture((pm_vk_testing){0}, true);
    static const pumice_type types[] = {PUMICE_FLOAT32, PUMICE_FLOAT16, PUMICE_BOOL, PUMICE_INT8,
                                        PUMICE_INT64};
    for (size_t i = 0; i < PM_COUNT(types); i++) {
        trial t;
        trial_begin(&t, i);
        pm_value x = random_input(&t, types[(i + 2) % PM_COUNT(types)], PM_SHAPE(3, 37));
        try_each_kind_of_port(&t, pm_cast(t.b, pm_move_axis(t.b, x, 0, 1), types[i]));
    }
    close_fixture();
}

static void a_large_resident_travels_in_pieces(void **state)
{
    (void)state;
    open_fixture((pm_vk_testing){0}, false);
    const size_t bytes = (9 << 20) + 3;
    uint8_t *sent = malloc(bytes), *received = malloc(bytes);
    uint64_t random = 0;
    for (size_t i = 0; i < bytes; i++)
        sent[i] = (uint8_t)random_bits(&random);
    pm_resident *resident = resident_with(sent, bytes);
    assert_int_equal(f.calls->read_resident(resident, received, bytes, NULL), PUMICE_OK);
    assert_true(memcmp(sent, received, bytes) == 0);
    f.calls->free_resident(resident);
    free(sent);
    free(received);
    close_fixture();
}

static void new_shapes_share_shaders_weights_and_temporaries(void **state)
{
    (void)state;
    for (pumice_storage storage = PUMICE_STORAGE_BUFFER; storage <= PUMICE_STORAGE_IMAGE;
         storage++) {
        open_fixture((pm_vk_testing){0}, true);
        static const int64_t rows[] = {40, 41, 9000, 42};
        trial t[PM_COUNT(rows)];
        compiled_trial c[PM_COUNT(rows)];
        for (size_t i = 0; i < PM_COUNT(rows); i++) {
            begin_small_trial(&t[i], rows[i]);
            pm_backend_counters before = counters();
            compile(&c[i], &t[i], (pm_compile_options){.storage = storage, .forced_variant = 1});
            if (i == 3) {
                assert_int_equal(counters().shaders_compiled, before.shaders_compiled);
                assert_int_equal(counters().device_allocations, before.device_allocations);
            }
            // The earlier ones must follow the memory when a larger one moves it.
            for (size_t j = 0; j <= i; j++)
                assert_trial(&t[j], run_compiled(&c[j]));
        }
        for (size_t i = 0; i < PM_COUNT(rows); i++)
            finish(&c[i]);
        close_fixture();
    }
}

static void constants_that_nothing_uses_do_not_pile_up(void **state)
{
    (void)state;
    open_fixture((pm_vk_testing){0}, false);
    enum {
        COUNT = 1 << 20,
        PLANS = 12
    };
    float *tables = calloc(COUNT + PLANS, sizeof *tables);
    for (int i = 0; i < PLANS; i++) {
        trial t;
        trial_begin(&t, 0);
        tables[i] = (float)i;
        pm_value table = pm_weights(t.b, &(pm_array){PUMICE_FLOAT32, {1, {COUNT}}, tables + i});
        pm_value at = random_input(&t, PUMICE_INT32, PM_SHAPE(8));
        copies_of(&t, pm_take(t.b, table, at, 0));
        assert_true(counters().device_bytes < (uint64_t)9 * COUNT * sizeof *tables);
    }
    free(tables);
    close_fixture();
}

static void long_work_is_split_among_submissions(void **state)
{
    (void)state;
    open_fixture((pm_vk_testing){.clamp = true}, true);
    trial t;
    compiled_trial c;
    begin_small_trial(&t, 6000);
    compile(&c, &t, (pm_compile_options){0});
    assert_trial(&t, run_compiled(&c));
    assert_true(mock.submissions > c.program.kernel_count); // so single dispatches were cut too
    assert_trial(&t, trial_execute(&t, f.backend, &c.program, c.executable, true, NULL));
    finish(&c);
    close_fixture();
}

// With a limit of 3 groups in place of 65535, which would take a tensor of 128 MB.
static void long_grids_are_folded_and_can_still_be_cut(void **state)
{
    (void)state;
    for (int specialise = 0; specialise < 2; specialise++) {
        open_fixture((pm_vk_testing){.clamp = true}, true);
        f.workspace->device->caps.max_groups[0] = 3;
        trial t;
        compiled_trial c;
        begin_small_trial(&t, 6001);
        compile(&c, &t, (pm_compile_options){.specialise = specialise});
        assert_trial(&t, run_compiled(&c));
        for (int k = 0; k < c.program.kernel_count; k++) {
            const pm_vk_dispatch *dispatch = &c.executable->dispatches[k];
            assert_true(dispatch->groups[0] <= 3 && dispatch->groups[1] > 1 && dispatch->parts > 1);
        }
        finish(&c);
        close_fixture();
    }
}

static void validation_catches_each_dropped_barrier(void **state)
{
    (void)state;
    if (!under_test((pm_vk_options){0}).testing.validate)
        skip();
    for (int k = 1; k <= 2; k++) {
        pm_backend *backend = open_under_test((pm_vk_options){.testing.drop_barrier = k});
        trial t;
        begin_small_trial(&t, 10);
        pm_compile_options options = {.storage =
                                          k == 1 ? PUMICE_STORAGE_BUFFER : PUMICE_STORAGE_IMAGE};
        assert_int_equal(trial_run(&t, backend, PUMICE_PRECISION_FP32, &options, false, NULL),
                         PUMICE_DEVICE_ERROR);
        assert_contains(t.err.message, "SYNC-HAZARD");
        assert_true(backend->calls->counters(backend).validation_errors > 0);
        backend->calls->close(backend);
        pm_arena_release(&t.arena);
    }
}

static void a_profile_times_each_kernel_with_or_without_timestamps(void **state)
{
    (void)state;
    for (int clamp = 0; clamp < 2; clamp++) {
        pm_backend *backend = open_under_test((pm_vk_options){.testing.clamp = clamp});
        pm_workspace *workspace;
        assert_int_equal(backend->calls->create_workspace(backend, &workspace, NULL), PUMICE_OK);
        trial t;
        compiled_trial c;
        begin_small_trial(&t, 10);
        pm_compile_options options = {.storage = PUMICE_STORAGE_IMAGE};
        assert_trial(&t, compile_trial(&c, &t, backend, workspace, options));

        float result[10 * 16];
        pm_kernel_report reports[8];
        pm_port in = {(void *)t.data[0]}, out = {result};
        assert_in_range(c.program.kernel_count, 3, PM_COUNT(reports));
        assert_trial(&t, backend->calls->run(c.executable, &in, &out, reports, &t.err));
        assert_trial(&t, trial_compare(&t, result));
        for (int k = 0; k < c.program.kernel_count; k++) {
            assert_true(reports[k].microseconds > 0 && reports[k].microseconds < 60e6);
            assert_true(reports[k].variant[0] && reports[k].variant_count > 0);
        }
        assert_string_equal(reports[1].storage, "image");
        backend->calls->free_executable(c.executable);
        backend->calls->free_workspace(workspace);
        close_under_test(backend);
        pm_arena_release(&t.arena);
    }
}

typedef struct crowd {
    pm_backend *backend;
    trial trials[8];
    atomic_int failures;
} crowd;

static void run_member(void *context, size_t index, size_t worker)
{
    (void)worker;
    crowd *c = context;
    for (int repeat = 0; repeat < 4; repeat++)
        c->failures += trial_run(&c->trials[index], c->backend, PUMICE_PRECISION_FP32,
                                 &(pm_compile_options){0}, false, NULL) != PUMICE_OK;
}

static void threads_may_share_a_device(void **state)
{
    (void)state;
    crowd c = {0};
    pm_pool *callers, *workers;
    assert_int_equal(pm_pool_create(NULL, PM_COUNT(c.trials), &callers, NULL), PUMICE_OK);
    assert_int_equal(pm_pool_create(NULL, 3, &workers, NULL), PUMICE_OK);
    c.backend = open_under_test((pm_vk_options){.pool = workers});
    for (size_t i = 0; i < PM_COUNT(c.trials); i++)
        begin_small_trial(&c.trials[i], 40 + (int64_t)i);
    pm_parallel_for(callers, PM_COUNT(c.trials), run_member, &c);
    assert_int_equal(c.failures, 0);
    for (size_t i = 0; i < PM_COUNT(c.trials); i++)
        pm_arena_release(&c.trials[i].arena);
    close_under_test(c.backend);
    pm_pool_free(callers);
    pm_pool_free(workers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_is_one_submission_recorded_once_and_allocates_nothing),
        cmocka_unit_test(ports_are_copied_only_where_the_bus_would_be_crossed_often),
        cmocka_unit_test(every_route_of_an_input_gives_the_same_answer),
        cmocka_unit_test(ports_may_be_resident_and_outputs_are_narrowed),
        cmocka_unit_test(a_large_resident_travels_in_pieces),
        cmocka_unit_test(new_shapes_share_shaders_weights_and_temporaries),
        cmocka_unit_test(constants_that_nothing_uses_do_not_pile_up),
        cmocka_unit_test(long_work_is_split_among_submissions),
        cmocka_unit_test(long_grids_are_folded_and_can_still_be_cut),
        cmocka_unit_test(validation_catches_each_dropped_barrier),
        cmocka_unit_test(a_profile_times_each_kernel_with_or_without_timestamps),
        cmocka_unit_test(threads_may_share_a_device),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
