#include "vulkan/device/device.h"

#include <stdlib.h>
#include <string.h>

#include "base/exit.h"
#include "base/text.h"
#include "pumice/vulkan.h"

// Changes with the layout of any record in the cache.
static const uint64_t cache_format = 1;

double pm_vk_work(const pm_program *program, const pm_kernel *kernel)
{
    const double operations_per_byte = 16;
    return pm_kernel_flops(kernel) + operations_per_byte * pm_kernel_bytes(program, kernel);
}

// Watchdogs allow about 2 s. At a tenth of a compute unit's peak, this takes well under one.
static double submission_work(const pm_vk_device *device)
{
    if (device->options.testing.clamp)
        return 1e7; // so that small tests are split too
    bool discrete = device->physical->info.kind == PUMICE_DEVICE_DISCRETE_GPU;
    return device->caps.processors * (discrete ? 4e9 : 5e8);
}

static pm_key cache_owner(const pm_vk_device *device)
{
    const VkPhysicalDeviceProperties *properties = &device->physical->properties;
    const uint64_t facts[] = {
        cache_format,
        sizeof(void *),
        pm_vk_compiler_version(),
        properties->vendorID,
        properties->deviceID,
        properties->driverVersion,
        device->options.testing.clamp,
        // An application's device may have fewer features than ours.
        device->caps.half_storage,
        device->caps.half_arithmetic,
        device->caps.subgroup_size,
    };
    const pumice_device_info *info = &device->physical->info;
    pm_key key = pm_hash((pm_key){0}, facts, sizeof facts);
    key = pm_hash(key, properties->pipelineCacheUUID, VK_UUID_SIZE);
    key = pm_hash(key, info->driver, strlen(info->driver));
    return pm_hash(key, info->matrix_tier, strlen(info->matrix_tier));
}

static pumice_status create_logical_device(pm_vk_device *device, pumice_error *err)
{
    pm_vk_loader *vk = &device->instance.vk;
    const pm_vk_physical *physical = device->physical;
    const float priority = 1.0f;
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = physical->queue_family,
        .queueCount = 1,
        .pQueuePriorities = &priority,
    };
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &physical->features.core,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = physical->features.extension_count,
        .ppEnabledExtensionNames = physical->features.extensions,
    };
    VkDevice handle = NULL;
    PM_TRY(PM_VK_CALL(vk, err, CreateDevice, physical->handle, &info, NULL, &handle));
    device->handle = handle;
    PM_TRY(pm_vk_load_device(vk, handle, err));
    vk->GetDeviceQueue(handle, physical->queue_family, 0, &device->queue);
    return PUMICE_OK;
}

static pumice_status borrow_logical_device(pm_vk_device *device, const pumice_vulkan_options *lent,
                                           pumice_error *err)
{
    device->lent = true;
    device->handle = lent->device;
    device->queue = lent->queue;
    device->lock_queue = lent->lock_queue;
    device->unlock_queue = lent->unlock_queue;
    device->queue_user = lent->user;
    return pm_vk_load_device(&device->instance.vk, device->handle, err);
}

static pumice_status create_sampler(pm_vk_device *device, pumice_error *err)
{
    VkSamplerCreateInfo sampler = {
        .sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
        .addressModeU = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
        .addressModeV = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
        .addressModeW = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    };
    return PM_VK_CREATE(device->vk, err, CreateSampler, &device->sampler, device->handle, &sampler);
}

static pumice_status set_up(pm_vk_device *device, pumice_error *err)
{
    const pm_vk_options *options = &device->options;
    for (; device->lock_count < PM_VK_LOCK_COUNT; device->lock_count++)
        PM_TRY(pm_mutex_init(&device->locks[device->lock_count], err));
    PM_TRY(pm_vk_instance_open(&device->instance, &device->arena, options, err));
    device->vk = &device->instance.vk;
    PM_TRY(
        pm_vk_choose_physical(&device->arena, &device->instance, options, &device->physical, err));
    PM_TRY(options->lent ? borrow_logical_device(device, options->lent, err)
                         : create_logical_device(device, err));
    device->options.lent = NULL;
    PM_TRY(create_sampler(device, err));

    pumice_device_kind kind = device->physical->info.kind;
    device->backend.info = device->physical->info;
    device->caps = device->physical->features.caps;
    device->unified = !options->testing.clamp &&
                      (kind == PUMICE_DEVICE_INTEGRATED_GPU || kind == PUMICE_DEVICE_SOFTWARE_GPU);
    device->submission_work = submission_work(device);

    device->cache.logger = options->logger;
    device->cache.owner = cache_owner(device);
    if (options->cache_directory && options->cache_directory[0]) {
        device->cache.folder = pm_arena_printf(&device->arena, "%s", options->cache_directory);
        if (!device->cache.folder)
            return pm_out_of_memory(err);
    }
    return PUMICE_OK;
}

#ifdef PM_WITH_TESTS
static const bool has_tests = true;
#else
static const bool has_tests = false;
#endif

// A build with tests can run them all in the clamped mode. Others never read the environment.
static bool is_clamping_everything(void)
{
    const char *setting = has_tests ? getenv("PUMICE_TEST_CLAMP") : NULL;
    return setting && strcmp(setting, "1") == 0;
}

pumice_status pm_vk_device_create(const pm_vk_options *options, pm_vk_device **out,
                                  pumice_error *err)
{
    pumice_allocator allocator = pm_allocator_or_default(options->allocator);
    pm_vk_device *device = pm_allocate(&allocator, sizeof *device);
    if (!device)
        return pm_out_of_memory(err);
    *device = (pm_vk_device){
        .allocator = allocator,
        .arena = pm_arena_make(&allocator),
        .options = *options,
        .strict = has_tests || options->testing.validate,
        .pipelines = pm_table_make(&allocator),
        .tunings = pm_table_make(&allocator),
    };
    device->options.testing.clamp |= !options->lent && is_clamping_everything();
    device->options.testing.poison |= device->options.testing.clamp;

    pumice_status status = pm_vk_compiler_init(&device->compiler, err);
    if (status != PUMICE_OK) {
        pm_release(&allocator, device);
        return status;
    }
    status = set_up(device, err);
    if (status != PUMICE_OK) {
        pm_vk_device_free(device);
        return status;
    }
    *out = device;
    return PUMICE_OK;
}

void pm_vk_device_free(pm_vk_device *device)
{
    if (device->vk) {
        if (device->sampler)
            device->vk->DestroySampler(device->handle, device->sampler, NULL);
        if (device->vk->DestroyDevice && !device->lent)
            device->vk->DestroyDevice(device->handle, NULL);
        pm_vk_instance_close(&device->instance);
    }
    for (int i = 0; i < device->lock_count; i++)
        pm_mutex_destroy(&device->locks[i]);
    pm_vk_compiler_destroy(&device->compiler);
    pm_table_release(&device->pipelines);
    pm_table_release(&device->tunings);
    pm_arena_release(&device->arena);
    pumice_allocator allocator = device->allocator;
    pm_release(&allocator, device);
}

pumice_status pm_vk_exiting(pumice_error *err)
{
    return pm_fail(err, PUMICE_DEVICE_LOST, "the process is exiting");
}

pumice_status pm_vk_check_alive(pm_vk_device *device, pumice_error *err)
{
    if (atomic_load(&device->lost))
        return pm_fail(err, PUMICE_DEVICE_LOST, "the device was lost; free it and open it again");
    return pm_is_exiting() ? pm_vk_exiting(err) : PUMICE_OK;
}

void pm_vk_lock_queue(pm_vk_device *device)
{
    pm_mutex_lock(&device->locks[PM_VK_LOCK_QUEUE]);
    if (device->lock_queue)
        device->lock_queue(device->queue_user);
}

void pm_vk_unlock_queue(pm_vk_device *device)
{
    if (device->unlock_queue)
        device->unlock_queue(device->queue_user);
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_QUEUE]);
}
