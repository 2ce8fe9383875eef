// The C API as a user sees it: ownership, bad calls, and memory.
#include "formats/onnx_writer.h"
#include "pumice/diagnostics.h"
#include "pumice/training.h"
#include "support/faulty_heap.h"

enum {
    LENGTH = 100,
};

static pm_bytes subgraph(const char *name, pm_bytes graph)
{
    return NEST(5, text(1, name), nest(6, graph), number(20, 5));
}

// y = -x
static pm_bytes negation(void)
{
    return MODEL(input("x"), node("Neg", "x", "y"), output("y"));
}

// Has a segment of each kind. Doubles x until its largest is at least 8; if its sum is then above
// 8, gives the positions of its non-zero elements, and otherwise their negatives.
static pm_bytes branching(void)
{
    pm_bytes body = JOIN(input("i"), input("c"), input("v"), node("Add", "vv", "u"),
                         node("ReduceMax", "u", "m"), node("Less", "me", "d"), output("d"),
                         output("u"), output("m"));
    pm_bytes yes = subgraph("then_branch", JOIN(node("Identity", "n", "a"), output("a")));
    pm_bytes no = subgraph("else_branch", JOIN(node("Neg", "n", "b"), output("b")));
    return MODEL(input("x"), weight("e", PUMICE_FLOAT32, 1, nest(9, LITERAL("\0\0\0\x41"))),
                 NEST(1, operation("Loop", "__x", "lh"), subgraph("body", body)),
                 node("NonZero", "l", "n"), node("ReduceSum", "l", "s"), node("Less", "es", "p"),
                 NEST(1, operation("If", "p", "y"), yes, no), output("y"));
}

typedef struct fixture {
    pumice_device *device;
    pumice_model *model;
    pumice_session *session;
    float data[LENGTH];
    pumice_tensor *x, *y;
    pumice_error error;
} fixture;

static pumice_status start(fixture *f, pm_bytes file, const char *device,
                           const pumice_allocator *allocator)
{
    pumice_device_options device_options =
        PUMICE_DEVICE_OPTIONS(.id = device, .allocator = allocator, .cache_directory = "");
    pumice_load_options load_options = PUMICE_LOAD_OPTIONS(.allocator = allocator);
    pumice_tensor_options borrowed = PUMICE_TENSOR_OPTIONS(.data = f->data, .allocator = allocator);
    *f = (fixture){.data = {[3] = 1, [70] = 0.5f}};
    PM_TRY(pumice_device_open(&device_options, &f->device, &f->error));
    PM_TRY(pumice_model_load_memory(file.data, file.size, &load_options, &f->model, &f->error));
    PM_TRY(pumice_session_create(f->device, f->model, NULL, &f->session, &f->error));
    return pumice_tensor_create(PUMICE_FLOAT32, (int64_t[]){LENGTH}, 1, &borrowed, &f->x,
                                &f->error);
}

static pumice_status run(fixture *f)
{
    const pumice_tensor *inputs[] = {f->x};
    return pumice_session_run(f->session, inputs, 1, &f->y, 1, &f->error);
}

// In the order that tests the reference counts most.
static void finish(fixture *f)
{
    pumice_device_free(f->device);
    pumice_model_free(f->model);
    pumice_session_free(f->session);
    pumice_tensor_free(f->x);
    pumice_tensor_free(f->y);
}

static void assert_refused(const fixture *f, pumice_status status, const char *message)
{
    assert_int_equal(status, PUMICE_INVALID_ARGUMENT);
    assert_int_equal(f->error.status, status);
    assert_contains(f->error.message, message);
}

static void assert_positions(const fixture *f, int64_t first, int64_t second)
{
    int64_t expected[] = {first, second};
    assert_int_equal(pumice_tensor_type(f->y), PUMICE_INT64);
    assert_int_equal(pumice_tensor_bytes(f->y), sizeof expected);
    assert_memory_equal(pumice_tensor_data(f->y), expected, sizeof expected);
}

static void a_session_outlives_its_device_and_model(void **state)
{
    (void)state;
    fixture f;
    assert_int_equal(start(&f, negation(), "cpu", NULL), PUMICE_OK);
    pumice_device_free(f.device);
    pumice_model_free(f.model);
    f.device = NULL;
    f.model = NULL;
    assert_int_equal(run(&f), PUMICE_OK);
    assert_true(((float *)pumice_tensor_data(f.y))[70] == -0.5f);
    assert_string_equal(pumice_session_device(f.session)->id, "cpu");
    finish(&f);
}

static void a_repeated_run_allocates_nothing(void **state)
{
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    fixture f;
    pumice_status status = start(&f, branching(), *state, &allocator);
    if (status == PUMICE_DEVICE_ERROR)
        skip();
    assert_int_equal(status, PUMICE_OK);

    size_t allocations = 0;
    for (int round = 0; round < 3; round++) {
        f.data[70] = 0.5f;
        assert_int_equal(run(&f), PUMICE_OK);
        assert_positions(&f, 3, 70);
        f.data[70] = -0.5f;
        assert_int_equal(run(&f), PUMICE_OK);
        assert_positions(&f, -3, -70);
        if (round == 0)
            allocations = heap.allocations;
    }
    assert_int_equal(heap.allocations, allocations);
    finish(&f);
    assert_int_equal(heap.live, 0);
}

static void ignore_dispatch(void *user, const pumice_dispatch *dispatch)
{
    (void)user, (void)dispatch;
}

static void ignore_text(void *user, pumice_stage stage, const char *dumped)
{
    (void)user, (void)stage, (void)dumped;
}

static pumice_status use_everything(fixture *f)
{
    const pumice_tensor *inputs[] = {f->x};
    pumice_check_report report;
    PM_TRY(pumice_session_prepare(f->session, inputs, 1, &f->error));
    f->data[70] = -0.5f;
    PM_TRY(run(f));
    PM_TRY(pumice_session_profile(f->session, inputs, 1, ignore_dispatch, NULL, &f->error));
    PM_TRY(pumice_session_dump(f->session, inputs, 1, ignore_text, NULL, &f->error));
    return pumice_session_check(f->session, inputs, 1, 0, &report, &f->error);
}

static pumice_status attempt(const pumice_allocator *allocator, void *file)
{
    fixture f;
    pumice_status status = start(&f, *(pm_bytes *)file, "cpu", allocator);
    if (status == PUMICE_OK) {
        status = use_everything(&f);
        // The failure must have left the session whole.
        f.data[70] = 0.5f;
        if (status != PUMICE_OK) {
            assert_int_equal(run(&f), PUMICE_OK);
            assert_positions(&f, 3, 70);
        }
    }
    finish(&f);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    pm_bytes file = branching();
    fail_each_allocation(attempt, &file);
}

static void an_output_in_the_callers_memory_must_fit_and_stand_apart(void **state)
{
    (void)state;
    fixture f;
    float roomy[2 * LENGTH] = {0};
    const struct {
        float *data;
        int64_t length;
        const char *refusal;
    } cases[] = {
        {roomy, LENGTH - 1, "needs 400 bytes, but its tensor was given 396"},
        {f.data + LENGTH - 1, 1, "input \"x\" shares its memory with an output"},
        {roomy, PM_COUNT(roomy), NULL},
    };
    assert_int_equal(start(&f, negation(), "cpu", NULL), PUMICE_OK);
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pumice_tensor_options options = PUMICE_TENSOR_OPTIONS(.data = cases[i].data);
        pumice_tensor_free(f.y);
        assert_int_equal(
            pumice_tensor_create(PUMICE_INT32, &cases[i].length, 1, &options, &f.y, NULL),
            PUMICE_OK);
        if (cases[i].refusal)
            assert_refused(&f, run(&f), cases[i].refusal);
        else
            assert_int_equal(run(&f), PUMICE_OK);
    }
    assert_true(roomy[3] == -1);
    assert_int_equal(pumice_tensor_type(f.y), PUMICE_FLOAT32);
    assert_int_equal(pumice_tensor_shape(f.y)[0], LENGTH);
    finish(&f);
}

static void bad_runs_are_refused(void **state)
{
    (void)state;
    fixture f;
    assert_int_equal(start(&f, negation(), "cpu", NULL), PUMICE_OK);
    const pumice_tensor *inputs[] = {f.x, NULL};
    pumice_error *e = &f.error;
    assert_refused(&f, pumice_session_run(NULL, inputs, 1, &f.y, 1, e), "session is NULL");
    assert_refused(&f, pumice_session_run(f.session, NULL, 1, &f.y, 1, e), "inputs is NULL");
    assert_refused(&f, pumice_session_run(f.session, inputs, 2, &f.y, 1, e), "1 input, but got 2");
    assert_refused(&f, pumice_session_run(f.session, inputs, 1, &f.y, 0, e), "1 output, but got 0");
    assert_refused(&f, pumice_session_run(f.session, inputs + 1, 1, &f.y, 1, e), "is missing");
    assert_refused(&f, pumice_session_run(f.session, inputs, 1, &f.x, 1, e), "input \"x\"");
    assert_null(f.y);
    assert_int_equal(pumice_session_run(f.session, inputs, 2, &f.y, 1, NULL),
                     PUMICE_INVALID_ARGUMENT);
    assert_int_equal(run(&f), PUMICE_OK);
    finish(&f);
}

static void bad_tensors_are_refused(void **state)
{
    (void)state;
    fixture f = {0};
    pumice_error *e = &f.error;
    int64_t dims[13] = {2, -1, INT64_MAX, INT64_MAX};
    pumice_tensor_options odd = PUMICE_TENSOR_OPTIONS(.data = (char *)f.data + 1);
    assert_refused(&f, pumice_tensor_create(PUMICE_UNDEFINED, dims, 1, NULL, &f.x, e), "type");
    assert_refused(&f, pumice_tensor_create(PUMICE_INT8, dims, 2, NULL, &f.x, e), "negative");
    assert_refused(&f, pumice_tensor_create(PUMICE_INT8, NULL, 1, NULL, &f.x, e), "shape is NULL");
    assert_refused(&f, pumice_tensor_create(PUMICE_INT16, dims, 1, &odd, &f.x, e), "aligned");
    assert_int_equal(pumice_tensor_create(PUMICE_INT8, dims, 13, NULL, &f.x, e),
                     PUMICE_LIMIT_EXCEEDED);
    assert_int_equal(pumice_tensor_create(PUMICE_INT8, dims + 2, 2, NULL, &f.x, e),
                     PUMICE_LIMIT_EXCEEDED);
    assert_null(f.x);

    assert_int_equal(pumice_tensor_create(PUMICE_INT16, dims, 1, NULL, &f.x, e), PUMICE_OK);
    assert_memory_equal(pumice_tensor_data(f.x), "\0\0\0", 4);
    assert_refused(&f, pumice_tensor_write(f.x, "abc", 3, e), "has 4 bytes, not 3");
    finish(&f);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    const struct {
        pumice_session_options session;
        pumice_trainer_options trainer;
        const char *message;
        bool of_trainer;
    } cases[] = {
        {{.precision = 2}, .message = "2 is not a precision"},
        {{.tuning = 3}, .message = "3 is not a tuning level"},
        {{.storage = 3}, .message = "3 is not a kind of storage"},
        {{.max_rank = 13}, .message = "max_rank can be at most 12"},
        {{.reserved = 1}, .message = "reserved option must be zero"},
        {{.output_count = 1}, .message = "output_names is NULL"},
        {{.output_names = (const char *[]){NULL}, .output_count = 1}, .message = "name is NULL"},
        {.trainer = {.loss = 3}, "3 is not a loss", true},
        {.trainer = {.optimiser = 2}, "2 is not an optimiser", true},
        {.trainer = {.reserved = 1}, "reserved option must be zero", true},
    };
    fixture f;
    assert_int_equal(start(&f, negation(), "cpu", NULL), PUMICE_OK);
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pumice_session_options running = cases[i].session;
        pumice_trainer_options training = cases[i].trainer;
        running.size = sizeof running;
        training.size = sizeof training;
        pumice_session *session;
        pumice_trainer *trainer;
        assert_refused(&f,
                       cases[i].of_trainer
                           ? pumice_trainer_create(f.device, f.model, &training, &trainer, &f.error)
                           : pumice_session_create(f.device, f.model, &running, &session, &f.error),
                       cases[i].message);
    }
    finish(&f);
}

static void options_may_come_from_an_older_or_newer_header(void **state)
{
    (void)state;
    fixture f = {0};
    pumice_device_options older = {offsetof(pumice_device_options, threads), "cpu",
                                   .threads = SIZE_MAX};
    assert_int_equal(pumice_device_open(&older, &f.device, NULL), PUMICE_OK);
    pumice_device_free(f.device);

    struct {
        pumice_device_options known;
        size_t unknown;
    } newer = {{sizeof newer, "cpu"}, 0};
    assert_int_equal(pumice_device_open(&newer.known, &f.device, NULL), PUMICE_OK);
    pumice_device_free(f.device);
    newer.unknown = 1;
    assert_int_equal(pumice_device_open(&newer.known, &f.device, NULL), PUMICE_UNSUPPORTED);
    assert_null(f.device);

    older.size = 0;
    assert_refused(&f, pumice_device_open(&older, &f.device, &f.error), "_OPTIONS macro");
    older.size = offsetof(pumice_device_options, id) + 1; // a part of a pointer
    assert_refused(&f, pumice_device_open(&older, &f.device, &f.error), "_OPTIONS macro");
}

static void accessors_accept_what_a_failed_call_leaves(void **state)
{
    (void)state;
    assert_false(pumice_model_input_count(NULL) || pumice_model_output_count(NULL));
    assert_false(pumice_model_input(NULL, 0) || pumice_model_output(NULL, 0));
    assert_false(pumice_model_property(NULL, "format") || pumice_model_metadata_count(NULL));
    assert_false(pumice_model_metadata_key(NULL, 0) || pumice_model_metadata_value(NULL, 0));
    assert_false(pumice_tensor_type(NULL) || pumice_tensor_rank(NULL) || pumice_tensor_shape(NULL));
    assert_false(pumice_tensor_bytes(NULL) || pumice_tensor_data(NULL));
    assert_false(pumice_session_device(NULL) || pumice_session_busy(NULL));
    assert_false(pumice_trainer_weight_count(NULL) || pumice_trainer_weight_name(NULL, 0));
    assert_false(pumice_trainer_weight(NULL, 0) || pumice_device_counters(NULL).plans_made);
}

static void trimming_again_and_again_leaves_memory_flat(void **state)
{
    (void)state;
    fixture f;
    assert_int_equal(start(&f, negation(), "cpu", NULL), PUMICE_OK);
    uint64_t idle[200];
    for (size_t round = 0; round < PM_COUNT(idle); round++) {
        assert_int_equal(run(&f), PUMICE_OK);
        pumice_session_trim(f.session);
        idle[round] = pumice_device_counters(f.device).host_bytes;
    }
    assert_int_equal(idle[PM_COUNT(idle) - 1], idle[1]);
    finish(&f);
}

static void decodes_a_tensor_with_its_name(void **state)
{
    (void)state;
    pm_bytes proto = JOIN(number(1, 3), number(2, PUMICE_UINT8), text(8, "pixels"), text(9, "abc"));
    char name[4];
    pumice_tensor *tensor;
    assert_int_equal(pumice_tensor_decode(proto.data, proto.size, name, sizeof name, &tensor, NULL),
                     PUMICE_OK);
    assert_string_equal(name, "pix");
    assert_int_equal(pumice_tensor_bytes(tensor), 3);
    assert_memory_equal(pumice_tensor_data(tensor), "abc", 3);
    pumice_tensor_free(tensor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_outlives_its_device_and_model),
        cmocka_unit_test_prestate(a_repeated_run_allocates_nothing, "cpu"),
        cmocka_unit_test_prestate(a_repeated_run_allocates_nothing, "vulkan"),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(an_output_in_the_callers_memory_must_fit_and_stand_apart),
        cmocka_unit_test(bad_runs_are_refused),
        cmocka_unit_test(bad_tensors_are_refused),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(options_may_come_from_an_older_or_newer_header),
        cmocka_unit_test(accessors_accept_what_a_failed_call_leaves),
        cmocka_unit_test(trimming_again_and_again_leaves_memory_flat),
        cmocka_unit_test(decodes_a_tensor_with_its_name),
    };
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pm_arena_release(&messages);
    return failures;
}
