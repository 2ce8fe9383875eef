// Images of four-channel texels. They stay in the general layout, so global barriers cover them.
#ifndef PUMICE_VULKAN_DEVICE_IMAGE_H
#define PUMICE_VULKAN_DEVICE_IMAGE_H

#include "vulkan/device/memory.h"

typedef struct pm_vk_image {
    pumice_type type; // float16 or float32
    pm_vk_image_extent extent;
    VkImage handle;
    pm_vk_slice *slice;
    pm_vk_place place;
} pm_vk_image;

// A failure leaves `image` zeroed. Destroying a zeroed one does nothing.
pumice_status pm_vk_image_init(pm_vk_image *image, pm_vk_device *device, pumice_type type,
                               pm_vk_image_extent extent, pumice_error *err);
void pm_vk_image_destroy(pm_vk_image *image, pm_vk_device *device);

// Discards the contents. It must come before any other use.
void pm_vk_image_reset(const pm_vk_device *device, VkCommandBuffer buffer,
                       const pm_vk_image *image);

// Both count as copies, for barriers.
void pm_vk_image_fill(const pm_vk_device *device, VkCommandBuffer buffer, const pm_vk_image *image,
                      float value);
void pm_vk_image_upload(const pm_vk_device *device, VkCommandBuffer buffer,
                        const pm_vk_image *image, pm_vk_place texels);

#endif
