// The buffers that an application lends.
#ifndef PUMICE_VULKAN_LENT_H
#define PUMICE_VULKAN_LENT_H

#include "passes/backend.h"
#include "vulkan/driver/loader.h"

// After the loader's header, which leaves out Vulkan's prototypes.
#include "pumice/vulkan.h"

// A resident over the application's buffer. The back end's free_resident frees it.
pumice_status pm_vk_resident_borrow(pm_backend *backend, const VkDescriptorBufferInfo *range,
                                    pm_resident **out, pumice_error *err);

#endif
