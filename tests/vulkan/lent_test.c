// Running on the application's own device and buffers, under its validation layer; and the log.
#include "vulkan/lent.h"

#include <stdio.h>

#include "runtime/running.h"
#include "support/faulty_heap.h"
#include "support/vulkan.h"
#include "vulkan/driver/enabled.h"
#include "vulkan/driver/physical.h"

enum {
    SIZE = 64, // the input and the output are square
    BYTES = SIZE * SIZE * sizeof(float),
    GAP = 256, // before each of the two in the buffer, and after the last
    BUFFER_BYTES = 2 * BYTES + 3 * GAP,
};

// It takes the library's own code only to make a validated instance and to find a device.
typedef struct application {
    pm_arena arena;
    pm_vk_instance instance;
    const pm_vk_physical *physical;
    VkDeviceCreateInfo created_with;
    pumice_vulkan_options lent;
    VkBuffer buffer;
    VkDeviceMemory memory;
    char *mapped;
    int locks, unlocks;
    char log[4096];
} application;

static void lock_queue(void *user)
{
    ((application *)user)->locks++;
}

static void unlock_queue(void *user)
{
    ((application *)user)->unlocks++;
}

static void keep_line(void *user, pumice_log_level level, const char *message)
{
    char *log = ((application *)user)->log;
    size_t used = strlen(log);
    (void)snprintf(log + used, sizeof((application *)0)->log - used, "%d %.150s\n", level, message);
}

static void make_buffer(application *a)
{
    const pm_vk_loader *vk = &a->instance.vk;
    VkBufferCreateInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = BUFFER_BYTES,
                                 .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                          VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                          VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    assert_false(vk->CreateBuffer(a->lent.device, &buffer, NULL, &a->buffer));
    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(a->lent.device, a->buffer, &needs);
    VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size};
    while (!(needs.memoryTypeBits >> memory.memoryTypeIndex & 1) ||
           !(a->physical->memory.memoryTypes[memory.memoryTypeIndex].propertyFlags &
             VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
        memory.memoryTypeIndex++;
    assert_false(vk->AllocateMemory(a->lent.device, &memory, NULL, &a->memory));
    assert_false(vk->BindBufferMemory(a->lent.device, a->buffer, a->memory, 0));
    assert_false(
        vk->MapMemory(a->lent.device, a->memory, 0, VK_WHOLE_SIZE, 0, (void **)&a->mapped));
    memset(a->mapped, 'x', BUFFER_BYTES);
}

// With all the features that pumice would enable, or with none.
static void launch(application *a, bool all)
{
    *a = (application){.arena = pm_arena_make(NULL)};
    pm_vk_options options = under_test((pm_vk_options){0});
    assert_false(pm_vk_instance_open(&a->instance, &a->arena, &options, NULL));
    assert_false(pm_vk_choose_physical(&a->arena, &a->instance, &options, &a->physical, NULL));
    static const float priority = 1;
    static VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                            .queueCount = 1, .pQueuePriorities = &priority};
    queue.queueFamilyIndex = a->physical->queue_family;
    a->created_with = (VkDeviceCreateInfo){
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        all ? &a->physical->features.core : NULL,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = all ? a->physical->features.extension_count : 0,
        .ppEnabledExtensionNames = a->physical->features.extensions,
    };
    pm_vk_loader *vk = &a->instance.vk;
    a->lent = (pumice_vulkan_options)PUMICE_VULKAN_OPTIONS(
            .instance = a->instance.handle, .physical_device = a->physical->handle,
            .queue_family = queue.queueFamilyIndex, .api_version = a->instance.version,
            .created_with = all ? &a->created_with : NULL,
            .get_instance_proc_addr = all ? vk->GetInstanceProcAddr : NULL,
            .lock_queue = lock_queue, .unlock_queue = unlock_queue, .user = a);
    assert_false(vk->CreateDevice(a->physical->handle, &a->created_with, NULL, &a->lent.device));
    assert_false(pm_vk_load_device(vk, a->lent.device, NULL));
    vk->GetDeviceQueue(a->lent.device, queue.queueFamilyIndex, 0, &a->lent.queue);
    make_buffer(a);
}

// Validation objects here if pumice has destroyed the device, or left anything on it.
static void quit(application *a)
{
    const pm_vk_loader *vk = &a->instance.vk;
    vk->DestroyBuffer(a->lent.device, a->buffer, NULL);
    vk->FreeMemory(a->lent.device, a->memory, NULL);
    vk->DestroyDevice(a->lent.device, NULL);
    pumice_error error;
    if (pm_vk_validation_status(&a->instance, &error))
        fail_msg("%s", error.message);
    pm_vk_instance_close(&a->instance);
    pm_arena_release(&a->arena);
}

static pumice_status open_device(application *a, const pumice_allocator *allocator,
                                 const char *cache, pumice_device **out, pumice_error *err)
{
    pumice_device_options options =
        PUMICE_DEVICE_OPTIONS(.cache_directory = cache, .allocator = allocator, .threads = 1,
                              .log = keep_line, .log_user = a);
    return pumice_vulkan_device_open(&options, &a->lent, out, err);
}

static pumice_status wrap(application *a, pumice_device *device, int64_t rows, VkDeviceSize offset,
                          VkDeviceSize bytes, pumice_tensor **out, pumice_error *err)
{
    return pumice_vulkan_tensor_create(device, PUMICE_FLOAT32, (int64_t[]){rows, SIZE}, 2,
                                       &(VkDescriptorBufferInfo){a->buffer, offset, bytes}, out,
                                       err);
}

// y = relu(x @ w), where w is twice the identity. FP16 asks for every optional feature.
static pumice_session *doubling(pumice_device *device)
{
    static float w[SIZE][SIZE];
    for (size_t i = 0; i < SIZE; i++)
        w[i][i] = 2;
    pumice_builder *b = start_builder(NULL);
    const int64_t square[] = {SIZE, SIZE};
    pumice_value x = pumice_builder_input(b, "x", PUMICE_FLOAT32, square, 2);
    x = PUMICE_APPLY(b, "MatMul", x, pumice_builder_constant(b, "w", PUMICE_FLOAT32, square, 2, w));
    pumice_builder_output(b, "y", PUMICE_APPLY(b, "Relu", x));
    pumice_session_options options = PUMICE_SESSION_OPTIONS(.precision = PUMICE_PRECISION_FP16);
    pumice_model *model;
    pumice_session *session;
    assert_false(finish_builder(b, &model, NULL));
    assert_false(pumice_session_create(device, model, &options, &session, NULL));
    pumice_model_free(model);
    return session;
}

static void run_in_the_buffer(application *a, const char *tier, const char *cache)
{
    pumice_device *device;
    pumice_tensor *input, *output, *cramped;
    pumice_error error;
    assert_false(open_device(a, NULL, cache, &device, NULL));
    pumice_session *session = doubling(device);
    assert_string_equal(pumice_session_device(session)->matrix_tier, tier);
    assert_false(wrap(a, device, SIZE, GAP, BYTES, &input, NULL));
    assert_false(wrap(a, device, 0, 2 * GAP + BYTES, BYTES, &output, NULL));
    assert_false(wrap(a, device, 1, 2 * GAP + BYTES, BYTES - 16, &cramped, NULL));

    float *x = (float *)(a->mapped + GAP), *y = (float *)(a->mapped + 2 * GAP + BYTES);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < SIZE * SIZE; i++)
            x[i] = (float)(i % 37 - 9 * round);
        a->locks = a->unlocks = 0;
        assert_false(
            pumice_session_run(session, (const pumice_tensor *[]){input}, 1, &output, 1, NULL));
        for (int i = 0; i < SIZE * SIZE; i++)
            assert_true(y[i] == (x[i] > 0 ? 2 * x[i] : 0));
    }
    assert_true(a->locks == 1 && a->unlocks == 1); // one submission, so no transfer
    for (size_t i = 0; i < 3 * (size_t)GAP; i++)
        assert_int_equal(a->mapped[i / GAP * BYTES + i], 'x');

    assert_int_equal(
        pumice_session_run(session, (const pumice_tensor *[]){input}, 1, &cramped, 1, &error),
        PUMICE_INVALID_ARGUMENT);
    assert_contains(error.message, "its range of a buffer has 16368");
    pumice_device_free(device);
    pumice_session_free(session);
    pumice_tensor_free(input);
    pumice_tensor_free(output);
    pumice_tensor_free(cramped);
}

static void with_no_feature_enabled(void **state)
{
    (void)state;
    static application a;
    launch(&a, false);
    run_in_the_buffer(&a, "portable", "/dev/null/cache");
    assert_contains(a.log, "1 opened vulkan:");
    assert_contains(a.log, "0 nothing is cached: cannot make the folder");
    quit(&a);
}

static void with_every_feature_enabled(void **state)
{
    (void)state;
    static application a;
    launch(&a, true);
    run_in_the_buffer(&a, a.physical->info.matrix_tier, "");
    quit(&a);
}

static void features_are_found_in_their_versions_structures(void **state)
{
    (void)state;
    VkPhysicalDeviceVulkan11Features older = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              .storageBuffer16BitAccess = VK_TRUE};
    VkPhysicalDeviceVulkan13Features newer = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                              &older, .computeFullSubgroups = VK_TRUE};
    pm_vk_features f = {
        .storage16.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
        .size_control.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
    };
    pm_vk_read_enabled(&f, &(VkDeviceCreateInfo){.pNext = &newer});
    assert_true(f.storage16.storageBuffer16BitAccess && f.size_control.computeFullSubgroups);
    assert_false(f.float16.shaderFloat16 || f.size_control.subgroupSizeControl);
}

static pumice_status open_and_wrap(const pumice_allocator *allocator, void *a)
{
    pumice_device *device;
    pumice_tensor *tensor;
    PM_TRY(open_device(a, allocator, "", &device, NULL));
    pumice_status status = wrap(a, device, SIZE, 0, BYTES, &tensor, NULL);
    pumice_tensor_free(tensor);
    pumice_device_free(device);
    return status;
}

static void failures_leave_the_applications_device_whole(void **state)
{
    (void)state;
    static application a;
    launch(&a, false);
    fail_each_allocation(open_and_wrap, &a);

    pumice_device *device;
    pumice_tensor *tensor;
    pumice_error error;
    assert_false(open_device(&a, NULL, "", &device, NULL));
    assert_int_equal(wrap(&a, device, 1, 4, BYTES, &tensor, &error), PUMICE_INVALID_ARGUMENT);
    assert_contains(error.message, "an offset that is a multiple of");
    assert_int_equal(wrap(&a, device, 1, 0, VK_WHOLE_SIZE, &tensor, NULL), PUMICE_INVALID_ARGUMENT);
    assert_int_equal(wrap(&a, device, 2, 0, 256, &tensor, NULL), PUMICE_INVALID_ARGUMENT);
    pumice_device_free(device);

    pumice_device_options cpu = PUMICE_DEVICE_OPTIONS(.id = "cpu");
    assert_false(pumice_device_open(&cpu, &device, NULL));
    assert_int_equal(wrap(&a, device, 1, 0, BYTES, &tensor, &error), PUMICE_INVALID_ARGUMENT);
    assert_contains(error.message, "not the application's own");
    pumice_device_free(device);

    a.lent.queue_family = 99;
    assert_int_equal(open_device(&a, NULL, "", &device, &error), PUMICE_INVALID_ARGUMENT);
    assert_contains(error.message, "queue family 99 cannot compute");
    quit(&a);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_feature_enabled),
        cmocka_unit_test(with_every_feature_enabled),
        cmocka_unit_test(features_are_found_in_their_versions_structures),
        cmocka_unit_test(failures_leave_the_applications_device_whole),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
