// The optional features that we enable on a device, and what shaders may then use.
#ifndef PUMICE_VULKAN_DRIVER_FEATURES_H
#define PUMICE_VULKAN_DRIVER_FEATURES_H

#include "vulkan/capabilities.h"
#include "vulkan/driver/instance.h"

// Its structures point to each other, so it must not be moved.
typedef struct pm_vk_features {
    pm_vk_capabilities caps;
    bool subgroup_size_varies; // a pipeline must ask for caps.subgroup_size
    uint64_t max_allocation;   // the bytes of one buffer and its memory; a multiple of 256
    char driver[VK_MAX_DRIVER_NAME_SIZE + VK_MAX_DRIVER_INFO_SIZE];

    // For vkCreateDevice.
    const char *extensions[8];
    uint32_t extension_count;
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDevice16BitStorageFeatures storage16;
    VkPhysicalDeviceShaderFloat16Int8Features float16;
    VkPhysicalDeviceSubgroupSizeControlFeatures size_control;
    VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures subgroup_types;
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
    VkPhysicalDeviceMaintenance4Features maintenance4;
    VkPhysicalDevicePipelineRobustnessFeaturesEXT robustness;
#ifdef VK_KHR_cooperative_matrix
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
#endif
} pm_vk_features;

// `features` starts zeroed. Of `options`, it reads `matrices`, `lent` and `testing.clamp`.
pumice_status pm_vk_query_features(pm_vk_features *features, pm_arena *scratch,
                                   const pm_vk_instance *instance, VkPhysicalDevice device,
                                   const pm_vk_options *options, pumice_error *err);

// PCI vendor numbers.
enum {
    PM_VK_AMD = 0x1002,
    PM_VK_ARM = 0x13B5,
    PM_VK_QUALCOMM = 0x5143,
    PM_VK_INTEL = 0x8086,
};

#endif
