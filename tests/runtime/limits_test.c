// The limits that an application sets, and what its log hears.
#include <stdio.h>

#include "formats/onnx_writer.h"
#include "runtime/running.h"

enum {
    LOG_BYTES = 2048,
};

static void assert_load(pm_bytes file, pumice_load_options options, pumice_status status,
                        const char *message)
{
    options.size = sizeof options;
    pumice_model *model;
    pumice_error error = {0};
    assert_int_equal(pumice_model_load_memory(file.data, file.size, &options, &model, &error),
                     status);
    assert_contains(error.message, message);
    pumice_model_free(model);
}

static void a_file_may_reach_its_limits_but_not_pass_them(void **state)
{
    (void)state;
    pm_bytes inner = JOIN(if_node("x", "b", JOIN(node("Neg", "x", "c"), output("c"))), output("b"));
    pm_bytes nested = MODEL(input("x"), if_node("x", "a", inner), output("a"));
    assert_load(nested, (pumice_load_options){.max_nodes = 3, .max_nesting = 2}, PUMICE_OK, "");
    assert_load(nested, (pumice_load_options){.max_nodes = 2}, PUMICE_LIMIT_EXCEEDED, "limit of 2");
    assert_load(nested, (pumice_load_options){.max_nesting = 1}, PUMICE_LIMIT_EXCEEDED,
                "nested graphs are past the limit of 1");
    assert_load(nested, (pumice_load_options){.max_nesting = 33}, PUMICE_INVALID_ARGUMENT,
                "max_nesting can be at most 32");

    pm_bytes values = NEST(1, number(1, 0), number(2, PUMICE_FLOAT32), text(8, "w"));
    pm_bytes positions = NEST(2, number(1, 0), number(2, PUMICE_INT64));
    pm_bytes sparse = MODEL(NEST(15, values, positions, number(3, 100)), output("w"));
    assert_load(sparse, (pumice_load_options){.max_expanded_bytes = 400}, PUMICE_OK, "");
    assert_load(sparse, (pumice_load_options){.max_expanded_bytes = 399}, PUMICE_LIMIT_EXCEEDED,
                "limit of 399 bytes");
}

// Repeats x in a batch of [rows, 1, WIDTH], and gives the last row of its running sum.
static pumice_model *summing(int64_t rows, pumice_type type)
{
    pumice_builder *b = start_builder(NULL);
    pumice_value x = vector_input(b, "x");
    pumice_value like = pumice_builder_constant(b, NULL, type, NULL, 0, &(int64_t){0});
    pumice_value zero = pumice_builder_constant(b, NULL, PUMICE_INT64, NULL, 0, &(int64_t){0});
    pumice_value last = pumice_builder_constant(b, NULL, PUMICE_INT64, NULL, 0, &(int64_t){-1});
    pumice_value shape = pumice_builder_constant(b, NULL, PUMICE_INT64, &(int64_t){3}, 1,
                                                 (int64_t[]){rows, 1, WIDTH});
    pumice_value batch = PUMICE_APPLY(b, "Expand", PUMICE_APPLY(b, "CastLike", x, like), shape);
    pumice_value sum = PUMICE_APPLY(b, "Gather", PUMICE_APPLY(b, "CumSum", batch, zero), last);
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "CastLike", sum, x));
    pumice_model *model;
    assert_false(finish_builder(b, &model, NULL));
    return model;
}

static void values_are_refused_before_they_take_memory(void **state)
{
    (void)state;
    pumice_session_options options = PUMICE_SESSION_OPTIONS(.max_tensor_bytes = 160, .max_rank = 3);
    running r = {.options = &options, .inputs = {{1, 2, 3, 4}}};
    assert_gives(&r, run_model(&r, summing(10, PUMICE_FLOAT32)), 10, 20, 30, 40);
    assert_int_equal(run_model(&r, summing(INT32_MAX, PUMICE_FLOAT32)), PUMICE_LIMIT_EXCEEDED);
    assert_contains(r.error.message, "(Expand)");
    assert_contains(r.error.message, "[2147483647, 1, 4], which is past the limit of 160 bytes");
    options.max_rank = 2;
    assert_int_equal(run_model(&r, summing(10, PUMICE_FLOAT32)), PUMICE_LIMIT_EXCEEDED);
    assert_contains(r.error.message, "3 dimensions, which is past the limit of 2");
}

static void the_rows_of_an_endless_loop_are_limited(void **state)
{
    (void)state;
    pm_bytes body = JOIN(input("i"), input("c"), output("c"), output("x"));
    pm_bytes file = MODEL(input("x"),
                          NEST(1, operation("Loop", "__", "y"),
                               NEST(5, text(1, "body"), nest(6, body), number(20, 5))),
                          output("y"));
    pumice_model *model;
    assert_false(pumice_model_load_memory(file.data, file.size, NULL, &model, NULL));
    pumice_session_options options = PUMICE_SESSION_OPTIONS(.max_tensor_bytes = 1600);
    running r = {.options = &options};
    assert_int_equal(run_model(&r, model), PUMICE_LIMIT_EXCEEDED);
    assert_contains(r.error.message, "a scan output grows past the limit of 1600 bytes");
}

typedef enum squaring {
    SQUARES_INPUT,
    SQUARES_CONSTANT, // whose sum a Tile then reads while planning
    ONLY_SPREADS,
} squaring;

// Spreads one number over a square of this side, multiplies that by itself, and adds the sum to x.
static pumice_model *square(int64_t side, squaring kind)
{
    pumice_builder *b = start_builder(NULL);
    pumice_value x = vector_input(b, "x");
    pumice_value shape =
        pumice_builder_constant(b, NULL, PUMICE_INT64, &(int64_t){2}, 1, (int64_t[]){side, side});
    pumice_value seed = kind == SQUARES_CONSTANT
                            ? pumice_builder_constant(b, NULL, PUMICE_INT64, NULL, 0, &(int64_t){3})
                            : PUMICE_APPLY(b, "ReduceMin", x);
    pumice_value y = PUMICE_APPLY(b, "Expand", seed, shape);
    if (kind != ONLY_SPREADS) {
        pumice_value sum = PUMICE_APPLY(b, "ReduceSum", PUMICE_APPLY(b, "MatMul", y, y));
        y = PUMICE_APPLY(b, kind == SQUARES_CONSTANT ? "Tile" : "Add", x, sum);
    }
    pumice_builder_output(b, "y", y);
    pumice_model *model;
    assert_false(finish_builder(b, &model, NULL));
    return model;
}

static void arithmetic_is_refused_before_it_starts(void **state)
{
    (void)state;
    // The product has 1000 terms, and the rest about 100.
    pumice_session_options options = PUMICE_SESSION_OPTIONS(.max_operations = 1200);
    running r = {.options = &options, .inputs = {{1, 2, 3, 4}}};
    assert_int_equal(run_model(&r, square(10, SQUARES_INPUT)), PUMICE_OK);
    assert_true(r.output[3] == 1004);
    options.max_operations = 999;
    assert_int_equal(run_model(&r, square(10, SQUARES_INPUT)), PUMICE_LIMIT_EXCEEDED);
    for (squaring kind = SQUARES_INPUT; kind <= ONLY_SPREADS; kind++) {
        assert_int_equal(run_model(&r, square(100000, kind)), PUMICE_LIMIT_EXCEEDED);
        assert_contains(r.error.message, "past the 999 of max_operations");
        if (kind != ONLY_SPREADS)
            assert_contains(r.error.message, "(MatMul)");
    }
}

static void keep_warning(void *log, pumice_log_level level, const char *message)
{
    if (level == PUMICE_LOG_WARNING)
        (void)snprintf(log, LOG_BYTES, "%s", message);
}

static pumice_status run_on(pumice_device *device, pumice_model *model, running *r)
{
    pumice_session *session;
    assert_false(pumice_session_create(device, model, NULL, &session, NULL));
    pumice_status status = run_session(r, session, 1);
    pumice_session_free(session);
    pumice_model_free(model);
    return status;
}

static void memory_stays_within_the_devices_limit(void **state)
{
    bool cpu = strcmp(*state, "cpu") == 0;
    char log[LOG_BYTES] = "";
    pumice_device_options options = PUMICE_DEVICE_OPTIONS(.id = *state, .cache_directory = "",
                                                          .log = keep_warning, .log_user = log);
    *(cpu ? &options.max_host_bytes : &options.max_gpu_bytes) = 1 << 20;
    pumice_device *device;
    if (pumice_device_open(&options, &device, NULL) == PUMICE_DEVICE_ERROR)
        skip();
    running r = {.inputs = {{1, 2, 3, 4}}};
    assert_int_equal(run_on(device, summing(1 << 17, PUMICE_FLOAT32), &r), PUMICE_OUT_OF_MEMORY);
    assert_contains(r.error.message, cpu ? "1048576 bytes of max_host_bytes" : "max_gpu_bytes");
    if (cpu)
        assert_contains(log, "max_host_bytes");
    assert_gives(&r, run_on(device, summing(10, PUMICE_FLOAT32), &r), 10, 20, 30, 40);

    assert_gives(&r, run_on(device, summing(100, PUMICE_FLOAT64), &r), 100, 200, 300, 400);
    if (!cpu)
        assert_contains(log, "part of the model runs on the CPU: ");
    pumice_device_free(device);
}

static pumice_status use_within(uint64_t limit, pumice_model *model, running *r)
{
    pumice_device_options options =
        PUMICE_DEVICE_OPTIONS(.id = "cpu", .threads = 1, .max_host_bytes = limit);
    pumice_tensor_options kept = PUMICE_TENSOR_OPTIONS(.device = NULL);
    PM_TRY(pumice_device_open(&options, &kept.device, &r->error));
    pumice_tensor *tensor;
    pumice_session *session = NULL;
    pumice_status status =
        pumice_tensor_create(PUMICE_INT8, &(int64_t){4096}, 1, &kept, &tensor, &r->error);
    if (!status)
        status = pumice_session_create(kept.device, model, NULL, &session, &r->error);
    if (!status)
        status = run_session(r, session, 1);
    pumice_session_free(session);
    pumice_tensor_free(tensor);
    pumice_device_free(kept.device);
    return status;
}

static void whichever_call_meets_the_limit_names_it(void **state)
{
    (void)state;
    pumice_model *model = summing(10, PUMICE_FLOAT32);
    running r = {.inputs = {{1, 2, 3, 4}}};
    uint64_t limit = 1;
    for (; use_within(limit, model, &r) == PUMICE_OUT_OF_MEMORY; limit += 1 + limit / 8)
        assert_contains(r.error.message, "out of memory: more is needed than the ");
    assert_true(limit > 4096);
    assert_gives(&r, use_within(limit, model, &r), 10, 20, 30, 40);
    pumice_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_may_reach_its_limits_but_not_pass_them),
        cmocka_unit_test(values_are_refused_before_they_take_memory),
        cmocka_unit_test(arithmetic_is_refused_before_it_starts),
        cmocka_unit_test(the_rows_of_an_endless_loop_are_limited),
        cmocka_unit_test_prestate(memory_stays_within_the_devices_limit, "cpu"),
        cmocka_unit_test_prestate(memory_stays_within_the_devices_limit, "vulkan"),
        cmocka_unit_test(whichever_call_meets_the_limit_names_it),
    };
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pm_arena_release(&messages);
    return failures;
}
