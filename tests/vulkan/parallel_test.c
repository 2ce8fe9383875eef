// Long sorts, scans and scatters are composed of parallel kernels. They agree with the evaluator,
// which runs the plain primitives, and give the same bits in every run.
#include <math.h>
#include <string.h>

#include "cpu/backend.h"
#include "support/faulty_heap.h"
#include "support/vulkan.h"

typedef struct example {
    const char *name;
    pm_value (*build)(trial *t, const struct example *e);
    pumice_type type;
    pm_op op;
    bool descending;
    bool constant; // the indices
} example;

// Many ties, both zeros, both infinities and NaN; or integers that differ in every byte.
static pm_value awkward_input(trial *t, pumice_type type, const pm_shape *shape)
{
    static const double special[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 1e-30, -3e30, 0.5};
    void *data = random_elements(t, type, shape);
    for (int64_t i = 0; i < pm_shape_count(shape); i += draw(t, 1, 9)) {
        pm_scalar value = {.f = special[draw(t, 0, PM_COUNT(special) - 1)]};
        if (!pm_type_is_float(type))
            value.i = draw(t, -1000000000, 1000000000) * draw(t, 1, 1000000000);
        pm_element_store(type, data, i, value);
    }
    return input_of(t, type, shape, data);
}

static pm_value sort(trial *t, const example *e)
{
    pm_value x = awkward_input(t, e->type, PM_SHAPE(4500, 2));
    return pm_sort(t->b, x, 0, e->descending, e->descending ? 4000 : 4500);
}

static pm_value scan(trial *t, const example *e)
{
    return pm_scan(t->b, e->op, random_input(t, e->type, PM_SHAPE(2, 9001, 2)), 1);
}

static pm_value scatter_rows(trial *t, const example *e, pm_value updates, pm_value rows)
{
    pm_value base = random_input(t, e->type, PM_SHAPE(100, 3));
    pm_indexing indexing = {{PM_BY_INDEX(0), 1}};
    return pm_scatter(t->b, e->op, base, updates, &rows, 1, &indexing);
}

// More than can run in order. Half of them go to row 0, since indices are clamped.
static pm_value scatter(trial *t, const example *e)
{
    const pm_shape *shape = PM_SHAPE(33001, 3);
    pm_value updates = pm_type_is_float(e->type) ? random_input(t, e->type, shape)
                                                 : awkward_input(t, e->type, shape);
    return scatter_rows(t, e, updates, random_input(t, PUMICE_INT32, PM_SHAPE(33001, 1)));
}

// Each element keeps its own precision, whatever goes to the others.
static pm_value awkward_scatter(trial *t, const example *e)
{
    t->by_element = true;
    pm_value updates = awkward_input(t, e->type, PM_SHAPE(500, 3));
    return scatter_rows(t, e, updates, random_input(t, PUMICE_INT32, PM_SHAPE(500, 1)));
}

static pm_value indices_for(trial *t, const example *e, const pm_shape *shape)
{
    return (e->constant ? random_weights : random_input)(t, PUMICE_INT32, shape);
}

// Updates meet along two axes, which a third lies between. All columns share their indices.
static pm_value scatter_in_batches(trial *t, const example *e)
{
    pm_value base = random_input(t, e->type, PM_SHAPE(4, 9, 5));
    pm_value updates = random_input(t, e->type, PM_SHAPE(40, 3, 70, 4));
    pm_value rows = indices_for(t, e, PM_SHAPE(40, 3, 70, 1));
    return pm_scatter(t->b, e->op, base, updates, &rows, 1, &(pm_indexing){{1, PM_BY_INDEX(0), 3}});
}

// The updates lie in another order than they are taken in, and each column has its own indices.
static pm_value scatter_transposed(trial *t, const example *e)
{
    pm_value base = random_input(t, e->type, PM_SHAPE(2, 50));
    pm_value updates = pm_move_axis(t->b, random_input(t, e->type, PM_SHAPE(2, 3, 90)), 1, 2);
    pm_value places = pm_move_axis(t->b, indices_for(t, e, PM_SHAPE(2, 3, 90)), 1, 2);
    return pm_scatter(t->b, e->op, base, updates, &places, 1, &(pm_indexing){{0, PM_BY_INDEX(0)}});
}

static const example examples[] = {
    {"floats, rising", sort, PUMICE_FLOAT32},
    {"int64, falling", sort, PUMICE_INT64, .descending = true},
    {"int8, falling", sort, PUMICE_INT8, .descending = true},
    {"running sums", scan, PUMICE_FLOAT32, PM_OP_ADD},
    {"float sums", scatter, PUMICE_FLOAT32, PM_OP_ADD},
    {"int64 sums", scatter, PUMICE_INT64, PM_OP_ADD},
    {"int32 sums", scatter, PUMICE_INT32, PM_OP_ADD},
    {"int32 minima", scatter, PUMICE_INT32, PM_OP_MIN},
    {"sums of all sizes", awkward_scatter, PUMICE_FLOAT32, PM_OP_ADD},
    {"maxima of all sizes", awkward_scatter, PUMICE_FLOAT32, PM_OP_MAX},
    {"minima of all sizes", awkward_scatter, PUMICE_FLOAT32, PM_OP_MIN},
    {"the last float", scatter, PUMICE_FLOAT32, PM_OP_REPLACE},
    {"the last int64", scatter, PUMICE_INT64, PM_OP_REPLACE},
    {"the last of a batch", scatter_in_batches, PUMICE_INT32, PM_OP_REPLACE},
    {"the last at known places", scatter_in_batches, PUMICE_INT8, PM_OP_REPLACE, .constant = true},
    {"the last of a transpose", scatter_transposed, PUMICE_FLOAT32, PM_OP_REPLACE},
};

static void check_examples(pm_backend *backend)
{
    for (size_t i = 0; i < PM_COUNT(examples); i++) {
        trial t;
        trial_begin(&t, i);
        t.tolerance = 1e-4;
        assert_trial(&t, trial_expect(&t, examples[i].build(&t, &examples[i])));
        size_t bytes = pm_type_bytes(t.output->type, pm_count(t.output));
        char *results = pm_arena_array(&t.arena, 2, bytes);
        assert_non_null(results);
        for (size_t run = 0; run < 2; run++)
            if (trial_run(&t, backend, PUMICE_PRECISION_FP32, &(pm_compile_options){0}, false,
                          results + run * bytes) != PUMICE_OK)
                fail_msg("%s: %s", examples[i].name, t.err.message);
        assert_memory_equal(results, results + bytes, bytes);
        pm_arena_release(&t.arena);
    }
}

static void they_agree_within_the_guaranteed_limits(void **state)
{
    (void)state;
    pm_backend *backend = open_under_test((pm_vk_options){.testing.clamp = true});
    check_examples(backend);
    close_under_test(backend);
}

static void they_agree_on_the_cpu(void **state)
{
    (void)state;
    pm_backend *backend;
    assert_int_equal(pm_cpu_open(&(pm_cpu_options){.threads = 3}, &backend, NULL), PUMICE_OK);
    check_examples(backend);
    backend->calls->close(backend);
}

static pumice_status schedule_with(const pumice_allocator *allocator, void *user)
{
    trial *t = user;
    const pm_target target = {.vector_length = 8, .max_buffers = 4, .atomics = true};
    pm_arena arena = pm_arena_make(allocator);
    pm_program program;
    pumice_status status = pm_schedule(&arena, &t->b->graph, t->inputs, t->input_count, &t->output,
                                       1, &target, &program, NULL);
    pm_arena_release(&arena);
    return status;
}

static void composing_survives_any_allocation_failure(void **state)
{
    (void)state;
    for (size_t i = 0; i < PM_COUNT(examples); i++) {
        trial t;
        trial_begin(&t, i);
        t.output = pm_unary(t.b, PM_OP_NEG, examples[i].build(&t, &examples[i]));
        fail_each_allocation(schedule_with, &t);
        pm_arena_release(&t.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(they_agree_within_the_guaranteed_limits),
        cmocka_unit_test(they_agree_on_the_cpu),
        cmocka_unit_test(composing_survives_any_allocation_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
