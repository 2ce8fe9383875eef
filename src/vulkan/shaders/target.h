// What the passes should aim at, for the shaders that a device can run.
#ifndef PUMICE_VULKAN_SHADERS_TARGET_H
#define PUMICE_VULKAN_SHADERS_TARGET_H

#include "base/integers.h"
#include "passes/schedule.h"
#include "vulkan/shaders/shader.h"

static inline pm_target pm_vk_target(const pm_vk_capabilities *caps, pumice_precision precision)
{
    return (pm_target){
        .narrow_floats = precision == PUMICE_PRECISION_FP16 && caps->half_storage,
        .small_stores = false,
        .vector_length = 8,
        .max_buffers = (int)pm_min(caps->max_buffers, 16),
        .max_row = 16384,
        .max_joined_row = caps->matrix_quads ? PM_VK_LONGEST_JOINED_ROW : 0,
        .atomics = true,
        .processors = (int)caps->processors,
    };
}

#endif
