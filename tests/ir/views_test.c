// Random chains of views, simplified and evaluated, against the definition applied step by step.
#include "ir/builder.h"
#include "ir/evaluate.h"
#include "support/testing.h"

enum {
    MOST_AXES = 3,
    LONGEST_AXIS = 4,
    MOST_ELEMENTS = 4096,
};

// A value, and what its elements should be.
typedef struct tracked {
    pm_value value;
    int32_t elements[MOST_ELEMENTS];
} tracked;

static pm_shape random_shape(uint64_t *seed)
{
    pm_shape shape = {(int)random_between(seed, 1, MOST_AXES)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = random_between(seed, 1, LONGEST_AXIS);
    return shape;
}

static int32_t element_through(const tracked *source, const pm_shape *shape, const pm_view *view,
                               int64_t index)
{
    int64_t strides[PM_MAX_RANK], at = 0;
    pm_shape_strides(shape, strides);
    for (int from = 0; from < pm_rank(source->value); from++) {
        int64_t position = view->offset[from], size = pm_dim(source->value, from);
        for (int axis = 0; axis < shape->rank; axis++)
            position += view->step[from][axis] * (index / strides[axis] % shape->dims[axis]);
        if (position < 0 || position >= size)
            return (int32_t)view->fill.i;
        at = at * size + position;
    }
    return source->elements[at];
}

static void apply_random_view(pm_builder *b, tracked *t, uint64_t *seed)
{
    static const int64_t steps[] = {0, 1, 1, 1, 1, -1, 2};
    pm_shape shape = random_shape(seed);
    pm_view view = {.fill.i = -random_between(seed, 0, 1)};
    for (int from = 0; from < pm_rank(t->value); from++) {
        if (random_between(seed, 0, 2) == 0)
            view.offset[from] = random_between(seed, -1, pm_dim(t->value, from) - 1);
        for (int64_t k = random_between(seed, 1, 2); k > 0; k--) {
            int64_t axis = random_between(seed, 0, shape.rank - 1);
            view.step[from][axis] = steps[random_between(seed, 0, PM_COUNT(steps) - 1)];
        }
    }
    tracked source = *t;
    for (int64_t i = 0; i < pm_shape_count(&shape); i++)
        t->elements[i] = element_through(&source, &shape, &view, i);
    t->value = pm_apply_view(b, t->value, &shape, &view);
}

static void reshape_randomly(pm_builder *b, tracked *t, uint64_t *seed)
{
    pm_shape shape = random_shape(seed);
    int64_t left = pm_count(t->value);
    for (int axis = 1; axis < shape.rank; axis++) {
        if (left % shape.dims[axis] != 0)
            shape.dims[axis] = 1;
        left /= shape.dims[axis];
    }
    shape.dims[0] = left;
    t->value = pm_reshape(b, t->value, &shape);
}

static void append_negated(pm_builder *b, tracked *t)
{
    int64_t count = pm_count(t->value);
    for (int64_t i = 0; i < count; i++)
        t->elements[count + i] = -t->elements[i];
    t->value = pm_concat(b, (pm_value[]){t->value, pm_unary(b, PM_OP_NEG, t->value)}, 2, 0);
}

static void check_chain(uint64_t seed)
{
    pm_arena arena = pm_arena_make(NULL);
    pm_builder builder = pm_builder_make(&arena, NULL), *b = &builder;
    pm_shape shape = random_shape(&seed);
    tracked first = {0};
    for (int32_t i = 0; i < pm_shape_count(&shape); i++)
        first.elements[i] = i + 1;
    const void *data = first.elements;
    pm_value input = pm_new_input(b, PUMICE_INT32, &shape);
    first.value = random_between(&seed, 0, 3) ? input : pm_constant(b, PUMICE_INT32, &shape, data);

    tracked t = first;
    for (int64_t steps = random_between(&seed, 2, 5); steps > 0; steps--) {
        int64_t choice = random_between(&seed, 0, 5);
        if (choice == 0)
            append_negated(b, &t);
        else if (choice == 1)
            reshape_randomly(b, &t, &seed);
        else
            apply_random_view(b, &t, &seed);
    }
    pm_array result;
    assert_int_equal(b->status, PUMICE_OK);
    assert_int_equal(pm_evaluate(&arena, &t.value, 1, &input, &data, 1, &result, NULL), PUMICE_OK);
    assert_memory_equal(result.data, t.elements, (size_t)pm_count(t.value) * sizeof(int32_t));
    pm_arena_release(&arena);
}

static void simplified_chains_keep_their_elements(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30000; seed++)
        check_chain(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplified_chains_keep_their_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
