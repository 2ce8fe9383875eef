// The Vulkan back end: listing devices and opening one. Needs no Vulkan header.
#ifndef PUMICE_VULKAN_BACKEND_H
#define PUMICE_VULKAN_BACKEND_H

#include "vulkan/options.h"

// Calls `visit` for each device with Vulkan 1.1 and a compute queue. `info` lasts for that call.
// A machine without a loader or a driver has none, which is no error. `allocator` may be NULL.
pumice_status pm_vk_list(const pumice_allocator *allocator,
                         void (*visit)(void *user, const pumice_device_info *info), void *user,
                         pumice_error *err);

// Fails with PUMICE_DEVICE_ERROR when there is no such device. Close it through its `calls`.
pumice_status pm_vk_open(const pm_vk_options *options, pm_backend **out, pumice_error *err);

#endif
