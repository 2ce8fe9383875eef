// Graphs that are longer, or reach further, than a kernel has room for. They run on the CPU.
#include "cpu/backend.h"
#include "passes/constants.h"
#include "support/faulty_heap.h"
#include "support/testing.h"
#include "support/trial.h"

enum {
    LONG_ROW = 4100,
};

static const pumice_type f32 = PUMICE_FLOAT32;

static pm_target short_rows(const pm_backend *backend, pumice_precision precision)
{
    (void)backend;
    (void)precision;
    return (pm_target){.small_stores = true, .vector_length = 1, .max_buffers = 16, .max_row = 64};
}

// Compares with the evaluator. Long reductions are cut, as they are for a GPU.
static pm_program check(trial *t, pm_value output)
{
    pm_backend *cpu;
    assert_int_equal(pm_cpu_open(&(pm_cpu_options){.threads = 1}, &cpu, NULL), PUMICE_OK);
    const pm_backend_calls *own = cpu->calls;
    pm_backend_calls calls = *own;
    calls.target = short_rows;
    cpu->calls = &calls;
    pm_program program = {0};
    bool failed = trial_expect(t, output) ||
                  trial_run(t, cpu, PUMICE_PRECISION_FP32, &(pm_compile_options){0}, false, NULL) ||
                  trial_schedule(t, cpu, PUMICE_PRECISION_FP32, &program);
    own->close(cpu);
    if (failed)
        fail_msg("%s", t->err.message);
    return program;
}

// The maps use up the kernel's steps, so the weights are padded before it runs.
static void weights_that_are_cut_and_then_folded(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    pm_value x = pm_scan(t.b, PM_OP_ADD, random_input(&t, f32, PM_SHAPE(200)), 0);
    for (int k = 0; k < 300; k++)
        x = pm_unary(t.b, PM_OP_NEG, x);
    pm_value weights = random_weights(&t, f32, PM_SHAPE(101));
    check(&t, pm_contract(t.b, pm_slice(t.b, x, 0, 0, 101), weights, 1));
    pm_arena_release(&t.arena);
}

// Each view steps 2^30 into its own padding. Taken together, their steps would multiply.
static void views_of_far_padding(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    pm_value x = random_input(&t, f32, PM_SHAPE(3));
    for (int k = 1; k <= 4; k++)
        x = pm_apply_view(t.b, x, PM_SHAPE(2), &(pm_view){.step = {{(1 << 30) + 1}}, .fill.f = k});
    pm_program program = check(&t, x);
    for (int k = 0; k < program.kernel_count; k++) {
        const pm_access *load = pm_main_load(&program.kernels[k], program.kernels[k].result);
        assert_in_range(load->at.stride[0], 0, INT32_MAX);
    }
    pm_arena_release(&t.arena);
}

// Every link of a chain, side by side. No two of its views merge.
static pm_value shuffles(trial *t, size_t length)
{
    pm_value *links = PM_NEW(&t->arena, pm_value, length), x = random_input(t, f32, PM_SHAPE(2, 4));
    for (size_t k = 0; k < length; k++)
        links[k] = x = pm_reshape(t->b, pm_move_axis(t->b, x, 0, 1), PM_SHAPE(2, 4));
    return pm_concat(t->b, links, length, 0);
}

// Each step adds the next of a chain of constants, as a loop that was written out may.
static pm_value add_constants(trial *t, size_t length, pumice_type type, int64_t count)
{
    pm_value x = random_input(t, f32, PM_SHAPE(count));
    pm_value constant = pm_mean(t->b, random_weights(t, type, PM_SHAPE(2, count)), 1);
    for (size_t k = 0; k < length; k++) {
        constant = pm_with_left(t->b, PM_OP_SUB, 0.3, constant);
        x = pm_add(t->b, x, pm_cast(t->b, constant, f32));
    }
    return x;
}

static pm_value add_scalars(trial *t, size_t length)
{
    return add_constants(t, length, f32, 1);
}

static pm_value add_halves(trial *t, size_t length)
{
    return add_constants(t, length, PUMICE_FLOAT16, 4);
}

static pm_value add_long_rows(trial *t, size_t length)
{
    return add_constants(t, length, f32, LONG_ROW);
}

// Nothing reads the links of this one, though each has a small constant beside it.
static pm_value centre_long_rows(trial *t, size_t length)
{
    pm_value row = random_weights(t, f32, PM_SHAPE(LONG_ROW));
    for (size_t k = 0; k < length; k++)
        row = pm_sub(t->b, pm_mean(t->b, row, 1), row);
    return pm_add(t->b, random_input(t, f32, &row->shape), row);
}

// All that is allocated to schedule the chain and compute its constants, which measures the work.
static size_t cost_of(pm_value (*chain)(trial *, size_t), size_t length)
{
    trial t;
    trial_begin(&t, 0);
    check(&t, chain(&t, length));

    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator counting = faulty_heap_allocator(&heap);
    pm_arena arena = pm_arena_make(&counting);
    pm_target target = short_rows(NULL, PUMICE_PRECISION_FP32);
    pm_program program;
    assert_int_equal(
        pm_schedule(&arena, &t.b->graph, t.inputs, 1, &t.output, 1, &target, &program, NULL),
        PUMICE_OK);
    for (int b = 0; b < program.buffer_count; b++) {
        const pm_buffer *buffer = &program.buffers[b];
        float elements[LONG_ROW];
        if (buffer->kind == PM_BUFFER_CONSTANT)
            assert_int_equal(pm_constant_fill(&arena, buffer, elements, NULL), PUMICE_OK);
    }
    pm_arena_release(&arena);
    pm_arena_release(&t.arena);
    return heap.bytes;
}

static void a_chain_that_is_read_at_every_link_costs_its_length(void **state)
{
    (void)state;
    pm_value (*const chains[])(trial *, size_t) = {shuffles, add_scalars, add_halves,
                                                   add_long_rows};
    for (size_t k = 0; k < PM_COUNT(chains); k++)
        assert_in_range(cost_of(chains[k], 800), 0, 6 * cost_of(chains[k], 200));
}

static void a_short_chain_of_large_constants_is_computed_once(void **state)
{
    (void)state;
    assert_in_range(cost_of(centre_long_rows, 60), 0, 4 * cost_of(centre_long_rows, 20));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_that_are_cut_and_then_folded),
        cmocka_unit_test(views_of_far_padding),
        cmocka_unit_test(a_chain_that_is_read_at_every_link_costs_its_length),
        cmocka_unit_test(a_short_chain_of_large_constants_is_computed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
