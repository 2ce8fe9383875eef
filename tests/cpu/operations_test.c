// Every operation on every type, at the values where implementations differ.
#include "cpu/trial.h"

static const double edges[] = {
    0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    1.5,
    2.5,
    -2.5,
    2,
    3,
    7,
    8,
    -8,
    15,
    16,
    31,
    32,
    33,
    63,
    64,
    127,
    128,
    -128,
    -129,
    255,
    256,
    32767,
    -32768,
    65535,
    65520,
    8388609,
    2147483647.0,
    2147483648.0,
    -2147483648.0,
    4294967295.0,
    1e19,
    -1e19,
    3e38,
    -3e38,
    1e-30,
    1e-41,
    -13.24,
    20.6,
    88.7,
    -88.7,
    -103,
    -200,
    INFINITY,
    -INFINITY,
    NAN,
};

static bool is_type(pumice_type type)
{
    return pumice_type_bits(type) > 0;
}

static pm_value edge_input(trial *t, pumice_type type, bool as_column)
{
    const int64_t count = PM_COUNT(edges);
    void *data = pm_arena_array(&t->arena, count, 8);
    for (int64_t i = 0; i < count; i++) {
        pumice_type via = pm_type_is_float(type) ? type : PUMICE_INT64;
        pm_scalar value = pm_scalar_cast((pm_scalar){.f = edges[i]}, PUMICE_FLOAT64, via);
        pm_element_store(type, data, i, pm_scalar_cast(value, via, type));
    }
    return input_of(t, type, as_column ? PM_SHAPE(count, 1) : PM_SHAPE(count), data);
}

static void each_operation_agrees_with_the_reference(void **state)
{
    (void)state;
    int checked = 0;
    for (pumice_type type = 0; type <= PUMICE_INT2; type++) {
        for (pm_op op = PM_OP_NEG; is_type(type) && op <= PM_OP_SELECT; op++) {
            trial t;
            trial_begin(&t, 100 * type + op);
            t.by_element = true;
            t.tolerance = 1e-6;
            pm_value x = edge_input(&t, type, false), y = edge_input(&t, type, true);
            pm_value z = op == PM_OP_SELECT
                             ? pm_select(t.b, edge_input(&t, PUMICE_BOOL, false), y, x)
                         : pm_op_arity(op) == 1 ? pm_unary(t.b, op, x)
                                                : pm_binary(t.b, op, x, y);
            // The builder knows which operations take which types.
            if (pm_failed(t.b)) {
                pm_arena_release(&t.arena);
                continue;
            }
            // Widening shows whether the value was wrapped before it was stored.
            pumice_type shown = pm_type_is_float(z->type) ? PUMICE_FLOAT64 : PUMICE_INT64;
            trial_check(&t, pm_cast(t.b, z, shown));
            checked++;
        }
    }
    assert_true(checked > 400);
}

static void each_cast_agrees_with_the_reference(void **state)
{
    (void)state;
    for (pumice_type from = 0; from <= PUMICE_INT2; from++) {
        for (pumice_type to = 0; is_type(from) && to <= PUMICE_INT2; to++) {
            for (int widened = 0; is_type(to) && widened < 2; widened++) {
                trial t;
                trial_begin(&t, 100 * from + to);
                t.tolerance = 0;
                pm_value y = pm_cast(t.b, edge_input(&t, from, false), to);
                trial_check(&t, widened ? pm_cast(t.b, y, PUMICE_FLOAT32) : y);
            }
        }
    }
}

// The reference calls <math.h> in double precision.
static void functions_are_accurate_everywhere(void **state)
{
    (void)state;
    const pm_op functions[] = {PM_OP_EXP, PM_OP_LOG, PM_OP_TANH, PM_OP_SIGMOID, PM_OP_ERF};
    const int64_t count = 100000;
    for (size_t f = 0; f < PM_COUNT(functions); f++) {
        trial t;
        trial_begin(&t, f);
        t.by_element = true;
        t.tolerance = 6e-7;
        uint32_t *bits = PM_NEW(&t.arena, uint32_t, count);
        // Half are any float at all, and half lie within 2^-8..2^8 in magnitude.
        for (int64_t i = 0; i < count; i++) {
            bits[i] = random_bits(&t.random);
            if (i % 2)
                bits[i] = (bits[i] & 0x87ffffffU) + (119U << 23);
        }
        pm_value x = input_of(&t, PUMICE_FLOAT32, PM_SHAPE(count), bits);
        trial_check(&t, pm_unary(t.b, functions[f], x));
    }
}

// Otherwise GELU of a large negative number would be large too.
static void saturating_functions_reach_their_limits_exactly(void **state)
{
    (void)state;
    const float far[] = {-INFINITY, -1e30f, -200, 20, 200, 1e30f, INFINITY};
    const pm_op functions[] = {PM_OP_TANH, PM_OP_SIGMOID, PM_OP_ERF};
    for (size_t f = 0; f < PM_COUNT(functions); f++) {
        trial t;
        trial_begin(&t, f);
        t.tolerance = 0;
        pm_value x = input_of(&t, PUMICE_FLOAT32, PM_SHAPE(PM_COUNT(far)), far);
        trial_check(&t, pm_unary(t.b, functions[f], x));
    }
}

static void each_reduction_scan_and_sort_agrees_with_the_reference(void **state)
{
    (void)state;
    const pm_op ops[] = {PM_OP_ADD, PM_OP_MUL, PM_OP_MIN, PM_OP_MAX, PM_OP_AND, PM_OP_OR};
    for (pumice_type type = 0; type <= PUMICE_INT2; type++) {
        for (int kind = 0; is_type(type) && kind < 20; kind++) {
            trial t;
            trial_begin(&t, 100 * type + kind);
            int axis = kind % 2, which = kind / 2;
            pm_value x =
                which < 8 ? random_input(&t, type, PM_SHAPE(9, 37)) : edge_input(&t, type, false);
            pm_value y = which < 6   ? pm_reduce(t.b, ops[which], x, 1U << axis)
                         : which < 8 ? pm_scan(t.b, ops[which - 6], x, axis)
                                     : pm_sort(t.b, x, 0, axis, which == 8 ? 5 : pm_count(x));
            if (pm_failed(t.b))
                pm_arena_release(&t.arena);
            else
                trial_check(&t, pm_cast(t.b, y, pm_computed_type(y->type)));
        }
    }
}

static void coordinates_come_in_both_widths(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        trial t;
        trial_begin(&t, (uint64_t)i);
        pm_value x = random_input(&t, i < 2 ? PUMICE_INT32 : PUMICE_INT64, PM_SHAPE(70, 90));
        trial_check(&t, pm_add(t.b, x, pm_index(t.b, x->type, &x->shape, i % 2)));
    }
}

// The updates and the indices are one run of steps, but the store needs both.
static void a_scatter_may_take_its_indices_from_its_updates(void **state)
{
    (void)state;
    trial t;
    trial_begin(&t, 0);
    pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(300));
    pm_value updates = pm_with(t.b, PM_OP_MUL, x, 64);
    pm_value indices = pm_cast(t.b, updates, PUMICE_INT32);
    pm_value base = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(64));
    trial_check(&t, pm_scatter(t.b, PM_OP_MAX, base, updates, &indices, 1,
                               &(pm_indexing){{PM_BY_INDEX(0)}}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_operation_agrees_with_the_reference),
        cmocka_unit_test(each_cast_agrees_with_the_reference),
        cmocka_unit_test(functions_are_accurate_everywhere),
        cmocka_unit_test(saturating_functions_reach_their_limits_exactly),
        cmocka_unit_test(each_reduction_scan_and_sort_agrees_with_the_reference),
        cmocka_unit_test(coordinates_come_in_both_widths),
        cmocka_unit_test(a_scatter_may_take_its_indices_from_its_updates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
