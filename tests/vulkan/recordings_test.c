// What a plan for new shapes, or a run on other residents, asks of the driver.
#include "support/vulkan.h"
#include "support/vulkan_driver.h"

typedef struct fixture {
    pm_backend *backend;
    pm_workspace *workspace;
} fixture;

static int set_up(void **state)
{
    static fixture f;
    mock = (mock_driver){.discrete = true};
    f.backend = open_under_test((pm_vk_options){.testing.intercept = mock_intercept});
    *state = &f;
    return (int)f.backend->calls->create_workspace(f.backend, &f.workspace, NULL);
}

static int tear_down(void **state)
{
    const fixture *f = *state;
    f->backend->calls->free_workspace(f->workspace);
    close_under_test(f->backend);
    return mock.live_objects != 0;
}

static void compile_rows(const fixture *f, compiled_trial *c, trial *t, int64_t rows)
{
    begin_small_trial(t, rows);
    assert_trial(t, compile_trial(c, t, f->backend, f->workspace, (pm_compile_options){0}));
}

static void finish(compiled_trial *c)
{
    c->backend->calls->free_executable(c->executable);
    pm_arena_release(&c->t->arena);
}

static void a_plan_that_runs_once_costs_one_submission_and_no_object(void **state)
{
    enum {
        PLANS = 4,
    };
    trial t[PLANS];
    compiled_trial c[PLANS];
    for (int i = 0; i < PLANS; i++) {
        long objects = mock.live_objects, submissions = mock.submissions;
        compile_rows(*state, &c[i], &t[i], 50 - i);
        assert_trial(&t[i], run_compiled(&c[i]));
        assert_true(i == 0 || mock.live_objects == objects);
        assert_true(i == 0 || mock.submissions == submissions + 1);
    }

    // Those that come again are recorded once more, and for good.
    for (int round = 0; round < 2; round++) {
        mock.recordings = 0;
        for (int i = PLANS; i-- > 0;)
            assert_trial(&t[i], run_compiled(&c[i]));
        assert_int_equal(mock.recordings, round == 0 ? PLANS - 1 : 0);
    }
    for (int i = 0; i < PLANS; i++)
        finish(&c[i]);
}

static void two_sets_of_residents_that_take_turns_are_recorded_once_each(void **state)
{
    enum {
        ROWS = 10,
    };
    static const struct {
        int output;
        long recordings;
    } runs[] = {{0, 1}, {1, 1}, {0, 0}, {1, 0}, {2, 1}, {1, 0}, {0, 1}};
    const fixture *f = *state;
    const pm_backend_calls *calls = f->backend->calls;
    trial t;
    compiled_trial c;
    compile_rows(f, &c, &t, ROWS);
    float data[ROWS * 24], result[ROWS * 16];
    const float zeros[PM_COUNT(result)] = {0};
    memcpy(data, t.data[0], sizeof data);
    pm_port input = {.host = data}, outputs[3] = {0};
    for (size_t i = 0; i < PM_COUNT(outputs); i++)
        assert_trial(
            &t, calls->create_resident(f->backend, sizeof result, &outputs[i].resident, &t.err));

    for (size_t i = 0; i < PM_COUNT(runs); i++) {
        const pm_port *output = &outputs[runs[i].output];
        assert_trial(&t, calls->write_resident(output->resident, zeros, sizeof zeros, &t.err));
        mock.recordings = 0;
        assert_trial(&t, calls->run(c.executable, &input, output, NULL, &t.err));
        assert_int_equal(mock.recordings, runs[i].recordings);
        assert_trial(&t, calls->read_resident(output->resident, result, sizeof result, &t.err));
        assert_trial(&t, trial_compare(&t, result));
    }
    for (size_t i = 0; i < PM_COUNT(outputs); i++)
        calls->free_resident(outputs[i].resident);
    finish(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_plan_that_runs_once_costs_one_submission_and_no_object,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            two_sets_of_residents_that_take_turns_are_recorded_once_each, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
