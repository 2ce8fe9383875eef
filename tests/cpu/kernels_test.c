// Seeded random kernels of every kind, at sizes that cross the edges of blocks, tiles and vectors.
#include "cpu/trial.h"
#include "support/random_graphs.h"

static void try_seeds(pm_value (*build)(trial *), int count)
{
    for (int seed = 0; seed < count; seed++) {
        trial t;
        trial_begin(&t, (uint64_t)seed);
        trial_check(&t, build(&t));
    }
}

#define SEEDS(build, count)                \
    static void test_##build(void **state) \
    {                                      \
        (void)state;                       \
        try_seeds(build, count);           \
    }

SEEDS(random_map, 200)
SEEDS(random_rows, 300)
SEEDS(random_indexing, 200)
SEEDS(random_product, 200)
SEEDS(random_convolution, 150)
SEEDS(random_depthwise, 100)
SEEDS(random_pooling, 100)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_map),         cmocka_unit_test(test_random_rows),
        cmocka_unit_test(test_random_indexing),    cmocka_unit_test(test_random_product),
        cmocka_unit_test(test_random_convolution), cmocka_unit_test(test_random_depthwise),
        cmocka_unit_test(test_random_pooling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
