// Capabilities that only running a shader can tell.
#ifndef PUMICE_VULKAN_DEVICE_PROBE_H
#define PUMICE_VULKAN_DEVICE_PROBE_H

#include "vulkan/device/device.h"

// Sets `caps.matrix_quads` and `caps.quad_orders`, from the cache if the answer is there.
pumice_status pm_vk_probe(pm_vk_device *device, pumice_error *err);

#endif
