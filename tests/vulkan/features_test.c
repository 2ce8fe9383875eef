// Devices that lack one optional feature, as most do, and the check that holds shaders to limits.
//
// The feature is hidden when the device is asked, so it is not enabled, and validation objects to
// any shader that uses it.
#include "support/random_graphs.h"
#include "support/vulkan.h"
#include "vulkan/device/device.h"
#include "vulkan/driver/limits.h"

typedef struct lack {
    const char *name;
    VkStructureType structure;
    size_t offset;   // of a word in it, which reads as 0
    size_t followed; // the offset of a flag in the capabilities that goes with it
} lack;

#define LACK(type, structure, field, capability)                                               \
    {                                                                                          \
        .name = #field, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type,                              \
        offsetof(VkPhysicalDevice##structure, field), offsetof(pm_vk_capabilities, capability) \
    }

static const lack lacks[] = {
    LACK(16BIT_STORAGE_FEATURES, 16BitStorageFeatures, storageBuffer16BitAccess, half_storage),
    LACK(SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderFloat16, half_arithmetic),
    LACK(SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures, computeFullSubgroups,
         subgroup_size),
    LACK(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures, vulkanMemoryModel, matrix_m),
    LACK(SUBGROUP_PROPERTIES, SubgroupProperties, supportedOperations, subgroup_arithmetic),
    LACK(FLOAT_CONTROLS_PROPERTIES, FloatControlsProperties, shaderSignedZeroInfNanPreserveFloat32,
         keeps_nans),
};

static const lack *hidden;
static pm_vk_loader real;

static void hide(void *chain)
{
    VkBaseOutStructure head;
    for (char *item = chain; item; item = (char *)head.pNext) {
        memcpy(&head, item, sizeof head);
        if (head.sType == hidden->structure)
            memset(item + hidden->offset, 0, sizeof(VkBool32));
    }
}

static VKAPI_ATTR void VKAPI_CALL get_features(VkPhysicalDevice device,
                                               VkPhysicalDeviceFeatures2 *features)
{
    real.GetPhysicalDeviceFeatures2(device, features);
    hide(features);
}

static VKAPI_ATTR void VKAPI_CALL get_properties(VkPhysicalDevice device,
                                                 VkPhysicalDeviceProperties2 *properties)
{
    real.GetPhysicalDeviceProperties2(device, properties);
    hide(properties);
}

static pm_function intercept(const char *name, pm_function function)
{
    if (strcmp(name, "vkGetPhysicalDeviceFeatures2") == 0) {
        real.GetPhysicalDeviceFeatures2 = (PFN_vkGetPhysicalDeviceFeatures2)function;
        return (pm_function)get_features;
    }
    if (strcmp(name, "vkGetPhysicalDeviceProperties2") == 0) {
        real.GetPhysicalDeviceProperties2 = (PFN_vkGetPhysicalDeviceProperties2)function;
        return (pm_function)get_properties;
    }
    return function;
}

static void graphs_agree_without_it(void **state)
{
    skip_if_clamped();
    hidden = *state;
    pm_backend *backend = open_under_test((pm_vk_options){.testing.intercept = intercept});
    assert_false(((const char *)&((pm_vk_device *)backend)->caps)[hidden->followed]);

    random_graph *const graphs[] = {random_product, random_softmax, random_depthwise,
                                    random_convolution, random_block};
    long count = number_from_environment("PUMICE_TEST_CASES", 2) * 2;
    for (long number = 0; number < count; number++) {
        trial t;
        trial_begin(&t, (uint64_t)(number + 100 * (hidden - lacks)));
        t.tolerance = 1e-2;
        assert_trial(&t, trial_expect(&t, graphs[number % (long)PM_COUNT(graphs)](&t)));
        pm_compile_options options = {
            .storage = draw(&t, 0, 2) ? PUMICE_STORAGE_BUFFER : PUMICE_STORAGE_IMAGE,
            .specialise = draw(&t, 0, 1),
            .forced_variant = (int)draw(&t, 1, PM_VK_MAX_VARIANTS),
        };
        assert_trial(&t, trial_run(&t, backend, PUMICE_PRECISION_FP16, &options, false, NULL));
        pm_arena_release(&t.arena);
    }
    close_under_test(backend);
}

static void a_shader_is_held_to_each_limit(void **state)
{
    (void)state;
    pm_vk_shader shader = {
        "#version 450\n"
        "layout(local_size_x = 8, local_size_y = 3) in;\n"
        "struct Pair { vec2 a; uint b[2]; };\n"
        "shared Pair pairs[10];\n"
        "shared vec4 tile[3][5];\n"
        "void main() { pairs[1].a = tile[2][4].xy; }\n",
        .groups = {7, 1, 1},
        .binding_count = 2,
    };
    pm_arena arena = pm_arena_make(NULL);
    pm_vk_compiler compiler;
    pm_vk_bytes spirv;
    assert_false(pm_vk_compiler_init(&compiler, NULL));
    assert_false(pm_vk_compile_glsl(&compiler, &arena, &shader, &spirv, NULL));

    pm_vk_capabilities caps = {{7, 1, 1}, 24, .shared_bytes = 10 * 16 + 15 * 16, .max_buffers = 2};
    assert_false(pm_vk_check_limits(&caps, &arena, &shader, spirv, NULL));
    const struct {
        uint32_t *limit;
        const char *message;
    } cases[] = {
        {&caps.max_threads, "24 threads, and 23"},
        {&caps.shared_bytes, "400 bytes of shared memory"},
        {&caps.max_groups[0], "7 workgroups along x"},
        {&caps.max_buffers, "2 buffers"},
    };
    for (size_t i = 0; i < PM_COUNT(cases); i++) {
        pumice_error err;
        --*cases[i].limit;
        assert_true(pm_vk_check_limits(&caps, &arena, &shader, spirv, &err));
        assert_contains(err.message, cases[i].message);
        ++*cases[i].limit;
    }
    pm_vk_compiler_destroy(&compiler);
    pm_arena_release(&arena);
}

int main(void)
{
    struct CMUnitTest tests[PM_COUNT(lacks) + 1] = {
        cmocka_unit_test(a_shader_is_held_to_each_limit)};
    for (size_t i = 0; i < PM_COUNT(lacks); i++)
        tests[i + 1] = (struct CMUnitTest){lacks[i].name, graphs_agree_without_it,
                                           .initial_state = (void *)&lacks[i]};
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
