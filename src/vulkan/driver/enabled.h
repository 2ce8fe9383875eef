// What the application enabled on a device that it lends.
#ifndef PUMICE_VULKAN_DRIVER_ENABLED_H
#define PUMICE_VULKAN_DRIVER_ENABLED_H

#include "vulkan/driver/features.h"

// These stand in for the driver's list of features, and of extensions. `info` may be NULL. A
// feature that the first does not know stays off.
void pm_vk_read_enabled(pm_vk_features *features, const VkDeviceCreateInfo *info);
bool pm_vk_was_enabled(const VkDeviceCreateInfo *info, const char *extension);

#endif
