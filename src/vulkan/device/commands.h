// Recording commands, submitting them and waiting.
//
// Every submission is waited for. The fence and the next vkQueueSubmit then make its writes visible
// to all later work on the device, so a command buffer needs no barrier at its start.
#ifndef PUMICE_VULKAN_DEVICE_COMMANDS_H
#define PUMICE_VULKAN_DEVICE_COMMANDS_H

#include "vulkan/device/memory.h"

// A way to the queue, for one thread at a time.
typedef struct pm_vk_commands {
    pm_vk_device *device;
    VkCommandPool pool;
    VkCommandBuffer once; // for pm_vk_execute
    VkFence fences[2];    // one is reset while the device works towards the other
    bool needs_reset[2];
    int turn;
} pm_vk_commands;

// Destroy it even after a failure. Destroying a zeroed one does nothing.
pumice_status pm_vk_commands_init(pm_vk_commands *commands, pm_vk_device *device,
                                  pumice_error *err);
void pm_vk_commands_destroy(pm_vk_commands *commands);

// They are all null after a failure.
pumice_status pm_vk_allocate_commands(pm_vk_commands *commands, VkCommandBuffer *buffers,
                                      uint32_t count, pumice_error *err);

typedef void pm_vk_recorder(void *context, VkCommandBuffer buffer);

// Replaces what `buffer` holds.
pumice_status pm_vk_record(const pm_vk_device *device, VkCommandBuffer buffer,
                           pm_vk_recorder *recorder, void *context, pumice_error *err);

// Makes a submission of each buffer, and waits. Even after a failure none is still running.
pumice_status pm_vk_submit(pm_vk_commands *commands, const VkCommandBuffer *buffers, uint32_t count,
                           pumice_error *err);

// The same, but calls `prepare` before each, while the device works on those before it.
typedef pumice_status pm_vk_preparation(void *context, uint32_t index, pumice_error *err);
pumice_status pm_vk_submit_prepared(pm_vk_commands *commands, const VkCommandBuffer *buffers,
                                    uint32_t count, pm_vk_preparation *prepare, void *context,
                                    pumice_error *err);

// Records, submits and waits.
pumice_status pm_vk_execute(pm_vk_commands *commands, pm_vk_recorder *recorder, void *context,
                            pumice_error *err);

// Bits for who uses memory.
enum {
    PM_VK_KERNELS = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    PM_VK_COPIES = VK_PIPELINE_STAGE_TRANSFER_BIT,
    PM_VK_HOST = VK_PIPELINE_STAGE_HOST_BIT,
};

// What `after` does from here on follows, and sees, all that `before` has done.
void pm_vk_barrier(const pm_vk_device *device, VkCommandBuffer buffer, VkPipelineStageFlags before,
                   VkPipelineStageFlags after);

// Each place is a range of a buffer.
void pm_vk_copy(const pm_vk_device *device, VkCommandBuffer buffer, pm_vk_place to,
                pm_vk_place from);
void pm_vk_fill(const pm_vk_device *device, VkCommandBuffer buffer, pm_vk_place place,
                uint32_t word);

#endif
