/* Runs on the application's own Vulkan device and queue, with its buffers as inputs and outputs.
 *
 * Only a library that was built with Vulkan has these functions.
 */
#ifndef PUMICE_VULKAN_H
#define PUMICE_VULKAN_H

#include <vulkan/vulkan.h>

#include "pumice.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The handles must outlive the pumice_device and all that is made with it. */
typedef struct pumice_vulkan_options {
    size_t size; /**< Set by PUMICE_VULKAN_OPTIONS. */
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family; /**< Of `queue`. It must have VK_QUEUE_COMPUTE_BIT. */
    uint32_t api_version;  /**< The instance's VkApplicationInfo.apiVersion. Default: 1.1. */
    /** What `device` was made with. Of the optional features, pumice uses only those that this
     *  enables. Default: none. */
    const VkDeviceCreateInfo *created_with;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr; /**< Default: the system's loader's. */
    /** Called around each use of the queue, for an application that uses it meanwhile. */
    void (*lock_queue)(void *user);
    void (*unlock_queue)(void *user);
    void *user;
} pumice_vulkan_options;

#define PUMICE_VULKAN_OPTIONS(...)                         \
    {                                                      \
        .size = sizeof(pumice_vulkan_options), __VA_ARGS__ \
    }

/** pumice_device_open, on this device. `options->id` is ignored. */
PUMICE_API pumice_status pumice_vulkan_device_open(const pumice_device_options *options,
                                                   const pumice_vulkan_options *vulkan,
                                                   pumice_device **out, pumice_error *error);

/** A tensor whose elements are the start of `range`, which must outlive it. As an output it takes
 *  any shape that fits there.
 *
 *  The buffer belongs to the VkDevice that `device` was opened on, and was made for use as storage
 *  and as the source and destination of transfers. The offset is a multiple of 16 and of the
 *  device's minStorageBufferOffsetAlignment. The size is a multiple of 16, and not VK_WHOLE_SIZE: a
 *  run may touch the bytes up to the next such multiple. No output may overlap another tensor. */
PUMICE_API pumice_status pumice_vulkan_tensor_create(pumice_device *device, pumice_type type,
                                                     const int64_t *shape, size_t rank,
                                                     const VkDescriptorBufferInfo *range,
                                                     pumice_tensor **out, pumice_error *error);

#ifdef __cplusplus
}
#endif

#endif
