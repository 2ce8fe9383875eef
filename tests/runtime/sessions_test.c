// Sessions side by side: shared weights, runs in the background, and giving memory back.
#include <stdlib.h>

#include "base/threads.h"
#include "pumice/custom.h"
#include "pumice/diagnostics.h"
#include "runtime/running.h"
#include "support/faulty_heap.h"

enum {
    SIZE = 1024,
    WEIGHT_BYTES = SIZE * SIZE * sizeof(float),
    SESSIONS = 8,
};

typedef struct member {
    pumice_session *session;
    float x[SIZE];
    pumice_tensor *input, *output;
} member;

// y = x @ w, where w moves each element one place on and multiplies it by `factor`.
static pumice_model *shifting(float factor)
{
    float *w = calloc(1, WEIGHT_BYTES);
    for (size_t i = 0; w && i < SIZE; i++)
        w[i * SIZE + (i + 1) % SIZE] = factor;
    pumice_builder *b = start_builder(NULL);
    pumice_value x = pumice_builder_input(b, "x", PUMICE_FLOAT32, (int64_t[]){1, SIZE}, 2);
    pumice_value weights =
        pumice_builder_constant(b, "w", PUMICE_FLOAT32, (int64_t[]){SIZE, SIZE}, 2, w);
    free(w);
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "MatMul", x, weights));
    pumice_model *model;
    assert_int_equal(finish_builder(b, &model, NULL), PUMICE_OK);
    return model;
}

static pumice_device *open_device(const char *id)
{
    pumice_device_options options = PUMICE_DEVICE_OPTIONS(.id = id, .cache_directory = "");
    pumice_device *device;
    if (pumice_device_open(&options, &device, NULL) == PUMICE_DEVICE_ERROR)
        skip();
    return device;
}

static void join(member *m, pumice_device *device, pumice_model *model, float first)
{
    for (size_t i = 0; i < SIZE; i++)
        m->x[i] = first + (float)i;
    pumice_tensor_options lent = PUMICE_TENSOR_OPTIONS(.data = m->x);
    assert_false(pumice_session_create(device, model, NULL, &m->session, NULL));
    assert_false(
        pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){1, SIZE}, 2, &lent, &m->input, NULL));
    assert_false(pumice_tensor_create(PUMICE_FLOAT32, NULL, 0, NULL, &m->output, NULL));
}

static void start(member *m)
{
    assert_false(pumice_session_start(m->session, (const pumice_tensor *[]){m->input}, 1,
                                      &m->output, 1, NULL));
}

static void wait_and_check(member *m, float factor)
{
    assert_false(pumice_session_wait(m->session, NULL));
    float *y = pumice_tensor_data(m->output);
    for (size_t i = 0; i < SIZE; i++)
        assert_true(y[(i + 1) % SIZE] == factor * m->x[i]);
    memset(y, 0, pumice_tensor_bytes(m->output));
}

static void leave(member *m)
{
    pumice_session_free(m->session);
    pumice_tensor_free(m->input);
    pumice_tensor_free(m->output);
}

static uint64_t held(pumice_device *device)
{
    pumice_counters counters = pumice_device_counters(device);
    return counters.host_bytes + counters.device_bytes;
}

static void eight_sessions_at_once_hold_the_weights_once(void **state)
{
    pumice_device *device = open_device(*state);
    pumice_model *model = shifting(2);
    static member members[SESSIONS];
    for (size_t i = 0; i < SESSIONS; i++)
        join(&members[i], device, model, (float)i);
    pumice_model_free(model);
    for (size_t i = 0; i < SESSIONS; i++)
        start(&members[i]);
    for (size_t i = 0; i < SESSIONS; i++)
        wait_and_check(&members[i], 2);
    assert_in_range(held(device), WEIGHT_BYTES, 3 * WEIGHT_BYTES);

    // The weights stay while the others go, and while another model takes their memory.
    for (size_t i = 1; i < SESSIONS; i++)
        leave(&members[i]);
    for (int factor = 3; factor < 6; factor++) {
        model = shifting((float)factor);
        join(&members[1], device, model, 1);
        pumice_model_free(model);
        start(&members[0]);
        start(&members[1]);
        wait_and_check(&members[0], 2);
        wait_and_check(&members[1], (float)factor);
        leave(&members[1]);
    }
    leave(&members[0]);
    pumice_device_free(device);
}

static void a_trimmed_session_holds_little_and_runs_on(void **state)
{
    pumice_device *device = open_device(*state);
    pumice_model *model = shifting(2);
    static member m;
    join(&m, device, model, 0);
    uint64_t idle[3];
    for (size_t round = 0; round < PM_COUNT(idle); round++) {
        start(&m);
        wait_and_check(&m, 2);
        assert_true(held(device) >= WEIGHT_BYTES);
        pumice_session_trim(m.session);
        idle[round] = held(device);
        assert_true(idle[round] < WEIGHT_BYTES / 16);
    }
    assert_int_equal(idle[2], idle[1]);
    leave(&m);
    pumice_model_free(model);
    pumice_device_free(device);
}

// Fails, once the test lets it through.
static pumice_status turnstile(void *user, const pumice_use_info *use, pumice_results *results,
                               pumice_error *error)
{
    (void)use, (void)results, (void)error;
    pm_mutex_lock(user);
    pm_mutex_unlock(user);
    return PUMICE_IO_ERROR;
}

static void a_started_run_leaves_the_caller_free_and_keeps_its_failure(void **state)
{
    (void)state;
    pumice_builder *b = start_builder(NULL);
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "Turnstile", vector_input(b, "x")));
    pm_mutex gate;
    pumice_operator blocking =
        PUMICE_OPERATOR(.op_type = "Turnstile", .compute = turnstile, .user = &gate);
    pumice_session_options options =
        PUMICE_SESSION_OPTIONS(.operators = &blocking, .operator_count = 1);
    pumice_model *model;
    member m;
    assert_false(pm_mutex_init(&gate, NULL));
    assert_false(finish_builder(b, &model, NULL));
    assert_false(pumice_session_create(NULL, model, &options, &m.session, NULL));
    assert_false(pumice_tensor_create(PUMICE_FLOAT32, &(int64_t){WIDTH}, 1, NULL, &m.input, NULL));
    assert_false(pumice_tensor_create(PUMICE_FLOAT32, NULL, 0, NULL, &m.output, NULL));

    pumice_error error;
    assert_int_equal(pumice_session_wait(m.session, &error), PUMICE_INVALID_ARGUMENT);
    pm_mutex_lock(&gate);
    start(&m);
    assert_int_equal(pumice_session_busy(m.session), 1);
    assert_int_equal(pumice_session_start(m.session, NULL, 0, NULL, 0, &error),
                     PUMICE_INVALID_ARGUMENT);
    assert_contains(error.message, "has not been waited for");
    pm_mutex_unlock(&gate);
    assert_int_equal(pumice_session_wait(m.session, &error), PUMICE_IO_ERROR);
    assert_contains(error.message, "(Turnstile)");
    assert_int_equal(pumice_session_busy(m.session), 0);

    start(&m);
    leave(&m); // waits
    pumice_model_free(model);
    pm_mutex_destroy(&gate);
}

static pumice_status start_trim_and_start(const pumice_allocator *allocator, void *model)
{
    pumice_device_options cpu =
        PUMICE_DEVICE_OPTIONS(.id = "cpu", .allocator = allocator, .threads = 1);
    pumice_device *device;
    PM_TRY(pumice_device_open(&cpu, &device, NULL));
    member m = {0};
    assert_false(pumice_tensor_create(PUMICE_FLOAT32, &(int64_t){WIDTH}, 1, NULL, &m.input, NULL));
    assert_false(pumice_tensor_create(PUMICE_FLOAT32, NULL, 0, NULL, &m.output, NULL));
    pumice_status status = pumice_session_create(device, model, NULL, &m.session, NULL);
    for (int round = 0; round < 2 && !status; round++) {
        status = pumice_session_start(m.session, (const pumice_tensor *[]){m.input}, 1, &m.output,
                                      1, NULL);
        status = status ? status : pumice_session_wait(m.session, NULL);
        pumice_session_trim(m.session);
    }
    leave(&m);
    pumice_device_free(device);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    pumice_builder *b = start_builder(NULL);
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "NonZero", vector_input(b, "x")));
    pumice_model *model;
    assert_false(finish_builder(b, &model, NULL));
    fail_each_allocation(start_trim_and_start, model);
    pumice_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(eight_sessions_at_once_hold_the_weights_once, "cpu"),
        cmocka_unit_test_prestate(eight_sessions_at_once_hold_the_weights_once, "vulkan"),
        cmocka_unit_test_prestate(a_trimmed_session_holds_little_and_runs_on, "cpu"),
        cmocka_unit_test_prestate(a_trimmed_session_holds_little_and_runs_on, "vulkan"),
        cmocka_unit_test(a_started_run_leaves_the_caller_free_and_keeps_its_failure),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
