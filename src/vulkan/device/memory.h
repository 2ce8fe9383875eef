// Device memory: blocks from the driver, cut into slices. Any thread may allocate.
#ifndef PUMICE_VULKAN_DEVICE_MEMORY_H
#define PUMICE_VULKAN_DEVICE_MEMORY_H

#include "vulkan/device/device.h"

enum {
    // Of every slice. No device asks more of a descriptor's offset or of a flushed range.
    PM_VK_ALIGNMENT = 256,
};

typedef enum pm_vk_memory_kind {
    PM_VK_ON_DEVICE,     // the fastest for kernels, and not mapped
    PM_VK_HOST_CACHED,   // the fastest for the host to read
    PM_VK_HOST_COMBINED, // uncached host memory, which the host should only write, and in order
    PM_VK_DEVICE_MAPPED, // likewise, but on the device if it can be
    PM_VK_MEMORY_KIND_COUNT,
} pm_vk_memory_kind;

// What a descriptor points to: part of a buffer, or an image.
typedef struct pm_vk_place {
    VkDescriptorBufferInfo range;
    VkImageView view;
} pm_vk_place;

typedef struct pm_vk_slice {
    VkDeviceMemory memory;
    VkBuffer buffer; // covers all of `memory`; null in an image's slice
    VkDeviceSize offset, size;
    char *mapped; // the slice's first byte; NULL for PM_VK_ON_DEVICE

    struct pm_vk_block *block;
    struct pm_vk_slice *previous, *next; // in the block, by offset
} pm_vk_slice;

// `*out` is written only on success, here and below.
pumice_status pm_vk_allocate(pm_vk_device *device, pm_vk_memory_kind kind, uint64_t bytes,
                             pm_vk_slice **out, pumice_error *err);
pumice_status pm_vk_allocate_for_image(pm_vk_device *device, const VkMemoryRequirements *needs,
                                       pm_vk_slice **out, pumice_error *err);

// Accepts NULL. The device must have finished with it.
void pm_vk_free(pm_vk_device *device, pm_vk_slice *slice);

static inline uint64_t pm_vk_align(uint64_t bytes)
{
    return (bytes + PM_VK_ALIGNMENT - 1) / PM_VK_ALIGNMENT * PM_VK_ALIGNMENT;
}

// Part of a slice, with its size rounded up to 16 bytes as shaders expect.
pm_vk_place pm_vk_place_in(const pm_vk_slice *slice, uint64_t offset, uint64_t bytes);

// For the first `bytes` of a mapped slice: after the host writes them, and before it reads them.
pumice_status pm_vk_flush(const pm_vk_device *device, const pm_vk_slice *slice, uint64_t bytes,
                          pumice_error *err);
pumice_status pm_vk_invalidate(const pm_vk_device *device, const pm_vk_slice *slice, uint64_t bytes,
                               pumice_error *err);

#endif
