// Seeded random kernels of every kind, at sizes that cross the edges of blocks, tiles and vectors.
#include "cpu/trial.h"
#include "support/random_graphs.h"

// At least a quarter of the cases must reach the job that they are meant for.
static void try_seeds(pm_value (*build)(trial *), int count, const char *variant)
{
    int reached = 0;
    for (int seed = 0; seed < count; seed++) {
        trial t;
        trial_begin(&t, (uint64_t)seed);
        trial_check(&t, build(&t));
        reached += strstr(t.variants, variant) != NULL;
    }
    assert_in_range(reached, count / 4, count);
}

#define SEEDS(build, count, variant)       \
    static void test_##build(void **state) \
    {                                      \
        (void)state;                       \
        try_seeds(build, count, variant);  \
    }

SEEDS(random_map, 200, "blocks")
SEEDS(random_chain, 1000, "blocks")
SEEDS(random_rows, 300, "blocks")
SEEDS(random_indexing, 200, "blocks")
SEEDS(random_product, 300, "product")
SEEDS(random_convolution, 200, "product")
SEEDS(random_square_convolution, 24, "winograd")
SEEDS(random_transposed_convolution, 60, "product")
SEEDS(random_coded_product, 40, "coded product")
SEEDS(random_integer_convolution, 100, "integer product")
SEEDS(random_block, 10, "product")
SEEDS(random_depthwise, 100, "window")
SEEDS(random_pooling, 100, "window")

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_map),
        cmocka_unit_test(test_random_chain),
        cmocka_unit_test(test_random_rows),
        cmocka_unit_test(test_random_indexing),
        cmocka_unit_test(test_random_product),
        cmocka_unit_test(test_random_convolution),
        cmocka_unit_test(test_random_square_convolution),
        cmocka_unit_test(test_random_transposed_convolution),
        cmocka_unit_test(test_random_coded_product),
        cmocka_unit_test(test_random_integer_convolution),
        cmocka_unit_test(test_random_depthwise),
        cmocka_unit_test(test_random_pooling),
        cmocka_unit_test(test_random_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
