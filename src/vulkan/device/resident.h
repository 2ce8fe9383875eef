// Tensors that stay in the device's memory between runs.
#ifndef PUMICE_VULKAN_DEVICE_RESIDENT_H
#define PUMICE_VULKAN_DEVICE_RESIDENT_H

#include "vulkan/device/memory.h"

struct pm_resident {
    pm_vk_device *device;
    pm_vk_slice *slice;
    uint64_t serial; // above 0, and never used again, unlike an address
};

// One whose slice is mapped is pinned host memory.
pumice_status pm_vk_resident_create(pm_vk_device *device, pm_vk_memory_kind kind, size_t bytes,
                                    pm_resident **out, pumice_error *err);
void pm_vk_resident_free(pm_resident *resident);

pumice_status pm_vk_resident_read(pm_resident *resident, void *data, size_t bytes,
                                  pumice_error *err);

// Stores `count` elements of type `from` as `to`.
pumice_status pm_vk_resident_write(pm_resident *resident, pumice_type to, const void *data,
                                   pumice_type from, int64_t count, pumice_error *err);

// Frees the staging memory and commands that a device's residents share.
void pm_vk_transfers_free(pm_vk_device *device);

#endif
