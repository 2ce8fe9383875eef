// The gradients that tests/ir/gradient_test.c checks by finite differences, on Vulkan.
#include "support/gradient_graphs.h"
#include "support/vulkan.h"

static void gradients_agree_with_the_evaluator(void **state)
{
    (void)state;
    pm_backend *gpu = open_under_test((pm_vk_options){0});
    check_gradients_on(gpu, true);
    close_under_test(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_agree_with_the_evaluator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
