// What MNN's operators mean is tested in tests/python/test_mnn_*.py.
#include "formats/formats.h"
#include "support/damage.h"
#include "support/testing.h"

#define SAMPLE "tests/formats/sample.mnn" // test_mnn_files.py writes it

static void damage_and_lack_of_memory_are_survived(void **state)
{
    (void)state;
    pm_mapped_file file;
    assert_int_equal(pm_map_file(SAMPLE, &file, NULL), PUMICE_OK);
    load_despite_damage(file.data, file.bytes, 5000);
    pm_unmap_file(&file);
}

static void the_limit_on_nodes_is_exact(void **state)
{
    (void)state;
    pm_model model;
    pm_model_source source = {SAMPLE};
    pumice_load_options options = {0};
    assert_int_equal(pm_model_load(&model, &source, &options, NULL), PUMICE_OK);
    options.max_nodes = model.expanded_nodes;
    pm_model_release(&model);
    assert_int_equal(pm_model_load(&model, &source, &options, NULL), PUMICE_OK);
    pm_model_release(&model);
    options.max_nodes--;
    pumice_error err;
    assert_int_equal(pm_model_load(&model, &source, &options, &err), PUMICE_LIMIT_EXCEEDED);
    assert_contains(err.message, "(If): "); // it stops at the operator that passes the limit
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_and_lack_of_memory_are_survived),
        cmocka_unit_test(the_limit_on_nodes_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
