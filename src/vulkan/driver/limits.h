// Holds a shader to limits below the device's own, which neither driver nor validation would.
#ifndef PUMICE_VULKAN_DRIVER_LIMITS_H
#define PUMICE_VULKAN_DRIVER_LIMITS_H

#include "vulkan/driver/compiler.h"

// Fails with PUMICE_DEVICE_ERROR if it takes more threads, shared memory, workgroups or bindings
// than `caps` allow. `spirv` is what pm_vk_compile_glsl made of it.
pumice_status pm_vk_check_limits(const pm_vk_capabilities *caps, pm_arena *scratch,
                                 const pm_vk_shader *shader, pm_vk_bytes spirv, pumice_error *err);

#endif
