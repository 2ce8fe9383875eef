// Compute pipelines, shared by source among all the sessions of a device and kept on disk.
#ifndef PUMICE_VULKAN_DEVICE_PIPELINE_H
#define PUMICE_VULKAN_DEVICE_PIPELINE_H

#include "vulkan/device/device.h"

typedef struct pm_vk_pipeline {
    pm_key key;
    const char *source;        // the shader's; NULL in a trial
    bool divisible;            // the shader's
    uint32_t descriptor_count; // the shader's bindings, then its parameters if it has any
    VkDescriptorType types[PM_VK_MAX_BINDINGS + 1];

    // Set by pm_vk_pipeline_build.
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline handle;

    pm_mutex building;
    pumice_error rejection; // its status is OK unless glslang or the driver has refused the shader
    atomic_size_t users;
    bool trial; // as first asked for
} pm_vk_pipeline;

// Takes a hold on the shader's pipeline, without building it. `*fresh` says whether it is new.
// A `trial` may never be needed again, so it is kept neither in memory nor on disk.
pumice_status pm_vk_pipeline_find(pm_vk_device *device, const pm_vk_shader *shader, bool trial,
                                  pm_vk_pipeline **out, bool *fresh, pumice_error *err);

// Builds it unless that is done; any thread may. PUMICE_UNSUPPORTED means that this shader is
// rejected, and another may still do. After any other failure it can be tried again.
pumice_status pm_vk_pipeline_build(pm_vk_device *device, pm_vk_pipeline *pipeline,
                                   const pm_vk_shader *shader, pumice_error *err);

// Takes one more hold on a pipeline that is held.
void pm_vk_pipeline_hold(pm_vk_pipeline *pipeline);

// Accepts NULL.
void pm_vk_pipeline_release(pm_vk_device *device, pm_vk_pipeline *pipeline);

// Destroys those that were kept for later sessions.
void pm_vk_pipelines_free(pm_vk_device *device);

#endif
