// The CPU back end's memory: what it allocates, shares and gives back.
#include "cpu/trial.h"
#include "support/faulty_heap.h"
#include "support/random_graphs.h"

static const pm_compile_options defaults = {0};

static void any_allocation_may_fail(void **state)
{
    (void)state;
    random_graph *const graphs[] = {
        random_rows,      random_product,       random_block,
        random_depthwise, random_coded_product, random_square_convolution,
        random_indexing,  random_chain,         random_integer_convolution,
    };
    for (size_t i = 0; i < 2 * PM_COUNT(graphs); i++) {
        trial t;
        trial_begin(&t, i);
        assert_int_equal(trial_expect(&t, graphs[i / 2](&t)), PUMICE_OK);
        fail_each_allocation(trial_run_with_allocator, &t);
        pm_arena_release(&t.arena);
    }
}

typedef struct plan {
    trial t;
    pm_program program;
    pm_executable *executable;
} plan;

enum {
    SIDE = 256,
};

static void compile_product(plan *p, pm_backend *cpu, pm_workspace *workspace, int64_t rows,
                            const float *weights)
{
    trial *t = &p->t;
    trial_begin(t, (uint64_t)rows);
    pm_value w = pm_weights(t->b, &(pm_array){PUMICE_FLOAT32, *PM_SHAPE(SIDE, SIDE), weights});
    pm_value x = random_input(t, PUMICE_FLOAT32, PM_SHAPE(rows, SIDE));
    assert_int_equal(trial_expect(t, pm_matmul(t->b, pm_matmul(t->b, x, w), w)), PUMICE_OK);
    assert_int_equal(trial_schedule(t, cpu, PUMICE_PRECISION_FP32, &p->program), PUMICE_OK);
    assert_int_equal(cpu->calls->compile(workspace, &p->program, &defaults, &p->executable, NULL),
                     PUMICE_OK);
}

static void plans_share_their_weights_and_runs_allocate_nothing(void **state)
{
    (void)state;
    static float weights[SIDE * SIDE];
    for (size_t i = 0; i < PM_COUNT(weights); i++)
        weights[i] = (float)(i % 19) / 8 - 1;
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    pm_backend *cpu;
    pm_workspace *workspace;
    assert_int_equal(pm_cpu_open(&(pm_cpu_options){&allocator, .threads = 3}, &cpu, NULL),
                     PUMICE_OK);
    assert_int_equal(cpu->calls->create_workspace(cpu, &workspace, NULL), PUMICE_OK);

    plan plans[2];
    compile_product(&plans[0], cpu, workspace, 1, weights);
    size_t bytes = heap.bytes;
    assert_true(bytes > sizeof(weights));
    // This one needs more room for its runs, which moves the first one's too.
    compile_product(&plans[1], cpu, workspace, 20, weights);
    assert_true(heap.bytes - bytes < sizeof(weights));

    size_t allocations = heap.allocations;
    for (plan *p = plans; p < plans + 2; p++) {
        assert_int_equal(trial_execute(&p->t, cpu, &p->program, p->executable, false, NULL),
                         PUMICE_OK);
        cpu->calls->free_executable(p->executable);
        pm_arena_release(&p->t.arena);
    }
    assert_int_equal(heap.allocations, allocations);
    cpu->calls->free_workspace(workspace);
    cpu->calls->close(cpu);
    assert_int_equal(heap.live, 0);
}

// Weights lie at any address in a model's file, and a large table is read right there.
static void a_large_table_is_used_in_place_at_any_alignment(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    const pm_shape shape = {2, {101, 3000}};
    size_t bytes = pm_type_bytes(PUMICE_FLOAT32, pm_shape_count(&shape));
    char *odd = (char *)pm_arena_array(&t.arena, bytes + 1, 1) + 1;
    memcpy(odd, random_elements(&t, PUMICE_FLOAT32, &shape), bytes);
    pm_value table = pm_weights(t.b, &(pm_array){PUMICE_FLOAT32, shape, odd});
    pm_value rows = pm_take(t.b, table, random_input(&t, PUMICE_INT64, PM_SHAPE(5)), 0);
    pm_value sum = pm_add(t.b, rows, pm_slice(t.b, table, 0, 7, 5));
    assert_int_equal(trial_expect(&t, sum), PUMICE_OK);

    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    assert_int_equal(trial_run_with_allocator(&allocator, &t), PUMICE_OK);
    assert_true(heap.bytes < bytes / 2);
    pm_arena_release(&t.arena);
}

static size_t bytes_to_run(trial *t, size_t threads)
{
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    pm_backend *cpu;
    assert_int_equal(pm_cpu_open(&(pm_cpu_options){&allocator, .threads = threads}, &cpu, NULL),
                     PUMICE_OK);
    assert_int_equal(trial_run(t, cpu, PUMICE_PRECISION_FP32, &defaults, false, NULL), PUMICE_OK);
    cpu->calls->close(cpu);
    return heap.bytes;
}

// The best few of a long row need scratch for the whole row, but only one thread works on it.
static void idle_threads_get_no_scratch(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    pm_value scores = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(20000));
    assert_int_equal(trial_expect(&t, pm_sort(t.b, scores, 0, true, 5)), PUMICE_OK);
    assert_true(bytes_to_run(&t, 64) < 2 * bytes_to_run(&t, 1));
    pm_arena_release(&t.arena);
}

static void an_unknown_instruction_set_is_refused(void **state)
{
    (void)state;
    pm_backend *cpu;
    pumice_error err;
    assert_int_equal(pm_cpu_open(&(pm_cpu_options){.instruction_set = "mmx"}, &cpu, &err),
                     PUMICE_DEVICE_ERROR);
    assert_contains(err.message, "\"mmx\"");
    for (size_t i = 0; pm_cpu_instruction_set(i); i++)
        print_message("this processor runs %s\n", pm_cpu_instruction_set(i));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(plans_share_their_weights_and_runs_allocate_nothing),
        cmocka_unit_test(a_large_table_is_used_in_place_at_any_alignment),
        cmocka_unit_test(idle_threads_get_no_scratch),
        cmocka_unit_test(an_unknown_instruction_set_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
