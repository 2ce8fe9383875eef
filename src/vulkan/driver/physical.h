// The devices that an instance offers, and the choice of one.
#ifndef PUMICE_VULKAN_DRIVER_PHYSICAL_H
#define PUMICE_VULKAN_DRIVER_PHYSICAL_H

#include "vulkan/driver/features.h"

typedef struct pm_vk_physical {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t queue_family;
    uint32_t timestamp_bits; // of that family; 0 if it has no timestamps
    pm_vk_features features;
    char id[24];
    pumice_device_info info;
} pm_vk_physical;

typedef struct pm_vk_physicals {
    pm_vk_physical *items;
    uint32_t count;
} pm_vk_physicals;

// Describes those with Vulkan 1.1 and a compute queue, in `arena`. `list` starts zeroed.
pumice_status pm_vk_list_physical(pm_arena *arena, const pm_vk_instance *instance,
                                  const pm_vk_options *options, pm_vk_physicals *list,
                                  pumice_error *err);

// Describes the device that `options` name, in `arena`.
pumice_status pm_vk_choose_physical(pm_arena *arena, const pm_vk_instance *instance,
                                    const pm_vk_options *options, const pm_vk_physical **out,
                                    pumice_error *err);

#endif
