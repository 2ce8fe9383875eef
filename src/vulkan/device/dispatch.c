#include "vulkan/device/dispatch.h"

#include <math.h>

#include "base/integers.h"

// Parts are cut along the last axis that has several groups. A shader that folds a long grid reads
// the sizes of the axes before that one, and those stay as they are.
static int outermost_axis(const uint32_t groups[3])
{
    return groups[1] > 1;
}

pm_vk_dispatch pm_vk_dispatch_make(const pm_vk_device *device, const pm_vk_pipeline *pipeline,
                                   const uint32_t groups[3], double work)
{
    double wanted = pipeline->divisible ? ceil(work / device->submission_work) : 1;
    uint32_t parts = (uint32_t)fmax(1, fmin(wanted, groups[outermost_axis(groups)]));
    return (pm_vk_dispatch){pipeline, {groups[0], groups[1], groups[2]}, parts, work / parts};
}

static pumice_status create_pool(const pm_vk_device *device, const pm_vk_dispatch *dispatches,
                                 size_t count, VkDescriptorPool *pool, pumice_error *err)
{
    VkDescriptorPoolSize sizes[] = {
        // A pool's sizes may not be 0.
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1},
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1},
        {VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, 1},
        {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, 1},
    };
    for (size_t i = 0; i < count; i++)
        for (uint32_t d = 0; d < dispatches[i].pipeline->descriptor_count; d++)
            for (size_t s = 0; s < PM_COUNT(sizes); s++)
                sizes[s].descriptorCount += sizes[s].type == dispatches[i].pipeline->types[d];

    VkDescriptorPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = (uint32_t)count,
        .poolSizeCount = PM_COUNT(sizes),
        .pPoolSizes = sizes,
    };
    return PM_VK_CREATE(device->vk, err, CreateDescriptorPool, pool, device->handle, &info);
}

pumice_status pm_vk_give_sets(const pm_vk_device *device, pm_vk_dispatch *dispatches, size_t count,
                              VkDescriptorPool *pool, pumice_error *err)
{
    if (count == 0)
        return PUMICE_OK;
    PM_TRY(create_pool(device, dispatches, count, pool, err));
    for (size_t i = 0; i < count; i++) {
        VkDescriptorSetAllocateInfo info = {
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
            .descriptorPool = *pool,
            .descriptorSetCount = 1,
            .pSetLayouts = &dispatches[i].pipeline->set_layout,
        };
        PM_TRY(PM_VK_CALL(device->vk, err, AllocateDescriptorSets, device->handle, &info,
                          &dispatches[i].set));
    }
    return PUMICE_OK;
}

void pm_vk_write_set(const pm_vk_device *device, const pm_vk_dispatch *dispatch,
                     const pm_vk_place *const *places)
{
    const pm_vk_pipeline *pipeline = dispatch->pipeline;
    VkWriteDescriptorSet writes[PM_VK_MAX_BINDINGS + 1];
    VkDescriptorImageInfo images[PM_VK_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i < pipeline->descriptor_count; i++) {
        images[i] =
            (VkDescriptorImageInfo){device->sampler, places[i]->view, VK_IMAGE_LAYOUT_GENERAL};
        writes[i] = (VkWriteDescriptorSet){
            .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            .dstSet = dispatch->set,
            .dstBinding = i,
            .descriptorCount = 1,
            .descriptorType = pipeline->types[i],
            .pImageInfo = &images[i],
            .pBufferInfo = &places[i]->range,
        };
    }
    device->vk->UpdateDescriptorSets(device->handle, pipeline->descriptor_count, writes, 0, NULL);
}

void pm_vk_record_dispatch(const pm_vk_device *device, VkCommandBuffer buffer,
                           const pm_vk_dispatch *dispatch, uint32_t part)
{
    const pm_vk_loader *vk = device->vk;
    vk->CmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch->pipeline->handle);
    vk->CmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch->pipeline->layout, 0,
                              1, &dispatch->set, 0, NULL);
    uint32_t count[3] = {dispatch->groups[0], dispatch->groups[1], dispatch->groups[2]};
    // Not vkCmdDispatchBase. NVIDIA's driver 580 appears to ignore the base when its disk cache
    // holds the same shader from a pipeline that did not ask for one.
    if (dispatch->pipeline->divisible) {
        int axis = outermost_axis(count);
        uint64_t length = count[axis];
        uint32_t first = (uint32_t)(length * part / dispatch->parts);
        count[axis] = (uint32_t)(length * (part + 1) / dispatch->parts) - first;
        first *= axis ? count[0] : 1;
        vk->CmdPushConstants(buffer, dispatch->pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             sizeof first, &first);
    }
    vk->CmdDispatch(buffer, count[0], count[1], count[2]);
}
