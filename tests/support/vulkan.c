#include "support/vulkan.h"

#include <stdlib.h>

long number_from_environment(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text && text[0] ? strtol(text, NULL, 10) : otherwise;
}

void skip_if_clamped(void)
{
    if (number_from_environment("PUMICE_TEST_CLAMP", 0) == 1)
        skip();
}

pm_vk_options under_test(pm_vk_options options)
{
    options.index = (int)number_from_environment("PUMICE_TEST_DEVICE", PM_VK_BEST);
    options.testing.validate = number_from_environment("PUMICE_TEST_VALIDATE", 1);
    options.testing.poison = true;
    return options;
}

pm_backend *open_under_test(pm_vk_options options)
{
    pm_backend *backend;
    pumice_error err;
    options = under_test(options);
    if (pm_vk_open(&options, &backend, &err) != PUMICE_OK)
        fail_msg("%s", err.message);
    return backend;
}

void close_under_test(pm_backend *backend)
{
    uint64_t errors = backend->calls->counters(backend).validation_errors;
    backend->calls->close(backend);
    assert_int_equal(errors, 0);
}

static pm_backend *keeper;

int keep_driver_loaded(void **state)
{
    (void)state;
    keeper = open_under_test((pm_vk_options){0});
    trial t;
    trial_begin(&t, 0);
    pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(4));
    assert_trial(&t, trial_expect(&t, pm_add(t.b, x, x)));
    assert_trial(
        &t, trial_run(&t, keeper, PUMICE_PRECISION_FP32, &(pm_compile_options){0}, false, NULL));
    pm_arena_release(&t.arena);
    return 0;
}

const pumice_device_info *kept_device(void)
{
    return &keeper->info;
}

int let_driver_go(void **state)
{
    (void)state;
    close_under_test(keeper);
    return 0;
}

void begin_small_trial(trial *t, int64_t rows)
{
    trial_begin(t, 1);
    pm_value first = random_weights(t, PUMICE_FLOAT32, PM_SHAPE(24, 32));
    pm_value second = random_weights(t, PUMICE_FLOAT32, PM_SHAPE(32, 16));
    pm_value x = pm_matmul(t->b, random_input(t, PUMICE_FLOAT32, PM_SHAPE(rows, 24)), first);
    x = pm_matmul(t->b, pm_with(t->b, PM_OP_MAX, x, 0), second);
    t->tolerance = 1e-4;
    assert_trial(t, trial_expect(t, pm_softmax(t->b, x, 1U << 1)));
}

pumice_status compile_trial(compiled_trial *c, trial *t, pm_backend *backend,
                            pm_workspace *workspace, pm_compile_options options)
{
    *c = (compiled_trial){t, backend};
    PM_TRY(trial_schedule(t, backend, PUMICE_PRECISION_FP32, &c->program));
    return backend->calls->compile(workspace, &c->program, &options, &c->executable, &t->err);
}

pumice_status run_compiled(compiled_trial *c)
{
    return trial_execute(c->t, c->backend, &c->program, c->executable, false, NULL);
}
