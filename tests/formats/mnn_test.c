// What MNN's operators mean is tested in tests/python/test_mnn_*.py.
#include "base/platform.h"
#include "support/damage.h"
#include "support/testing.h"

static void damage_and_lack_of_memory_are_survived(void **state)
{
    (void)state;
    pm_mapped_file file; // test_mnn_files.py writes it
    assert_int_equal(pm_map_file("tests/formats/sample.mnn", &file, NULL), PUMICE_OK);
    load_despite_damage(file.data, file.bytes, 5000);
    pm_unmap_file(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_and_lack_of_memory_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
