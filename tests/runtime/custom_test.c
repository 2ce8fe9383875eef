// Operators that the application defines, inside an ONNX model.
#include <stdio.h>

#include "formats/onnx_writer.h"
#include "pumice/custom.h"
#include "runtime/running.h"
#include "support/faulty_heap.h"

// y = x * (the length of x)
static pumice_status lower_stretch(void *user, const pumice_use_info *use, pumice_builder *b,
                                   const pumice_value *inputs, pumice_value *outputs,
                                   pumice_error *error)
{
    (void)user, (void)error;
    float length = (float)use->inputs[0].shape[0];
    pumice_value factor = pumice_builder_constant(b, NULL, PUMICE_FLOAT32, NULL, 0, &length);
    outputs[0] = PUMICE_APPLY(b, "Mul", inputs[0], factor);
    return PUMICE_OK;
}

// Moves the elements round by the attribute "places".
static pumice_status rotate(void *user, const pumice_use_info *use, pumice_results *results,
                            pumice_error *error)
{
    (void)user;
    const pumice_attribute *places = pumice_use_attribute(use, "places", PUMICE_ATTRIBUTE_INT);
    if (!places) {
        (void)snprintf(error->message, sizeof error->message, "how far?");
        return PUMICE_INVALID_MODEL;
    }
    const pumice_array *x = use->inputs;
    float *y = pumice_results_reserve(results, 0, x->type, x->shape, x->rank);
    for (int64_t i = 0; y && i < x->shape[0]; i++)
        y[(i + *(const int64_t *)places->data) % x->shape[0]] = ((const float *)x->data)[i];
    return PUMICE_OK;
}

static const pumice_operator operators[] = {
    PUMICE_OPERATOR(.op_type = "Stretch", .domain = "mine", .lower = lower_stretch),
    PUMICE_OPERATOR(.op_type = "Rotate", .domain = "mine", .compute = rotate),
};
static const pumice_session_options with_both =
    PUMICE_SESSION_OPTIONS(.operators = operators, .operator_count = PM_COUNT(operators));

static pumice_status run_with_attribute(running *r, const char *name)
{
    pm_bytes places = NEST(5, text(1, name), number(3, 1), number(20, 2));
    pm_bytes file = MODEL(input("x"), NEST(1, operation("Stretch", "x", "s"), text(7, "mine")),
                          NEST(1, operation("Rotate", "s", "r"), text(7, "mine"), places),
                          node("Add", "rx", "y"), output("y"));
    pumice_load_options options = PUMICE_LOAD_OPTIONS(.allocator = r->allocator);
    pumice_model *model;
    PM_TRY(pumice_model_load_memory(file.data, file.size, &options, &model, &r->error));
    return run_model(r, model);
}

static void one_of_each_kind_runs(void **state)
{
    running r = {.device = *state, .options = &with_both, .inputs = {{1, 2, 3, 4}}};
    assert_gives(&r, run_with_attribute(&r, "places"), 17, 6, 11, 16);
}

static void a_failure_keeps_its_status_and_gains_its_place(void **state)
{
    (void)state;
    running r = {.options = &with_both};
    assert_int_equal(run_with_attribute(&r, "other"), PUMICE_INVALID_MODEL);
    assert_string_equal(r.error.message, "node 1 (Rotate): how far?");
}

static void operators_belong_to_their_session(void **state)
{
    (void)state;
    running r = {0};
    assert_int_equal(run_with_attribute(&r, "places"), PUMICE_UNSUPPORTED);
    assert_contains(r.error.message, "mine.Stretch, mine.Rotate");
}

static void operators_may_come_from_a_newer_header(void **state)
{
    (void)state;
    struct {
        pumice_operator known;
        size_t unknown;
    } newer[] = {{operators[0], 0}, {operators[1], 0}};
    newer[0].known.size = newer[1].known.size = sizeof newer[0];
    pumice_session_options options =
        PUMICE_SESSION_OPTIONS(.operators = &newer[0].known, .operator_count = 2);
    running r = {.options = &options, .inputs = {{1, 2, 3, 4}}};
    assert_gives(&r, run_with_attribute(&r, "places"), 17, 6, 11, 16);
}

static pumice_status attempt(const pumice_allocator *allocator, void *user)
{
    (void)user;
    return run_with_attribute(&(running){.allocator = allocator, .options = &with_both}, "places");
}

static void any_allocation_may_fail(void **state)
{
    fail_each_allocation(attempt, state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(one_of_each_kind_runs, "cpu"),
        cmocka_unit_test_prestate(one_of_each_kind_runs, "vulkan"),
        cmocka_unit_test(a_failure_keeps_its_status_and_gains_its_place),
        cmocka_unit_test(operators_belong_to_their_session),
        cmocka_unit_test(operators_may_come_from_a_newer_header),
        cmocka_unit_test(any_allocation_may_fail),
    };
    messages = pm_arena_make(NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pm_arena_release(&messages);
    return failures;
}
