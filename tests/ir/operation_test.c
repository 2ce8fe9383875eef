// The corners of the scalar operations that operation.h promises, and C leaves open.
#include <math.h>

#include "ir/operation.h"
#include "support/testing.h"

static void integers_wrap_and_never_trap(void **state)
{
    (void)state;
    static const struct {
        pm_op op;
        pumice_type type;
        int64_t x, y, want;
    } cases[] = {
        {PM_OP_ADD, PUMICE_INT8, 127, 1, -128},
        {PM_OP_SUB, PUMICE_UINT8, 0, 1, 255},
        {PM_OP_MUL, PUMICE_INT64, INT64_MAX, 2, -2},
        {PM_OP_ABS, PUMICE_INT64, INT64_MIN, 0, INT64_MIN},
        {PM_OP_DIV, PUMICE_INT32, -7, 2, -3},
        {PM_OP_DIV, PUMICE_INT32, 7, 0, 0},
        {PM_OP_DIV, PUMICE_INT64, INT64_MIN, -1, INT64_MIN},
        {PM_OP_DIV, PUMICE_UINT64, -1, 2, INT64_MAX},
        {PM_OP_REM, PUMICE_INT32, -7, 2, -1},
        {PM_OP_REM, PUMICE_INT32, 7, 0, 0},
        {PM_OP_REM, PUMICE_INT64, INT64_MIN, -1, 0},
        {PM_OP_MAX, PUMICE_UINT64, -1, 1, -1},
        {PM_OP_NOT, PUMICE_BOOL, 1, 0, 0},
        {PM_OP_NOT, PUMICE_UINT8, 1, 0, 254},
        {PM_OP_SHIFT_LEFT, PUMICE_INT64, 1, 64, 0},
        {PM_OP_SHIFT_LEFT, PUMICE_INT32, 1, -1, 0},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pm_scalar args[] = {{.i = cases[i].x}, {.i = cases[i].y}};
        assert_int_equal(pm_op_apply(cases[i].op, cases[i].type, cases[i].type, args).i,
                         cases[i].want);
    }
}

static double apply(pm_op op, pumice_type type, double x, double y)
{
    return pm_op_apply(op, type, type, (pm_scalar[]){{.f = x}, {.f = y}}).f;
}

static void floats_round_to_their_computed_type_and_keep_nan(void **state)
{
    (void)state;
    assert_true(apply(PM_OP_ADD, PUMICE_FLOAT16, 2048, 1) == 2049);
    assert_true(apply(PM_OP_ADD, PUMICE_FLOAT32, 0x1p24, 1) == 0x1p24);
    assert_true(apply(PM_OP_ADD, PUMICE_FLOAT64, 0x1p24, 1) == 0x1p24 + 1);
    assert_true(apply(PM_OP_ROUND, PUMICE_FLOAT32, -2.5, 0) == -2);
    assert_true(apply(PM_OP_ROUND, PUMICE_FLOAT32, 3.5, 0) == 4);
    for (pm_op op = PM_OP_MIN; op <= PM_OP_MAX; op++) {
        assert_true(isnan(apply(op, PUMICE_FLOAT32, NAN, 1)));
        assert_true(isnan(apply(op, PUMICE_FLOAT32, 1, NAN)));
    }
}

static void identities_are_the_ends_of_the_type(void **state)
{
    (void)state;
    assert_int_equal(pm_op_identity(PM_OP_MAX, PUMICE_INT64).i, INT64_MIN);
    assert_int_equal(pm_op_identity(PM_OP_MIN, PUMICE_INT4).i, 7);
    assert_int_equal(pm_op_identity(PM_OP_MIN, PUMICE_UINT64).i, UINT64_MAX);
    assert_int_equal(pm_op_identity(PM_OP_AND, PUMICE_BOOL).i, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap_and_never_trap),
        cmocka_unit_test(floats_round_to_their_computed_type_and_keep_nan),
        cmocka_unit_test(identities_are_the_ends_of_the_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
