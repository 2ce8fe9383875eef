// A dispatch: a pipeline with its descriptors and its grid.
#ifndef PUMICE_VULKAN_DEVICE_DISPATCH_H
#define PUMICE_VULKAN_DEVICE_DISPATCH_H

#include "vulkan/device/memory.h"
#include "vulkan/device/pipeline.h"

typedef struct pm_vk_dispatch {
    const pm_vk_pipeline *pipeline;
    uint32_t groups[3];
    uint32_t parts; // more than 1 when it would outlast a watchdog; they are independent
    double work;    // of one part
    VkDescriptorSet set;
} pm_vk_dispatch;

// Without its descriptor set. `work` is that of the whole grid.
pm_vk_dispatch pm_vk_dispatch_make(const pm_vk_device *device, const pm_vk_pipeline *pipeline,
                                   const uint32_t groups[3], double work);

// Gives each dispatch a set from a new pool, which the caller destroys even after a failure.
pumice_status pm_vk_give_sets(const pm_vk_device *device, pm_vk_dispatch *dispatches, size_t count,
                              VkDescriptorPool *pool, pumice_error *err);

// One place for each descriptor. Commands that were recorded with the set become invalid.
void pm_vk_write_set(const pm_vk_device *device, const pm_vk_dispatch *dispatch,
                     const pm_vk_place *const *places);

void pm_vk_record_dispatch(const pm_vk_device *device, VkCommandBuffer buffer,
                           const pm_vk_dispatch *dispatch, uint32_t part);

#endif
