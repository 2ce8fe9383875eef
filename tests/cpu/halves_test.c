// Products in reduced precision, on each instruction set. Those without a unit for it use FP32.
#include "cpu/trial.h"
#include "support/random_graphs.h"

static bool has_halves(const char *name)
{
    return strcmp(name, "amx") == 0 || strstr(name, "f16") || strstr(name, "fp16");
}

// -2 to 2 in steps of a half, which 16 bits hold exactly.
static pm_value coarse(trial *t, pm_value x)
{
    x = pm_unary(t->b, PM_OP_ROUND, pm_affine(t->b, x, 4, 0));
    return pm_affine(t->b, x, 0.5, 0);
}

static pm_value coarse_product(trial *t)
{
    const int64_t batch = draw(t, 1, 2), m = draw(t, 2, 110), n = draw(t, 2, 150),
                  k = draw(t, 32, 140);
    pm_value x = coarse(t, random_input(t, PUMICE_FLOAT32, PM_SHAPE(batch, m, k)));
    pm_value y = draw(t, 0, 1) ? random_weights(t, PUMICE_FLOAT32, PM_SHAPE(k, n))
                               : random_input(t, PUMICE_FLOAT32, PM_SHAPE(batch, k, n));
    pm_value sums = pm_matmul(t->b, x, coarse(t, y));
    if (draw(t, 0, 1))
        sums = pm_add(t->b, sums, random_weights(t, PUMICE_FLOAT32, PM_SHAPE(n)));
    return draw(t, 0, 1) ? sums : pm_unary(t->b, PM_OP_ABS, sums);
}

static void try_seeds(random_graph *build, int count, double tolerance, int fewest_reached)
{
    const char *name;
    for (size_t i = 0; (name = pm_cpu_instruction_set(i)) != NULL; i++) {
        int reached = 0;
        for (int seed = 0; seed < (has_halves(name) ? count : 2); seed++) {
            trial t;
            trial_begin(&t, (uint64_t)seed);
            assert_int_equal(trial_expect(&t, build(&t)), PUMICE_OK);
            t.tolerance = has_halves(name) ? tolerance : t.tolerance;
            pm_cpu_options options = {.threads = 1, .instruction_set = name};
            const void *alone = trial_run_in(&t, &options, PUMICE_PRECISION_FP16);
            options.threads = 3;
            assert_memory_equal(alone, trial_run_in(&t, &options, PUMICE_PRECISION_FP16),
                                pm_type_bytes(t.output->type, pm_count(t.output)));
            reached += strstr(t.variants, "half product") != NULL;
            pm_arena_release(&t.arena);
        }
        assert_in_range(reached, has_halves(name) ? fewest_reached : 0,
                        has_halves(name) ? count : 0);
    }
}

static void products_of_what_halves_hold_are_exact(void **state)
{
    (void)state;
    try_seeds(coarse_product, 40, 0, 40);
}

// bfloat16 rounds each factor by up to 2^-8, and the errors of a sum's terms partly cancel.
static void other_products_are_close(void **state)
{
    (void)state;
    try_seeds(random_product, 100, 3e-2, 5);
    try_seeds(random_convolution, 100, 3e-2, 5);
    try_seeds(random_aligned_convolution, 10, 3e-2, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_of_what_halves_hold_are_exact),
        cmocka_unit_test(other_products_are_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
