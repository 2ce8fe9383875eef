// What the builder shares, simplifies and promises.
#include <math.h>

#include "ir/builder.h"
#include "support/faulty_heap.h"
#include "support/testing.h"

typedef struct fixture {
    pm_arena arena;
    pumice_error err;
    pm_builder builder;
} fixture;

static int open_builder(void **state)
{
    static fixture f;
    f.arena = pm_arena_make(NULL);
    f.builder = pm_builder_make(&f.arena, &f.err);
    *state = &f.builder;
    return 0;
}

static int close_builder(void **state)
{
    pm_arena_release(((pm_builder *)*state)->arena);
    return 0;
}

static pm_value input(pm_builder *b, const pm_shape *shape)
{
    return pm_new_input(b, PUMICE_FLOAT32, shape);
}

static void equal_expressions_are_one_value(void **state)
{
    pm_builder *b = *state;
    pm_value x = input(b, PM_SHAPE(4)), y = input(b, PM_SHAPE(4));
    assert_ptr_not_equal(x, y);
    assert_ptr_equal(pm_softmax(b, x, 1), pm_softmax(b, x, 1));
    assert_ptr_not_equal(pm_sub(b, x, y), pm_sub(b, y, x));
    assert_ptr_not_equal(pm_slice(b, x, 0, 0, 2), pm_slice(b, x, 0, 1, 2));

    pm_value narrowed = pm_mul(b, x, y);
    b->keep_fp32 = true;
    assert_false(narrowed->keep_fp32);
    assert_true(pm_mul(b, x, y)->keep_fp32);
}

static pm_key key_of_scaled(pm_builder *b, const float *weights)
{
    pm_value stored = pm_weights(b, &(pm_array){PUMICE_FLOAT32, {2, {10, 10}}, weights});
    pm_value scaled = pm_affine(b, pm_move_axis(b, stored, 0, 1), 0.5, 0);
    assert_true(scaled->constant);
    return scaled->key;
}

static void constants_have_the_same_key_in_every_plan(void **state)
{
    static const float weights[101];
    pm_builder *b = *state, other = pm_builder_make(b->arena, NULL);
    input(&other, PM_SHAPE(7));
    assert_true(pm_key_equal(key_of_scaled(b, weights), key_of_scaled(&other, weights)));
    assert_false(pm_key_equal(key_of_scaled(b, weights), key_of_scaled(b, weights + 1)));
}

static void movement_that_cancels_leaves_nothing(void **state)
{
    pm_builder *b = *state;
    pm_value x = input(b, PM_SHAPE(2, 3, 4));
    assert_ptr_equal(pm_move_axis(b, pm_move_axis(b, x, 0, 2), 2, 0), x);
    assert_ptr_equal(pm_reverse(b, pm_reverse(b, x, 1), 1), x);
    assert_ptr_equal(pm_reshape(b, pm_reshape(b, x, PM_SHAPE(4, 6)), &x->shape), x);
    assert_ptr_equal(pm_merge_axes(b, pm_split_axis(b, x, 2, 2, 2), 2, 2), x);
    assert_ptr_equal(pm_slice(b, pm_pad(b, x, 1, 2, 2, (pm_scalar){.f = 1}), 1, 2, 3), x);
    assert_ptr_equal(pm_cast(b, x, x->type), x);

    pm_value y = input(b, &x->shape), both = pm_concat(b, (pm_value[]){x, y}, 2, 1);
    assert_ptr_equal(pm_slice(b, both, 1, 3, 3), y);
    assert_int_equal(pm_concat(b, (pm_value[]){both, x}, 2, 1)->source_count, 3);
}

static void padding_joins_a_window_only_with_the_same_fill(void **state)
{
    pm_builder *b = *state;
    pm_value x = input(b, PM_SHAPE(1, 2, 8)), padded = pm_pad(b, x, 2, 1, 1, (pm_scalar){0});
    pm_window window = {1, .kernel = {3}, .stride = {1}, .dilation = {1}, {1}, .output = {10}};
    assert_ptr_equal(pm_slide(b, padded, &window, (pm_scalar){0})->sources[0], x);
    assert_ptr_equal(pm_slide(b, padded, &window, (pm_scalar){.f = -1})->sources[0], padded);
}

static void a_map_of_broadcasts_is_done_before_them(void **state)
{
    pm_builder *b = *state;
    pm_value wide = pm_broadcast(b, input(b, PM_SHAPE(3, 1)), PM_SHAPE(100, 3, 100));
    pm_value result = pm_affine(b, wide, 2, 0);
    assert_true(pm_shape_equal(&result->shape, &wide->shape));
    assert_int_equal(result->kind, PM_VIEW);
    assert_int_equal(pm_count(result->sources[0]), 3);
}

static void small_powers_are_products_and_division_stays(void **state)
{
    pm_builder *b = *state;
    pm_value x = input(b, PM_SHAPE(4));
    assert_ptr_equal(pm_with(b, PM_OP_POW, x, 2), pm_mul(b, x, x));
    assert_ptr_equal(pm_with(b, PM_OP_POW, x, 0.5), pm_unary(b, PM_OP_SQRT, x));
    assert_int_equal(pm_with(b, PM_OP_POW, x, 2.5)->op, PM_OP_POW);
    assert_int_equal(pm_with(b, PM_OP_DIV, x, 3)->op, PM_OP_DIV);
}

static void a_float16_literal_keeps_single_precision(void **state)
{
    pm_builder *b = *state;
    pm_value tiny = pm_number(b, PUMICE_FLOAT16, 1e-12);
    assert_int_equal(tiny->type, PUMICE_FLOAT16);
    assert_true(pm_read_number(b, tiny) == 1e-12F);
    assert_true(pm_read_number(b, pm_cast(b, pm_number(b, PUMICE_FLOAT32, 1e-12), tiny->type)) ==
                0);
}

static void no_value_is_computed_from_an_empty_one(void **state)
{
    pm_builder *b = *state;
    pm_value none = input(b, PM_SHAPE(0, 2)), some = input(b, PM_SHAPE(3, 2));
    assert_int_equal(pm_unary(b, PM_OP_EXP, none)->kind, PM_CONSTANT);
    assert_ptr_equal(pm_concat(b, (pm_value[]){none, some}, 2, 0), some);

    pm_scalar number;
    assert_true(pm_is_literal(pm_reduce(b, PM_OP_MAX, none, 1), &number) && number.f == -INFINITY);
    assert_true(pm_is_literal(pm_contract(b, none, none, 1), &number) && number.f == 0);
    assert_true(pm_is_literal(pm_pad(b, none, 0, 1, 0, (pm_scalar){.f = 7}), &number));
    assert_true(number.f == 7);
}

static void scattered_truths_add_up_to_true(void **state)
{
    pm_builder *b = *state;
    pm_value base = pm_constant(b, PUMICE_BOOL, PM_SHAPE(3), (const bool[]){true, false, false});
    pm_value updates = pm_full(b, PUMICE_BOOL, PM_SHAPE(3), 1);
    pm_value places = pm_int64_vector(b, (const int64_t[]){0, 2, 2}, 3);
    pm_value sums =
        pm_scatter(b, PM_OP_ADD, base, updates, &places, 1, &(pm_indexing){{PM_BY_INDEX(0)}});
    assert_memory_equal(pm_read(b, sums).data, ((const uint8_t[]){1, 0, 1}), 3);
}

static void the_first_failure_is_kept(void **state)
{
    pm_builder *b = *state;
    pm_value x = input(b, PM_SHAPE(2)), bad = pm_add(b, x, input(b, PM_SHAPE(3)));
    size_t count = b->graph.values.count;
    assert_non_null(pm_matmul(b, pm_softmax(b, x, 1), pm_reshape(b, bad, PM_SHAPE(9))));
    assert_int_equal(b->graph.values.count, count);
    assert_int_equal(b->status, PUMICE_INVALID_MODEL);
    assert_string_equal(b->err->message, "shapes [2] and [3] do not broadcast");
}

// The count is 2^56 + 4, which a double rounds down to the limit.
static void a_shape_just_past_the_limit_is_refused(void **state)
{
    pm_builder *b = *state;
    input(b, PM_SHAPE(1048580, 246241, 279073));
    assert_int_equal(b->status, PUMICE_LIMIT_EXCEEDED);
}

// Its coordinates fit, but its addresses would not.
static void a_view_far_outside_a_large_tensor_is_refused(void **state)
{
    pm_builder *b = *state;
    pm_strided_slice(b, input(b, PM_SHAPE(2, 1 << 20, 1 << 20)), 0, 0, 2, 1 << 30);
    assert_int_equal(b->status, PUMICE_LIMIT_EXCEEDED);
}

static pumice_status read_three(pm_builder *b, pm_value value, pm_array *result)
{
    static const float three = 3;
    ++*(int *)b->hooks.user;
    *result = (pm_array){PUMICE_FLOAT32, value->shape, &three};
    return PUMICE_OK;
}

static void only_what_depends_on_inputs_is_asked_for_and_once(void **state)
{
    pm_builder *b = *state;
    int reads = 0;
    b->hooks = (pm_builder_hooks){&reads, read_three};
    assert_int_equal(pm_read_integer(b, pm_reduce(b, PM_OP_ADD, pm_iota(b, 5, 1, 0), 1)), 10);
    assert_int_equal(reads, 0);
    pm_value x = input(b, PM_SHAPE(1));
    assert_int_equal(pm_read_integer(b, x) + pm_read_integer(b, x), 6);
    assert_int_equal(reads, 1);
}

static void a_deep_graph_needs_no_deep_stack(void **state)
{
    const int64_t depth = 100000;
    pm_builder *b = *state;
    pm_value x = pm_iota(b, 2, 1, 0);
    for (int64_t i = 0; i < depth; i++)
        x = pm_affine(b, x, 1, 1);
    assert_int_equal(pm_read_integers(b, x).items[1], depth + 1);
}

static pumice_status build_and_read(const pumice_allocator *allocator, void *user)
{
    (void)user;
    pm_arena arena = pm_arena_make(allocator);
    pm_builder builder = pm_builder_make(&arena, NULL), *b = &builder;
    pm_begin_origin(b, "all", "Test");
    pm_value x = pm_cast(b, pm_index(b, PUMICE_INT32, PM_SHAPE(40, 40), 1), PUMICE_FLOAT32);
    x = pm_log_softmax(b, pm_matmul(b, x, x), 2);
    pm_read(b, pm_take_along(b, x, pm_sort(b, x, 1, true, 3), 1));
    pm_arena_release(&arena);
    return builder.status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    fail_each_allocation(build_and_read, NULL);
}

#define WITH_BUILDER(test) cmocka_unit_test_setup_teardown(test, open_builder, close_builder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BUILDER(equal_expressions_are_one_value),
        WITH_BUILDER(constants_have_the_same_key_in_every_plan),
        WITH_BUILDER(movement_that_cancels_leaves_nothing),
        WITH_BUILDER(padding_joins_a_window_only_with_the_same_fill),
        WITH_BUILDER(a_map_of_broadcasts_is_done_before_them),
        WITH_BUILDER(small_powers_are_products_and_division_stays),
        WITH_BUILDER(a_float16_literal_keeps_single_precision),
        WITH_BUILDER(no_value_is_computed_from_an_empty_one),
        WITH_BUILDER(scattered_truths_add_up_to_true),
        WITH_BUILDER(the_first_failure_is_kept),
        WITH_BUILDER(a_shape_just_past_the_limit_is_refused),
        WITH_BUILDER(a_view_far_outside_a_large_tensor_is_refused),
        WITH_BUILDER(only_what_depends_on_inputs_is_asked_for_and_once),
        WITH_BUILDER(a_deep_graph_needs_no_deep_stack),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
