// Kernels at the limits of what a shader can do. No device is needed: nothing here runs.
#include "support/testing.h"
#include "support/trial.h"
#include "vulkan/shaders/writer.h"

static const pm_vk_capabilities caps = {
    .max_groups = {65535, 65535, 65535},
    .max_threads = 128,
    .shared_bytes = 16 << 10,
    .max_buffers = 16,
    .max_buffer_bytes = 128 << 20,
    .processors = 8,
};

static const int64_t side = 1 << 16;

static pm_program schedule(trial *t, pm_value output)
{
    const pm_target target = {.vector_length = 8, .max_buffers = 16};
    pm_program program = {0};
    if (t->b->status || pm_schedule(&t->arena, &t->b->graph, t->inputs, t->input_count, &output, 1,
                                    &target, &program, &t->err))
        fail_msg("%s", t->err.message);
    return program;
}

static pm_value floats(trial *t, const pm_shape *shape)
{
    return input_of(t, PUMICE_FLOAT32, shape, NULL);
}

// Small buffers, and 2^32 elements.
static pm_value outer_sum(trial *t)
{
    pm_value column = floats(t, PM_SHAPE(side, 1));
    return pm_add(t->b, column, floats(t, PM_SHAPE(side)));
}

static pm_value long_reduction(trial *t)
{
    return pm_reduce(t->b, PM_OP_MAX, outer_sum(t), 3);
}

static pm_value many_reductions(trial *t)
{
    return pm_reduce(t->b, PM_OP_MAX, outer_sum(t), 2);
}

static pm_value long_sort(trial *t)
{
    pm_value rows = pm_broadcast(t->b, floats(t, PM_SHAPE(4096)), PM_SHAPE(1 << 20, 4096));
    return pm_sort(t->b, rows, 1, false, 1);
}

static pm_value long_scatter(trial *t)
{
    pm_value base = floats(t, PM_SHAPE(2)), updates = floats(t, PM_SHAPE(32769));
    pm_value indices = input_of(t, PUMICE_INT32, PM_SHAPE(32769), NULL);
    return pm_scatter(t->b, PM_OP_MUL, base, updates, &indices, 1,
                      &(pm_indexing){{PM_BY_INDEX(0)}});
}

static pm_value large_tensor(trial *t)
{
    return pm_unary(t->b, PM_OP_NEG, floats(t, PM_SHAPE(side, 513)));
}

static pm_value doubles(trial *t)
{
    return pm_unary(t->b, PM_OP_NEG, input_of(t, PUMICE_FLOAT64, PM_SHAPE(2), NULL));
}

static void a_refusal_names_its_cause(void **state)
{
    (void)state;
    static const struct {
        pm_value (*build)(trial *t);
        const char *reason;
    } cases[] = {
        {many_reductions, "none"},
        {long_reduction, "an index needs more than 31 bits"},
        {long_sort, "an index needs more than 31 bits"},
        {long_scatter, "it combines more than 32768 elements in order"},
        {large_tensor, "a tensor is larger than the device's buffer range"},
        {doubles, "float64 runs on the CPU"},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        trial t;
        trial_begin(&t, 0);
        pm_program program = schedule(&t, cases[i].build(&t));
        const char *reason = NULL;
        for (int k = 0; k < program.kernel_count && !reason; k++)
            reason = pm_vk_refusal(&caps, &program, &program.kernels[k]);
        assert_string_equal(reason ? reason : "none", cases[i].reason);
        pm_arena_release(&t.arena);
    }
}

// Vulkan guarantees a uniform buffer 16384 bytes.
static void sizes_past_the_last_parameter_are_literals(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    pm_program program = schedule(&t, pm_unary(t.b, PM_OP_NEG, floats(&t, PM_SHAPE(5))));
    const pm_vk_context context = {&caps, &program};
    pm_vk_shader shader;
    pm_writer w = pm_writer_make(&t.arena, &context, program.kernels, &shader);
    for (int i = 0; i < 4095; i++)
        pm_loop_size(&w, 0);
    assert_string_equal(pm_loop_size(&w, 0), "p[1023].w");
    assert_string_equal(pm_loop_size(&w, 0), "5u");
    pm_arena_release(&t.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_names_its_cause),
        cmocka_unit_test(sizes_past_the_last_parameter_are_literals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
