// Models that are made in code.
#include "formats/onnx_writer.h"
#include "pumice/frames.h"
#include "runtime/running.h"
#include "support/faulty_heap.h"

static pumice_value vector(pumice_builder *b, const char *name, const float *values)
{
    return pumice_builder_constant(b, name, PUMICE_FLOAT32, (int64_t[]){WIDTH}, 1, values);
}

// y = -(x * w), by way of the value "product".
static pumice_status scaling(const pumice_allocator *allocator, pumice_model **out)
{
    pumice_builder *b = start_builder(allocator);
    pumice_value x = vector_input(b, "x");
    pumice_value w = vector(b, "w", (float[]){1, 2, 3, 4});
    pumice_node product =
        PUMICE_NODE(.op_type = "Mul", .inputs = (pumice_value[]){x, w}, .input_count = 2,
                    .output_names = (const char *[]){"product"});
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "Neg", pumice_builder_node(b, &product, NULL)));
    return finish_builder(b, out, NULL);
}

static void operators_take_attributes_and_give_several_outputs(void **state)
{
    running r = {.device = *state, .inputs = {{-4, 2, 3, -8}}};
    pumice_builder *b = start_builder(NULL);
    pumice_value x = vector_input(b, "x");
    float alpha = 0.25f;
    pumice_attribute slope = {"alpha", &alpha, 1, PUMICE_ATTRIBUTE_FLOAT};
    pumice_node leaky = PUMICE_NODE(.op_type = "LeakyRelu", .inputs = &x, .input_count = 1,
                                    .attributes = &slope, .attribute_count = 1);
    x = pumice_builder_node(b, &leaky, NULL);
    alpha = 100; // the builder has its own copy

    pumice_value parts[2];
    pumice_attribute sizes = {"split", (int64_t[]){1, 3}, 2, PUMICE_ATTRIBUTE_INTS};
    pumice_node split = PUMICE_NODE(.op_type = "Split", .opset = 11, .inputs = &x, .input_count = 1,
                                    .attributes = &sizes, .attribute_count = 1, .output_count = 2);
    pumice_builder_node(b, &split, parts);
    pumice_attribute axis = {"axis", &(int64_t){0}, 1, PUMICE_ATTRIBUTE_INT};
    pumice_node join =
        PUMICE_NODE(.op_type = "Concat", .input_count = 2, .attributes = &axis,
                    .inputs = (pumice_value[]){parts[1], parts[0]}, .attribute_count = 1);
    x = pumice_builder_node(b, &join, NULL);
    pumice_value most = pumice_builder_constant(b, NULL, PUMICE_FLOAT32, NULL, 0, &(float){2.5f});
    pumice_builder_output(b, NULL, PUMICE_APPLY(b, "Clip", x, 0, most));
    assert_gives(&r, run_built(&r, b), 2, 2.5f, -2, -1);
}

// inner(inner(x), with the second input for its weight) + the first call's product
static pumice_status call_twice(const pumice_allocator *allocator, void *user)
{
    running *r = user;
    r->allocator = allocator;
    pumice_model *inner;
    PM_TRY(scaling(allocator, &inner));
    pumice_builder *b = start_builder(allocator);
    pumice_value values[2] = {pumice_builder_call(b, inner, NULL, 0, NULL, NULL)};
    values[1] = vector_input(b, "trained");
    pumice_call_options options = PUMICE_CALL_OPTIONS(.input_names = (const char *[]){"x", "w"});
    pumice_value y = pumice_builder_call(b, inner, values, 2, &options, NULL);
    pumice_model_free(inner);
    pumice_builder_output(b, "sum", PUMICE_APPLY(b, "Add", y, pumice_builder_find(b, "product")));
    return run_built(r, b);
}

static void a_called_model_lends_its_values_and_takes_other_weights(void **state)
{
    running r = {.device = *state, .inputs = {{1, 1, 1, 2}, {10, 20, 30, 40}}};
    assert_gives(&r, call_twice(NULL, &r), 11, 42, 93, 328);
}

// One frame for a model whose batch is fixed at two, of one row of two grey pixels.
static pumice_status feed_a_frame(const pumice_allocator *allocator, void *user)
{
    running *r = user;
    r->allocator = allocator;
    pumice_builder *b = start_builder(allocator);
    pumice_value x = pumice_builder_input(b, "x", PUMICE_FLOAT32, (int64_t[]){2, 1, 1, 2}, 4);
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "Neg", x));
    pumice_model *inner, *fed;
    PM_TRY(finish_builder(b, &inner, &r->error));
    pumice_frame_options options =
        PUMICE_FRAME_OPTIONS(.format = PUMICE_PIXELS_GREY, .mean = &(float){5});
    pumice_status status = pumice_model_with_frames(inner, &options, &fed, &r->error);
    pumice_model_free(inner);
    PM_TRY(status);

    b = start_builder(allocator);
    x = pumice_builder_constant(b, NULL, PUMICE_UINT8, (int64_t[]){1, 4}, 2, "\x0a\x14\x1e\x28");
    pumice_builder_output(b, NULL, pumice_builder_call(b, fed, &x, 1, NULL, NULL));
    pumice_model_free(fed);
    return run_built(r, b);
}

static void a_frame_fills_a_fixed_batch(void **state)
{
    (void)state;
    running r = {0};
    assert_gives(&r, feed_a_frame(NULL, &r), -10, -30, -10, -30);
}

static void a_model_that_takes_frames_keeps_its_names(void **state)
{
    (void)state;
    pumice_builder *b = start_builder(NULL);
    pumice_value x = pumice_builder_input(b, "x", PUMICE_FLOAT32, (int64_t[]){3, 2, 2}, 3);
    pumice_builder_output(b, "Squeeze", x);
    pumice_model *inner, *fed;
    assert_false(finish_builder(b, &inner, NULL));
    assert_false(pumice_model_with_frames(inner, NULL, &fed, NULL));
    assert_string_equal(pumice_model_output(fed, 0)->name, "Squeeze");
    pumice_model_free(inner);
    pumice_model_free(fed);
}

// The slope of y = x * x, whose node comes last, at 3 x. The caller has a "y" of its own.
static void a_called_gradient_may_name_a_later_value(void **state)
{
    (void)state;
    pumice_builder *b = start_builder(NULL);
    pumice_value x[2] = {vector_input(b, "x")};
    pumice_attribute names[] = {{"xs", (const char *[]){"x"}, 1, PUMICE_ATTRIBUTE_STRINGS},
                                {"y", "y", 1, PUMICE_ATTRIBUTE_STRING}};
    pumice_node gradient =
        PUMICE_NODE(.op_type = "Gradient", .domain = "ai.onnx.preview.training", .inputs = x,
                    .input_count = 1, .attributes = names, .attribute_count = 2);
    pumice_node product = PUMICE_NODE(.op_type = "Mul", .inputs = x, .input_count = 2,
                                      .output_names = (const char *[]){"y"});
    pumice_builder_output(b, NULL, pumice_builder_node(b, &gradient, NULL));
    x[1] = x[0];
    pumice_builder_node(b, &product, NULL);
    pumice_model *inner;
    assert_false(finish_builder(b, &inner, NULL));

    b = start_builder(NULL);
    x[0] = vector_input(b, "x");
    x[1] = vector(b, NULL, (float[]){3, 3, 3, 3});
    pumice_value tripled = pumice_builder_node(b, &product, NULL);
    pumice_builder_output(b, NULL, pumice_builder_call(b, inner, &tripled, 1, NULL, NULL));
    pumice_model_free(inner);
    running r = {.inputs = {{1, 2, 3, 4}}};
    assert_gives(&r, run_built(&r, b), 6, 12, 18, 24);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    fail_each_allocation(call_twice, &(running){0});
    fail_each_allocation(feed_a_frame, &(running){0});
}

static pm_bytes branch(const char *name, const char *op_type)
{
    pm_bytes graph = JOIN(node(op_type, "x", "t"), output("t"));
    return NEST(5, text(1, name), nest(6, graph), number(20, 5));
}

static void subgraphs_of_a_called_file_find_their_values(void **state)
{
    (void)state;
    pm_bytes file = MODEL(input("x"), node("ReduceSum", "x", "s"), node("IsNaN", "s", "c"),
                          NEST(1, operation("If", "c", "y"), branch("then_branch", "Abs"),
                               branch("else_branch", "Neg")),
                          output("y"));
    pumice_model *inner;
    assert_int_equal(pumice_model_load_memory(file.data, file.size, NULL, &inner, NULL), PUMICE_OK);
    pumice_builder *b = start_builder(NULL);
    pumice_value x = PUMICE_APPLY(b, "Relu", vector_input(b, "x"));
    pumice_call_options options = PUMICE_CALL_OPTIONS(.prefix = "inner/");
    pumice_value y = pumice_builder_call(b, inner, &x, 1, &options, NULL);
    pumice_model_free(inner);
    assert_string_equal(pumice_builder_name(b, y), "inner/y");
    pumice_builder_output(b, NULL, y);
    running r = {.inputs = {{1, -2, 3, 4}}};
    assert_gives(&r, run_built(&r, b), -1, 0, -3, -4);
}

static void a_model_can_be_the_body_of_a_loop(void **state)
{
    (void)state;
    pumice_builder *b = start_builder(NULL);
    pumice_builder_input(b, "i", PUMICE_INT64, NULL, 0);
    pumice_builder_output(b, NULL, pumice_builder_input(b, "go", PUMICE_BOOL, NULL, 0));
    pumice_value v = vector_input(b, "v");
    pumice_builder_output(b, NULL, PUMICE_APPLY(b, "Add", v, v));
    pumice_model *body;
    assert_int_equal(finish_builder(b, &body, NULL), PUMICE_OK);

    b = start_builder(NULL);
    pumice_value inputs[3] = {
        pumice_builder_constant(b, NULL, PUMICE_INT64, NULL, 0, &(int64_t){3})};
    inputs[2] = vector_input(b, "x");
    pumice_attribute attribute = {"body", body, 1, PUMICE_ATTRIBUTE_GRAPH};
    pumice_node loop = PUMICE_NODE(.op_type = "Loop", .inputs = inputs, .input_count = 3,
                                   .attributes = &attribute, .attribute_count = 1);
    pumice_builder_output(b, "y", pumice_builder_node(b, &loop, NULL));
    pumice_model_free(body);
    running r = {.inputs = {{1, 2, 3, 4}}};
    assert_gives(&r, run_built(&r, b), 8, 16, 24, 32);
}

static void assert_fails(pumice_builder *b, pumice_status status, const char *message)
{
    assert_int_equal(vector_input(b, "later"), 0);
    running r = {0};
    assert_int_equal(run_built(&r, b), status);
    assert_contains(r.error.message, message);
}

static void the_first_mistake_is_kept(void **state)
{
    (void)state;
    pumice_builder *b = start_builder(NULL);
    vector_input(b, "x");
    vector_input(b, "x");
    PUMICE_APPLY(b, "Neg", 7);
    assert_fails(b, PUMICE_INVALID_ARGUMENT, "the name \"x\" is taken");

    b = start_builder(NULL);
    PUMICE_APPLY(b, "Neg", 7);
    assert_fails(b, PUMICE_INVALID_ARGUMENT, "node 0 (Neg): 7 is not a value");

    b = start_builder(NULL);
    vector(b, NULL, NULL);
    assert_fails(b, PUMICE_INVALID_ARGUMENT, "data is NULL");

    b = start_builder(NULL);
    pumice_builder_input(b, NULL, PUMICE_FLOAT32, (int64_t[13]){0}, 13);
    assert_fails(b, PUMICE_LIMIT_EXCEEDED, "13 dimensions");

    pumice_model *inner;
    assert_int_equal(scaling(NULL, &inner), PUMICE_OK);
    b = start_builder(NULL);
    pumice_call_options options = PUMICE_CALL_OPTIONS(.input_names = (const char *[]){"product"});
    pumice_builder_call(b, inner, (pumice_value[]){vector_input(b, "x")}, 1, &options, NULL);
    pumice_model_free(inner);
    assert_fails(b, PUMICE_INVALID_ARGUMENT, "\"product\" is computed by the model");
}

static void models_within_models_are_limited(void **state)
{
    (void)state;
    pumice_model *model;
    pumice_status status = scaling(NULL, &model);
    int levels = -1;
    for (; status == PUMICE_OK; levels++) {
        pumice_builder *b = start_builder(NULL);
        pumice_builder_output(b, NULL, pumice_builder_call(b, model, NULL, 0, NULL, NULL));
        pumice_model_free(model);
        status = finish_builder(b, &model, NULL);
    }
    assert_int_equal(status, PUMICE_LIMIT_EXCEEDED);
    assert_int_equal(levels, PM_MAX_NESTING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(operators_take_attributes_and_give_several_outputs, "cpu"),
        cmocka_unit_test_prestate(operators_take_attributes_and_give_several_outputs, "vulkan"),
        cmocka_unit_test(a_called_model_lends_its_values_and_takes_other_weights),
        cmocka_unit_test(a_frame_fills_a_fixed_batch),
        cmocka_unit_test(a_model_that_takes_frames_keeps_its_names),
        cmocka_unit_test(a_called_gradient_may_name_a_later_value),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(subgraphs_of_a_called_file_find_their_values),
        cmocka_unit_test(a_model_can_be_the_body_of_a_loop),
        cmocka_unit_test(the_first_mistake_is_kept),
        cmocka_unit_test(models_within_models_are_limited),
    };
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pm_arena_release(&messages);
    return failures;
}
