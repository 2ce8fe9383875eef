// Listing and opening devices, and cutting their memory into slices.
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "support/scratch_folder.h"
#include "support/vulkan.h"
#include "support/vulkan_driver.h"
#include "vulkan/device/memory.h"
#include "vulkan/device/probe.h"

static void count_device(void *user, const pumice_device_info *info)
{
    int *count = user;
    char id[32];
    snprintf(id, sizeof id, "vulkan:%d", (*count)++);
    assert_string_equal(info->id, id);
    assert_true(info->name[0] && info->driver[0] && info->matrix_tier[0]);
    assert_int_not_equal(info->kind, PUMICE_DEVICE_CPU);
}

static int count_devices(void)
{
    int count = 0;
    assert_int_equal(pm_vk_list(NULL, count_device, &count, NULL), PUMICE_OK);
    return count;
}

static void an_index_past_the_list_is_refused(void **state)
{
    (void)state;
    pm_vk_options options = {.index = count_devices()};
    assert_true(options.index > 0);
    pm_backend *backend;
    pumice_error err;
    assert_int_equal(pm_vk_open(&options, &backend, &err), PUMICE_DEVICE_ERROR);
    assert_null(backend);
    assert_contains(err.message, "there is no device vulkan:");
}

static void the_best_gpu_is_never_a_software_driver(void **state)
{
    (void)state;
    pm_backend *backend;
    pumice_error err;
    if (pm_vk_open(&(pm_vk_options){.index = PM_VK_BEST_GPU}, &backend, &err) == PUMICE_OK) {
        assert_int_not_equal(backend->info.kind, PUMICE_DEVICE_SOFTWARE_GPU);
        backend->calls->close(backend);
    } else {
        assert_contains(err.message, "run in software");
    }
}

static void clamping_leaves_the_guaranteed_limits(void **state)
{
    (void)state;
    pm_backend *backend = open_under_test((pm_vk_options){.testing.clamp = true});
    const pm_vk_capabilities *caps = &((pm_vk_device *)backend)->caps;
    assert_int_equal(caps->max_threads, 128);
    assert_int_equal(caps->shared_bytes, 16384);
    assert_false(caps->subgroup_size || caps->subgroup_arithmetic || caps->matrix_m);
    pm_target target = backend->calls->target(backend, PUMICE_PRECISION_FP16);
    assert_false(target.narrow_floats);
    assert_int_equal(target.max_buffers, 4);
    assert_string_equal(backend->info.matrix_tier, "portable");
    close_under_test(backend);
}

static void matrices_can_be_turned_down(void **state)
{
    (void)state;
    pm_backend *backend = open_under_test((pm_vk_options){.matrices = PM_VK_MATRICES_OFF});
    assert_int_equal(((pm_vk_device *)backend)->caps.matrix_m, 0);
    assert_string_equal(backend->info.matrix_tier, "portable");
    close_under_test(backend);
    backend = open_under_test((pm_vk_options){.matrices = PM_VK_MATRICES_KHR});
    assert_false(((pm_vk_device *)backend)->caps.matrix_quads);
    close_under_test(backend);
}

// Probes a device as if it had the matrices that the probe asks about. A stand-in shader gives
// the same answer in every lane but `odd_lane`.
static bool probe_with_stand_in(const char *folder, int odd_lane)
{
    mock = (mock_driver){.discrete = true};
    pm_backend *backend = open_under_test((pm_vk_options){.cache_directory = folder,
                                                          .matrices = PM_VK_MATRICES_KHR,
                                                          .testing.intercept = mock_intercept});
    pm_vk_device *device = (pm_vk_device *)backend;
    if (!device->caps.matrix_m) {
        close_under_test(backend);
        skip();
    }
    device->options.matrices = PM_VK_MATRICES_ALL;
    device->caps.matrix_m = device->caps.matrix_n = device->caps.matrix_k = 16;
    if (device->caps.subgroup_size != 32)
        ((pm_vk_physical *)device->physical)->features.subgroup_size_varies = false;
    device->caps.subgroup_size = 32;

    pm_arena arena = pm_arena_make(NULL);
    pm_vk_shader stand_in = {
        pm_arena_printf(&arena,
                        "#version 450\n"
                        "layout(local_size_x = 64) in;\n"
                        "layout(binding = 0) buffer Answer { uint words[32][3]; };\n"
                        "void main() { uint i = gl_LocalInvocationID.x %% 32;\n"
                        "words[i] = uint[](1, 2, i == %d ? 4 : 3); }\n",
                        odd_lane)};
    pm_vk_bytes spirv;
    assert_int_equal(pm_vk_compile_glsl(&device->compiler, &arena, &stand_in, &spirv, NULL),
                     PUMICE_OK);
    mock.spirv = spirv.data;
    mock.spirv_bytes = spirv.size;
    pumice_error err;
    if (pm_vk_probe(device, &err) != PUMICE_OK)
        fail_msg("%s", err.message);
    bool quads = device->caps.matrix_quads;
    assert_int_equal(device->caps.quad_orders[2], quads ? 3 : 0);
    close_under_test(backend);
    assert_int_equal(mock.live_objects, 0);
    pm_arena_release(&arena);
    return quads;
}

static void the_probe_needs_every_lane_and_its_answer_is_cached(void **state)
{
    const int none = 32;
    scratch_path folder = scratch_folder_path(state, "cache");
    assert_false(probe_with_stand_in(NULL, 31));
    assert_true(probe_with_stand_in(folder.text, none));
    assert_true(probe_with_stand_in(folder.text, 0));
    assert_int_equal(mock.dispatches, 0);
}

static void slices_never_overlap_and_all_come_back(void **state)
{
    (void)state;
    pm_backend *backend = open_under_test((pm_vk_options){0});
    pm_vk_device *device = (pm_vk_device *)backend;
    pm_vk_slice *slices[64] = {0};
    uint64_t random = 1;
    for (int step = 0; step < 1000; step++) {
        pm_vk_slice **slot = &slices[random_between(&random, 0, PM_COUNT(slices) - 1)];
        pm_vk_free(device, *slot);
        uint64_t bytes = random_between(&random, 1, (int64_t)1 << random_between(&random, 1, 21));
        assert_int_equal(pm_vk_allocate(device, PM_VK_ON_DEVICE, bytes, slot, NULL), PUMICE_OK);
        const pm_vk_slice *a = *slot;
        assert_true(a->size >= bytes && a->offset % PM_VK_ALIGNMENT == 0);
        for (size_t i = 0; i < PM_COUNT(slices); i++) {
            const pm_vk_slice *b = slices[i];
            assert_true(!b || b == a || b->memory != a->memory ||
                        a->offset + a->size <= b->offset || b->offset + b->size <= a->offset);
        }
    }
    assert_true(backend->calls->counters(backend).device_allocations < 100);
    for (size_t i = 0; i < PM_COUNT(slices); i++)
        pm_vk_free(device, slices[i]);
    assert_int_equal(backend->calls->counters(backend).device_bytes, 0);

    pumice_error err;
    assert_int_equal(pm_vk_allocate(device, PM_VK_ON_DEVICE, UINT64_MAX, slices, &err),
                     PUMICE_LIMIT_EXCEEDED);
    close_under_test(backend);
}

// The type that a slice of this kind comes from, or -1 when there is no room.
static int type_of(pm_vk_device *device, pm_vk_memory_kind kind)
{
    memset(mock.allocations_of, 0, sizeof mock.allocations_of);
    pm_vk_slice *slice;
    if (pm_vk_allocate(device, kind, 100, &slice, NULL) == PUMICE_OUT_OF_MEMORY)
        return -1;
    pm_vk_free(device, slice);
    int type = 0;
    while (!mock.allocations_of[type])
        type++;
    return type;
}

static void each_kind_of_memory_gets_its_type_or_the_next_best(void **state)
{
    (void)state;
    mock = (mock_driver){.discrete = true};
    pm_backend *backend = open_under_test((pm_vk_options){.testing.intercept = mock_intercept});
    pm_vk_device *device = (pm_vk_device *)backend;
    assert_int_equal(type_of(device, PM_VK_ON_DEVICE), 1);
    assert_int_equal(type_of(device, PM_VK_HOST_COMBINED), 2);
    assert_int_equal(type_of(device, PM_VK_HOST_CACHED), 3);
    assert_int_equal(type_of(device, PM_VK_DEVICE_MAPPED), 4);
    mock.full_types = 1 << 3 | 1 << 4;
    assert_int_equal(type_of(device, PM_VK_HOST_CACHED), 2);
    assert_int_equal(type_of(device, PM_VK_DEVICE_MAPPED), 2);
    mock.full_types = 1 << 1 | 1 << 4;
    assert_int_equal(type_of(device, PM_VK_ON_DEVICE), -1); // never system memory, in silence
    close_under_test(backend);
}

// It changes the environment for good, so it comes last.
static void a_machine_without_a_driver_has_no_devices(void **state)
{
    (void)state;
    setenv("VK_DRIVER_FILES", "/no/such/driver.json", 1);
    setenv("VK_ICD_FILENAMES", "/no/such/driver.json", 1);
    assert_int_equal(count_devices(), 0);
    pm_backend *backend;
    pumice_error err;
    assert_int_equal(pm_vk_open(&(pm_vk_options){0}, &backend, &err), PUMICE_DEVICE_ERROR);
    assert_contains(err.message, "no Vulkan driver");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_index_past_the_list_is_refused),
        cmocka_unit_test(the_best_gpu_is_never_a_software_driver),
        cmocka_unit_test(clamping_leaves_the_guaranteed_limits),
        cmocka_unit_test(matrices_can_be_turned_down),
        cmocka_unit_test_setup_teardown(the_probe_needs_every_lane_and_its_answer_is_cached,
                                        scratch_folder_make, scratch_folder_remove),
        cmocka_unit_test(slices_never_overlap_and_all_come_back),
        cmocka_unit_test(each_kind_of_memory_gets_its_type_or_the_next_best),
        cmocka_unit_test(a_machine_without_a_driver_has_no_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
