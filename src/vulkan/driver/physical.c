#include "vulkan/driver/physical.h"

#include <stdio.h>

#include "base/integers.h"
#include "pumice/vulkan.h"

static pumice_device_kind kind_of(VkPhysicalDeviceType type)
{
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return PUMICE_DEVICE_DISCRETE_GPU;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
        return PUMICE_DEVICE_INTEGRATED_GPU;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
        return PUMICE_DEVICE_SOFTWARE_GPU;
    default:
        return PUMICE_DEVICE_VIRTUAL_GPU;
    }
}

static uint64_t largest_local_heap(const VkPhysicalDeviceMemoryProperties *memory)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < memory->memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &memory->memoryHeaps[i];
        if ((heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) && heap->size > bytes)
            bytes = heap->size;
    }
    return bytes;
}

// Among the families from `first` on.
static bool find_compute_queue(const pm_vk_loader *vk, pm_vk_physical *device, uint32_t first)
{
    VkQueueFamilyProperties families[16];
    uint32_t count = PM_COUNT(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(device->handle, &count, families);
    for (uint32_t i = first; i < count; i++) {
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) {
            device->queue_family = i;
            device->timestamp_bits = families[i].timestampValidBits;
            return true;
        }
    }
    return false;
}

static void describe(const pm_vk_loader *vk, pm_vk_physical *device, uint32_t index)
{
    const pm_vk_capabilities *caps = &device->features.caps;
    vk->GetPhysicalDeviceMemoryProperties(device->handle, &device->memory);
    snprintf(device->id, sizeof device->id, "vulkan:%u", (unsigned)index);
    device->info = (pumice_device_info){
        .id = device->id,
        .name = device->properties.deviceName,
        .driver = device->features.driver,
        .matrix_tier = caps->matrix_m ? "khr" : "portable",
        .memory_bytes = largest_local_heap(&device->memory),
        .kind = kind_of(device->properties.deviceType),
    };
}

pumice_status pm_vk_list_physical(pm_arena *arena, const pm_vk_instance *instance,
                                  const pm_vk_options *options, pm_vk_physicals *list,
                                  pumice_error *err)
{
    const pm_vk_loader *vk = &instance->vk;
    uint32_t count = 0;
    PM_TRY(PM_VK_CALL(vk, err, EnumeratePhysicalDevices, instance->handle, &count, NULL));
    VkPhysicalDevice *handles = PM_NEW(arena, VkPhysicalDevice, count);
    list->items = PM_NEW(arena, pm_vk_physical, count);
    if (!handles || !list->items)
        return pm_out_of_memory(err);
    PM_TRY(PM_VK_CALL(vk, err, EnumeratePhysicalDevices, instance->handle, &count, handles));

    for (uint32_t i = 0; i < count; i++) {
        pm_vk_physical *device = &list->items[list->count];
        device->handle = handles[i];
        vk->GetPhysicalDeviceProperties(device->handle, &device->properties);
        if (device->properties.apiVersion < VK_API_VERSION_1_1 ||
            !find_compute_queue(vk, device, 0))
            continue;
        PM_TRY(pm_vk_query_features(&device->features, arena, instance, handles[i], options, err));
        if (options->testing.clamp)
            device->timestamp_bits = 0;
        describe(vk, device, list->count++);
    }
    return PUMICE_OK;
}

// The kinds are numbered from the most promising.
static bool is_better(const pumice_device_info *a, const pumice_device_info *b)
{
    return a->kind != b->kind ? a->kind < b->kind : a->memory_bytes > b->memory_bytes;
}

static pumice_status find_lent(const pm_vk_instance *instance, const pm_vk_physicals *list,
                               const pumice_vulkan_options *lent, const pm_vk_physical **out,
                               pumice_error *err)
{
    for (size_t at = 0; at < list->count; at++) {
        pm_vk_physical *device = &list->items[at];
        if (device->handle != lent->physical_device)
            continue;
        if (!find_compute_queue(&instance->vk, device, lent->queue_family) ||
            device->queue_family != lent->queue_family)
            return pm_fail(err, PUMICE_INVALID_ARGUMENT, "queue family %u cannot compute",
                           (unsigned)lent->queue_family);
        *out = device;
        return PUMICE_OK;
    }
    return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                   "the physical device is not one of the instance's with Vulkan 1.1");
}

pumice_status pm_vk_choose_physical(pm_arena *arena, const pm_vk_instance *instance,
                                    const pm_vk_options *options, const pm_vk_physical **out,
                                    pumice_error *err)
{
    pm_vk_physicals list = {0};
    PM_TRY(pm_vk_list_physical(arena, instance, options, &list, err));
    if (options->lent)
        return find_lent(instance, &list, options->lent, out, err);
    if (list.count == 0)
        return pm_fail(err, PUMICE_DEVICE_ERROR, "no device has Vulkan 1.1 and a compute queue");
    if (options->index >= (int)list.count)
        return pm_fail(err, PUMICE_DEVICE_ERROR,
                       "there is no device vulkan:%d; the last is vulkan:%u", options->index,
                       (unsigned)list.count - 1);

    const pm_vk_physical *best = &list.items[pm_max(options->index, 0)];
    for (uint32_t i = 1; options->index < 0 && i < list.count; i++)
        if (is_better(&list.items[i].info, &best->info))
            best = &list.items[i];
    if (options->index == PM_VK_BEST_GPU && best->info.kind == PUMICE_DEVICE_SOFTWARE_GPU)
        return pm_fail(err, PUMICE_DEVICE_ERROR, "the only Vulkan devices run in software");
    *out = best;
    return PUMICE_OK;
}
