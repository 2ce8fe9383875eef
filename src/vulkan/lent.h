// What the application lends: its device, with the features that it enabled, and its buffers.
#ifndef PUMICE_VULKAN_LENT_H
#define PUMICE_VULKAN_LENT_H

#include "vulkan/features.h"

// After the loader's header, which leaves out Vulkan's prototypes.
#include "pumice/vulkan.h"

// These stand in for the driver's list of features, and of extensions. `info` may be NULL. A
// feature that the first does not know stays off.
void pm_vk_read_enabled(pm_vk_features *features, const VkDeviceCreateInfo *info);
bool pm_vk_was_enabled(const VkDeviceCreateInfo *info, const char *extension);

// A resident over the application's buffer. The back end's free_resident frees it.
pumice_status pm_vk_resident_borrow(pm_backend *backend, const VkDescriptorBufferInfo *range,
                                    pm_resident **out, pumice_error *err);

#endif
