// What timing has found, kept in memory for a device's sessions and on disk for later processes.
#ifndef PUMICE_VULKAN_TUNING_RESULTS_H
#define PUMICE_VULKAN_TUNING_RESULTS_H

#include "vulkan/device/device.h"

// Plain bytes without padding.
typedef struct pm_vk_result {
    pm_vk_variant winner;
    uint32_t effort; // a pumice_tuning
    float microseconds;
} pm_vk_result;

// The caller must check that the winner is still one of its options.
bool pm_vk_recall(pm_vk_device *device, pm_key key, pm_vk_result *result);
pumice_status pm_vk_remember(pm_vk_device *device, pm_key key, const pm_vk_result *result,
                             pumice_error *err);

// Frees those in memory.
void pm_vk_forget_all(pm_vk_device *device);

#endif
