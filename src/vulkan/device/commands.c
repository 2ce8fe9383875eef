#include "vulkan/device/commands.h"

#include <assert.h>

#include "base/integers.h"

pumice_status pm_vk_commands_init(pm_vk_commands *commands, pm_vk_device *device, pumice_error *err)
{
    *commands = (pm_vk_commands){.device = device};
    VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
        .queueFamilyIndex = device->physical->queue_family,
    };
    PM_TRY(
        PM_VK_CREATE(device->vk, err, CreateCommandPool, &commands->pool, device->handle, &pool));
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (size_t i = 0; i < PM_COUNT(commands->fences); i++)
        PM_TRY(PM_VK_CREATE(device->vk, err, CreateFence, &commands->fences[i], device->handle,
                            &fence));
    return pm_vk_allocate_commands(commands, &commands->once, 1, err);
}

void pm_vk_commands_destroy(pm_vk_commands *commands)
{
    const pm_vk_device *device = commands->device;
    if (!device)
        return;
    for (size_t i = 0; i < PM_COUNT(commands->fences); i++)
        device->vk->DestroyFence(device->handle, commands->fences[i], NULL);
    device->vk->DestroyCommandPool(device->handle, commands->pool, NULL);
}

pumice_status pm_vk_allocate_commands(pm_vk_commands *commands, VkCommandBuffer *buffers,
                                      uint32_t count, pumice_error *err)
{
    VkCommandBufferAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = commands->pool,
        .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
        .commandBufferCount = count,
    };
    const pm_vk_device *device = commands->device;
    return PM_VK_CALL(device->vk, err, AllocateCommandBuffers, device->handle, &info, buffers);
}

pumice_status pm_vk_record(const pm_vk_device *device, VkCommandBuffer buffer,
                           pm_vk_recorder *recorder, void *context, pumice_error *err)
{
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    PM_TRY(PM_VK_CALL(device->vk, err, BeginCommandBuffer, buffer, &info));
    recorder(context, buffer);
    return PM_VK_CALL(device->vk, err, EndCommandBuffer, buffer);
}

// Waking from a blocking wait takes microseconds that a short run would notice. Polling costs a
// core, though, which a software driver needs and which drains a battery.
static double polling_seconds(const pm_vk_device *device)
{
    switch (device->backend.info.kind) {
    case PUMICE_DEVICE_DISCRETE_GPU:
        return 3e-3;
    case PUMICE_DEVICE_SOFTWARE_GPU:
        return 0;
    default:
        return 2e-4;
    }
}

static pumice_status wait_for(const pm_vk_device *device, VkFence fence, pumice_error *err)
{
    const pm_vk_loader *vk = device->vk;
    double deadline = pm_vk_seconds() + polling_seconds(device);
    VkResult result;
    do
        result = vk->GetFenceStatus(device->handle, fence);
    while (result == VK_NOT_READY && pm_vk_seconds() < deadline);
    if (result != VK_NOT_READY)
        return pm_vk_check(result, "vkGetFenceStatus", err);

    do
        result = vk->WaitForFences(device->handle, 1, &fence, VK_TRUE, UINT64_MAX);
    while (result == VK_TIMEOUT);
    return pm_vk_check(result, "vkWaitForFences", err);
}

static pumice_status reset_fence(pm_vk_commands *commands, int which, pumice_error *err)
{
    const pm_vk_device *device = commands->device;
    if (commands->needs_reset[which])
        PM_TRY(
            PM_VK_CALL(device->vk, err, ResetFences, device->handle, 1, &commands->fences[which]));
    commands->needs_reset[which] = false;
    return PUMICE_OK;
}

static pumice_status submit_and_wait(pm_vk_commands *commands, const VkCommandBuffer *buffers,
                                     uint32_t count, pm_vk_preparation *prepare, void *context,
                                     pumice_error *err)
{
    pm_vk_device *device = commands->device;
    int turn = commands->turn;
    PM_TRY(reset_fence(commands, turn, err));
    commands->needs_reset[turn] = true;
    commands->turn = !turn;

    for (uint32_t i = 0; i < count; i++) {
        if (prepare)
            PM_TRY(prepare(context, i, err));
        VkSubmitInfo info = {
            .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
            .commandBufferCount = 1,
            .pCommandBuffers = &buffers[i],
        };
        VkFence fence = i + 1 == count ? commands->fences[turn] : VK_NULL_HANDLE;
        pm_vk_lock_queue(device);
        VkResult result = device->vk->QueueSubmit(device->queue, 1, &info, fence);
        pm_vk_unlock_queue(device);
        PM_TRY(pm_vk_check(result, "vkQueueSubmit", err));
    }
    PM_TRY(reset_fence(commands, !turn, err));
    return wait_for(device, commands->fences[turn], err);
}

pumice_status pm_vk_submit(pm_vk_commands *commands, const VkCommandBuffer *buffers, uint32_t count,
                           pumice_error *err)
{
    return pm_vk_submit_prepared(commands, buffers, count, NULL, NULL, err);
}

pumice_status pm_vk_submit_prepared(pm_vk_commands *commands, const VkCommandBuffer *buffers,
                                    uint32_t count, pm_vk_preparation *prepare, void *context,
                                    pumice_error *err)
{
    assert(count > 0);
    pm_vk_device *device = commands->device;
    PM_TRY(pm_vk_check_alive(device, err));
    pumice_status status = submit_and_wait(commands, buffers, count, prepare, context, err);
    if (status == PUMICE_OK)
        return PUMICE_OK;

    // The caller may free what the work uses. If even this wait fails, nothing more can be trusted.
    pm_vk_lock_queue(device);
    VkResult idle = device->vk->QueueWaitIdle(device->queue);
    pm_vk_unlock_queue(device);
    if (status == PUMICE_DEVICE_LOST || idle != VK_SUCCESS)
        atomic_store(&device->lost, true);
    return status;
}

pumice_status pm_vk_execute(pm_vk_commands *commands, pm_vk_recorder *recorder, void *context,
                            pumice_error *err)
{
    PM_TRY(pm_vk_record(commands->device, commands->once, recorder, context, err));
    return pm_vk_submit(commands, &commands->once, 1, err);
}

static VkAccessFlags writes_of(VkPipelineStageFlags users)
{
    return (users & PM_VK_KERNELS ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
           (users & PM_VK_COPIES ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
}

// Uniforms are left out: only the host writes them.
static VkAccessFlags reads_of(VkPipelineStageFlags users)
{
    return (users & PM_VK_KERNELS ? VK_ACCESS_SHADER_READ_BIT : 0) |
           (users & PM_VK_COPIES ? VK_ACCESS_TRANSFER_READ_BIT : 0) |
           (users & PM_VK_HOST ? VK_ACCESS_HOST_READ_BIT : 0);
}

void pm_vk_barrier(const pm_vk_device *device, VkCommandBuffer buffer, VkPipelineStageFlags before,
                   VkPipelineStageFlags after)
{
    VkMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = writes_of(before),
        .dstAccessMask = reads_of(after) | writes_of(after),
    };
    device->vk->CmdPipelineBarrier(buffer, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}

void pm_vk_copy(const pm_vk_device *device, VkCommandBuffer buffer, pm_vk_place to,
                pm_vk_place from)
{
    assert(to.range.range == from.range.range);
    VkBufferCopy region = {from.range.offset, to.range.offset, from.range.range};
    device->vk->CmdCopyBuffer(buffer, from.range.buffer, to.range.buffer, 1, &region);
}

void pm_vk_fill(const pm_vk_device *device, VkCommandBuffer buffer, pm_vk_place place,
                uint32_t word)
{
    device->vk->CmdFillBuffer(buffer, place.range.buffer, place.range.offset, place.range.range,
                              word);
}
