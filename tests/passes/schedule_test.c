// What the passes make of common graphs. The back ends' tests check the results of those kernels.
#include "ir/builder.h"
#include "passes/constants.h"
#include "passes/schedule.h"
#include "support/faulty_heap.h"
#include "support/testing.h"

static const pm_target gpu = {.narrow_floats = true,
                              .vector_length = 8,
                              .max_buffers = 16,
                              .max_row = 16384,
                              .max_joined_row = 1024,
                              .processors = 132};

static pm_value input(pm_builder *b, const pm_shape *shape)
{
    return pm_new_input(b, PUMICE_FLOAT32, shape);
}

static pm_value weights(pm_builder *b, const pm_shape *shape)
{
    int64_t count = pm_shape_count(shape);
    float *data = PM_BUILDER_NEW(b, float, (size_t)count);
    for (int64_t i = 0; data && i < count; i++)
        data[i] = (float)(i + (int64_t)b->graph.values.count);
    return pm_constant(b, PUMICE_FLOAT32, shape, data);
}

static pm_value relu(pm_builder *b, pm_value x)
{
    return pm_with(b, PM_OP_MAX, x, 0);
}

// With a bias, and padded to keep the size.
static pm_value convolve(pm_builder *b, pm_value x, int64_t channels, int64_t side, int64_t groups)
{
    pm_window window = {2,      {side, side},         {1, 1},
                        {1, 1}, {side / 2, side / 2}, {pm_dim(x, 2), pm_dim(x, 3)}};
    pm_value filter = weights(b, PM_SHAPE(channels, pm_dim(x, 1) / groups, side, side));
    pm_value sum = pm_convolve(b, x, filter, groups, &window);
    return pm_add(b, sum, weights(b, PM_SHAPE(channels, 1, 1)));
}

static pm_value stem(pm_builder *b)
{
    return relu(b, convolve(b, input(b, PM_SHAPE(1, 3, 12, 12)), 16, 3, 1));
}

static pm_value residual_block(pm_builder *b)
{
    pm_value x = stem(b);
    pm_value long_way = convolve(b, relu(b, convolve(b, x, 16, 3, 1)), 32, 1, 1);
    return relu(b, pm_add(b, long_way, convolve(b, x, 32, 1, 1)));
}

static pm_value squeeze_and_excite(pm_builder *b)
{
    pm_value sum = convolve(b, stem(b), 16, 3, 16);
    pm_value x = pm_mul(b, sum, pm_unary(b, PM_OP_SIGMOID, sum));
    pm_value gate = pm_unary(b, PM_OP_SIGMOID, convolve(b, pm_mean(b, x, 0xc), 16, 1, 1));
    return convolve(b, pm_mul(b, x, gate), 8, 1, 1);
}

static pm_value branches_into_concat(pm_builder *b)
{
    pm_value x = stem(b), parts[2];
    for (int p = 0; p < 2; p++)
        parts[p] = relu(b, convolve(b, x, 8, 1 + 2 * p, 1));
    return pm_concat(b, parts, 2, 1);
}

static pm_value dense_block(pm_builder *b)
{
    pm_value parts[7] = {stem(b)};
    for (size_t p = 1; p < PM_COUNT(parts); p++)
        parts[p] = convolve(b, pm_concat(b, parts, p, 1), 8, 1, 1);
    return pm_concat(b, parts, PM_COUNT(parts), 1);
}

static pm_value softmax_of_middle_axis(pm_builder *b)
{
    return pm_softmax(b, input(b, PM_SHAPE(2, 10, 12)), 0x2);
}

static pm_value layer_norm(pm_builder *b)
{
    pm_value standard = pm_standardise(b, input(b, PM_SHAPE(5, 64)), 0x2, 1e-5);
    return pm_mul(b, standard, weights(b, PM_SHAPE(64)));
}

static pm_value group_norm(pm_builder *b)
{
    pm_value groups = pm_reshape(b, input(b, PM_SHAPE(2, 6, 5, 5)), PM_SHAPE(2, 3, 50));
    pm_value standard = pm_reshape(b, pm_standardise(b, groups, 0x4, 1e-5), PM_SHAPE(2, 6, 5, 5));
    return pm_mul(b, standard, weights(b, PM_SHAPE(6, 1, 1)));
}

static pm_value linear_gelu_into_heads(pm_builder *b)
{
    pm_value x = input(b, PM_SHAPE(7, 16));
    pm_value y = pm_gelu(b, pm_matmul(b, x, weights(b, PM_SHAPE(16, 32))), false);
    return pm_move_axis(b, pm_reshape(b, y, PM_SHAPE(7, 4, 8)), 1, 0);
}

static pm_value attention(pm_builder *b)
{
    pm_value x = input(b, PM_SHAPE(2, 21, 16));
    x = pm_matmul(b, x, weights(b, PM_SHAPE(16, 16)));
    pm_value scores = pm_matmul(b, pm_affine(b, x, 0.25, 0), pm_move_axis(b, x, 1, 2));
    return pm_matmul(b, pm_softmax(b, scores, 0x4), x);
}

static pm_value chain_of_views(pm_builder *b)
{
    pm_value turned = pm_move_axis(b, relu(b, input(b, PM_SHAPE(4, 6))), 1, 0);
    return pm_pad(b, pm_reshape(b, turned, PM_SHAPE(2, 12)), 0, 1, 1, (pm_scalar){.f = 5});
}

static pm_value reshape_with_no_common_factor(pm_builder *b)
{
    return pm_reshape(b, pm_move_axis(b, input(b, PM_SHAPE(2, 3)), 1, 0), PM_SHAPE(2, 3));
}

static pm_value long_sum(pm_builder *b)
{
    return pm_reduce(b, PM_OP_ADD, input(b, PM_SHAPE(100003)), 0x1);
}

static pm_value deep_product_into_softmax(pm_builder *b)
{
    pm_value x = input(b, PM_SHAPE(128, 4096));
    return pm_softmax(b, pm_matmul(b, x, pm_move_axis(b, x, 1, 0)), 0x2);
}

typedef struct fusion_case {
    const char *name;
    pm_value (*build)(pm_builder *b);
    int kernels, stages;
} fusion_case;

// The convolutional cases start with a kernel that converts the input, and the stem.
static const fusion_case cases[] = {
    {"the shortcut runs beside the long way", residual_block, 5, 4},
    {"the gate joins the next product's load", squeeze_and_excite, 6, 6},
    {"producers store into the concatenation", branches_into_concat, 4, 3},
    {"a concatenation copies the one that it extends", dense_block, 14, 8},
    {"softmax", softmax_of_middle_axis, 1, 1},
    {"layer norm", layer_norm, 1, 1},
    {"group norm, across reshapes", group_norm, 1, 1},
    {"an epilogue with views", linear_gelu_into_heads, 1, 1},
    {"a projection, and attention", attention, 2, 2},
    {"views need no kernel", chain_of_views, 1, 1},
    {"a reshape that is not affine needs a copy", reshape_with_no_common_factor, 2, 2},
    {"a long sum is split", long_sum, 2, 2},
    {"a reader adds up the parts of a deep product", deep_product_into_softmax, 3, 3},
};

static pumice_status schedule(pm_arena *arena, pm_value (*build)(pm_builder *),
                              const pm_target *target, pm_program *program)
{
    pm_builder b = pm_builder_make(arena, NULL);
    pm_value output = build(&b);
    if (pm_failed(&b))
        return b.status;
    // Every case makes its only input before any other value.
    return pm_schedule(arena, &b.graph, b.graph.values.items, 1, &output, 1, target, program, NULL);
}

static void fuses_as_the_table_says(void **state)
{
    (void)state;
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pm_arena arena = pm_arena_make(NULL);
        pm_program program = {0};
        assert_int_equal(schedule(&arena, cases[i].build, &gpu, &program), PUMICE_OK);
        int stages = program.kernels[program.kernel_count - 1].stage + 1;
        if (program.kernel_count != cases[i].kernels || stages != cases[i].stages)
            fail_msg("%s: %d kernels in %d stages", cases[i].name, program.kernel_count, stages);
        pm_arena_release(&arena);
    }
}

static void products_read_halves_with_channels_last(void **state)
{
    (void)state;
    pm_arena arena = pm_arena_make(NULL);
    pm_program program = {0};
    assert_int_equal(schedule(&arena, residual_block, &gpu, &program), PUMICE_OK);
    for (int k = 1; k < program.kernel_count; k++) {
        const pm_kernel *kernel = &program.kernels[k];
        const pm_access *data = pm_main_load(kernel, kernel->steps[kernel->anchor].args[0]);
        assert_int_equal(data->at.stride[kernel->loop_count - 1], 1);
        assert_int_equal(kernel->loops[kernel->loop_count - 1].size, k == 1 ? 3 : 16);
        assert_int_equal(program.buffers[data->buffer].storage, PUMICE_FLOAT16);
        assert_non_null(pm_contract_weights(&program, kernel));
    }
    pm_arena_release(&arena);
}

static void keeps_within_four_buffers(void **state)
{
    (void)state;
    pm_target small = gpu;
    small.max_buffers = 4;
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pm_arena arena = pm_arena_make(NULL);
        pm_program program = {0};
        assert_int_equal(schedule(&arena, cases[i].build, &small, &program), PUMICE_OK);
        for (int k = 0; k < program.kernel_count; k++) {
            int loads = 0;
            for (int s = 0; s < program.kernels[k].step_count; s++)
                loads += program.kernels[k].steps[s].kind == PM_STEP_LOAD;
            assert_in_range(loads, 1, 3);
        }
        pm_arena_release(&arena);
    }
}

static bool overlap(const pm_buffer *a, const pm_buffer *b)
{
    return a->first_stage <= b->last_stage && b->first_stage <= a->last_stage &&
           a->chunk == b->chunk && a->offset < b->offset + (uint64_t)b->count * 4 &&
           b->offset < a->offset + (uint64_t)a->count * 4;
}

static void plan_random_buffers(uint64_t random, int count, int stages, uint64_t chunk_limit)
{
    pm_arena arena = pm_arena_make(NULL);
    pm_buffer *buffers = PM_NEW(&arena, pm_buffer, count);
    for (int b = 0; b < count; b++) {
        int first = (int)random_between(&random, 0, stages);
        buffers[b] =
            (pm_buffer){PM_BUFFER_TEMPORARY, .storage = PUMICE_FLOAT32, .first_stage = first};
        buffers[b].count = random_between(&random, 1, 1000);
        buffers[b].last_stage = first + (int)random_between(&random, 0, count / 10);
    }
    pm_program program = {.buffer_count = count, .buffers = buffers};
    pm_memory_plan plan;
    assert_int_equal(pm_plan_memory(&arena, &program, 256, chunk_limit, &plan, NULL), PUMICE_OK);
    for (int b = 0; b < count; b++) {
        assert_int_equal(buffers[b].offset % 256, 0);
        assert_in_range(plan.chunk_bytes[buffers[b].chunk],
                        buffers[b].offset + (uint64_t)buffers[b].count * 4, chunk_limit);
        bool apart = true;
        for (int other = 0; other < b; other++)
            apart &= !overlap(&buffers[b], &buffers[other]);
        assert_true(apart);
    }
    pm_arena_release(&arena);
}

static void live_buffers_never_overlap(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++)
        plan_random_buffers(seed, 40, 20, 8192);
    plan_random_buffers(0, 5000, 400, 1 << 20); // more at once than the planner searches
}

// A long sort, a long chain of constants, and values that follow both.
static pm_value rewritten(pm_builder *b)
{
    pm_value order = pm_sort(b, input(b, PM_SHAPE(5000, 1)), 0, false, 5000);
    pm_value constant = pm_cast(b, weights(b, PM_SHAPE(2)), PUMICE_FLOAT16);
    for (int k = 0; k < 100; k++)
        constant = pm_unary(b, PM_OP_SIN, constant);
    return pm_add(b, pm_cast(b, order, PUMICE_FLOAT16), constant);
}

static pumice_status schedule_with(const pumice_allocator *allocator, void *user)
{
    const fusion_case *one = user;
    pm_arena arena = pm_arena_make(allocator);
    pm_program program;
    pumice_status status = schedule(&arena, one->build, &gpu, &program);
    pm_arena_release(&arena);
    return status;
}

static void survives_any_allocation_failure(void **state)
{
    (void)state;
    for (size_t i = 0; i < PM_COUNT(cases); i++)
        fail_each_allocation(schedule_with, (void *)&cases[i]);
    fail_each_allocation(schedule_with, &(fusion_case){.build = rewritten});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fuses_as_the_table_says),
        cmocka_unit_test(products_read_halves_with_channels_last),
        cmocka_unit_test(keeps_within_four_buffers),
        cmocka_unit_test(live_buffers_never_overlap),
        cmocka_unit_test(survives_any_allocation_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
