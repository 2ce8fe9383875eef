// Ending a run that would not end by itself.
#include <math.h>

#include "formats/onnx_writer.h"
#include "support/faulty_heap.h"

// Adds one to x for as long as the result is below the limit.
static pm_bytes counting(void)
{
    pm_bytes body = JOIN(input("i"), input("c"), input("v"), node("Add", "vo", "u"),
                         node("Less", "ul", "d"), output("d"), output("u"));
    return MODEL(input("x"), input("l"),
                 weight("o", PUMICE_FLOAT32, 1, nest(9, LITERAL("\0\0\x80\x3f"))),
                 NEST(1, operation("Loop", "__x", "y"),
                      NEST(5, text(1, "body"), nest(6, body), number(20, 5))),
                 output("y"));
}

// Has no condition, and a body that computes nothing.
static pm_bytes idling(void)
{
    pm_bytes body = JOIN(input("i"), input("c"), input("v"), output("c"), output("v"));
    return MODEL(input("x"), input("l"),
                 NEST(1, operation("Loop", "__x", "y"),
                      NEST(5, text(1, "body"), nest(6, body), number(20, 5))),
                 output("y"));
}

static int runs_out(void *user)
{
    int *patience = user;
    return (*patience)-- <= 0;
}

typedef struct fixture {
    faulty_heap heap;
    pumice_session *session;
    int patience;
    pumice_error error;
} fixture;

static void start(fixture *f, pm_bytes file, const char *id, uint64_t interval_ns)
{
    *f = (fixture){.heap.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&f->heap);
    pumice_device_options where =
        PUMICE_DEVICE_OPTIONS(.id = id, .allocator = &allocator, .cache_directory = "");
    pumice_session_options options =
        PUMICE_SESSION_OPTIONS(.cancelled = runs_out, .cancelled_user = &f->patience,
                               .cancel_interval_ns = interval_ns);
    pumice_device *device;
    pumice_model *model;
    if (pumice_device_open(&where, &device, NULL) == PUMICE_DEVICE_ERROR)
        skip();
    assert_int_equal(pumice_model_load_memory(file.data, file.size, NULL, &model, NULL), PUMICE_OK);
    assert_int_equal(pumice_session_create(device, model, &options, &f->session, NULL), PUMICE_OK);
    pumice_model_free(model);
    pumice_device_free(device);
}

// From zero, and with room for 50 questions. NAN if it is cancelled.
static float count_to(fixture *f, float limit)
{
    float numbers[] = {0, limit, NAN};
    pumice_tensor *tensors[PM_COUNT(numbers)];
    for (size_t i = 0; i < PM_COUNT(numbers); i++) {
        pumice_tensor_options options = PUMICE_TENSOR_OPTIONS(.data = &numbers[i]);
        assert_int_equal(
            pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){1}, 1, &options, &tensors[i], NULL),
            PUMICE_OK);
    }
    f->patience = 50;
    const pumice_tensor *inputs[] = {tensors[0], tensors[1]};
    pumice_status status = pumice_session_run(f->session, inputs, 2, &tensors[2], 1, &f->error);
    assert_int_equal(status, f->patience < 0 ? PUMICE_CANCELLED : PUMICE_OK);
    assert_true(f->patience >= -1);
    for (size_t i = 0; i < PM_COUNT(numbers); i++)
        pumice_tensor_free(tensors[i]);
    return status == PUMICE_OK ? numbers[2] : NAN;
}

static void finish(fixture *f)
{
    pumice_session_free(f->session);
    assert_int_equal(f->heap.live, 0);
}

static void an_endless_loop_ends_and_the_session_goes_on(void **state)
{
    fixture f;
    start(&f, counting(), *state, 0);
    for (int round = 0; round < 2; round++) {
        assert_true(isnan(count_to(&f, INFINITY)));
        assert_contains(f.error.message, "(Loop): iteration ");
        assert_contains(f.error.message, "the run was cancelled");
        assert_true(count_to(&f, 7) == 7);
    }
    finish(&f);
}

static void so_does_one_that_computes_nothing(void **state)
{
    (void)state;
    fixture f;
    start(&f, idling(), "cpu", 0);
    assert_true(isnan(count_to(&f, 0)));
    finish(&f);
}

static void an_interval_spaces_the_questions(void **state)
{
    (void)state;
    fixture f;
    start(&f, counting(), "cpu", UINT64_MAX);
    assert_true(count_to(&f, 100) == 100);
    assert_int_equal(f.patience, 50);
    finish(&f);

    start(&f, counting(), "cpu", 100000);
    assert_true(isnan(count_to(&f, INFINITY)));
    finish(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(an_endless_loop_ends_and_the_session_goes_on, "cpu"),
        cmocka_unit_test_prestate(an_endless_loop_ends_and_the_session_goes_on, "vulkan"),
        cmocka_unit_test(so_does_one_that_computes_nothing),
        cmocka_unit_test(an_interval_spaces_the_questions),
    };
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pm_arena_release(&messages);
    return failures;
}
