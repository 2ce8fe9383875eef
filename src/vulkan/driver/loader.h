// The Vulkan loader, opened at run time, and the functions that we take from it.
#ifndef PUMICE_VULKAN_DRIVER_LOADER_H
#define PUMICE_VULKAN_DRIVER_LOADER_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "base/error.h"
#include "base/platform.h"

#define PM_VK_GLOBAL_FUNCTIONS(X)           \
    X(CreateInstance)                       \
    X(EnumerateInstanceExtensionProperties) \
    X(EnumerateInstanceVersion)

#define PM_VK_INSTANCE_FUNCTIONS(X)       \
    X(DestroyInstance)                    \
    X(CreateDevice)                       \
    X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices)           \
    X(GetDeviceProcAddr)                  \
    X(GetPhysicalDeviceFeatures2)         \
    X(GetPhysicalDeviceMemoryProperties)  \
    X(GetPhysicalDeviceProperties)        \
    X(GetPhysicalDeviceProperties2)       \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define PM_VK_DEVICE_FUNCTIONS(X)   \
    X(DestroyDevice)                \
    X(AllocateCommandBuffers)       \
    X(AllocateDescriptorSets)       \
    X(AllocateMemory)               \
    X(BeginCommandBuffer)           \
    X(BindBufferMemory)             \
    X(BindImageMemory)              \
    X(CmdBindDescriptorSets)        \
    X(CmdBindPipeline)              \
    X(CmdClearColorImage)           \
    X(CmdCopyBuffer)                \
    X(CmdCopyBufferToImage)         \
    X(CmdDispatch)                  \
    X(CmdPushConstants)             \
    X(CmdFillBuffer)                \
    X(CmdPipelineBarrier)           \
    X(CmdResetQueryPool)            \
    X(CmdWriteTimestamp)            \
    X(CreateBuffer)                 \
    X(CreateCommandPool)            \
    X(CreateComputePipelines)       \
    X(CreateDescriptorPool)         \
    X(CreateDescriptorSetLayout)    \
    X(CreateFence)                  \
    X(CreateImage)                  \
    X(CreateImageView)              \
    X(CreatePipelineCache)          \
    X(CreatePipelineLayout)         \
    X(CreateQueryPool)              \
    X(CreateSampler)                \
    X(CreateShaderModule)           \
    X(DestroyBuffer)                \
    X(DestroyCommandPool)           \
    X(DestroyDescriptorPool)        \
    X(DestroyDescriptorSetLayout)   \
    X(DestroyFence)                 \
    X(DestroyImage)                 \
    X(DestroyImageView)             \
    X(DestroyPipeline)              \
    X(DestroyPipelineCache)         \
    X(DestroyPipelineLayout)        \
    X(DestroyQueryPool)             \
    X(DestroySampler)               \
    X(DestroyShaderModule)          \
    X(EndCommandBuffer)             \
    X(FlushMappedMemoryRanges)      \
    X(FreeCommandBuffers)           \
    X(FreeMemory)                   \
    X(GetBufferMemoryRequirements)  \
    X(GetDeviceQueue)               \
    X(GetFenceStatus)               \
    X(GetImageMemoryRequirements)   \
    X(GetPipelineCacheData)         \
    X(GetQueryPoolResults)          \
    X(InvalidateMappedMemoryRanges) \
    X(MapMemory)                    \
    X(QueueSubmit)                  \
    X(QueueWaitIdle)                \
    X(ResetFences)                  \
    X(UpdateDescriptorSets)         \
    X(WaitForFences)

#define PM_VK_DECLARE(name) PFN_vk##name name;

typedef struct pm_vk_loader {
    void *library;
    pm_function (*intercept)(const char *name, pm_function function);
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
    PM_VK_GLOBAL_FUNCTIONS(PM_VK_DECLARE)
    PM_VK_INSTANCE_FUNCTIONS(PM_VK_DECLARE)
    PM_VK_DEVICE_FUNCTIONS(PM_VK_DECLARE)
} pm_vk_loader;

// Each step fills one group of functions in a loader that began zeroed, but for `intercept` and
// maybe `GetInstanceProcAddr`.
pumice_status pm_vk_loader_open(pm_vk_loader *vk, pumice_error *err);
pumice_status pm_vk_load_instance(pm_vk_loader *vk, VkInstance instance, pumice_error *err);
pumice_status pm_vk_load_device(pm_vk_loader *vk, VkDevice device, pumice_error *err);
void pm_vk_loader_close(pm_vk_loader *vk);

// An extension's function, or NULL.
pm_function pm_vk_instance_function(const pm_vk_loader *vk, VkInstance instance, const char *name);

// The status for what the Vulkan function `name` returned. Results that are not errors give OK.
pumice_status pm_vk_check(VkResult result, const char *name, pumice_error *err);

// PM_VK_CALL(vk, err, ResetFences, device, 1, &fence)
#define PM_VK_CALL(vk, err, name, ...) pm_vk_check((vk)->name(__VA_ARGS__), "vk" #name, (err))

// For functions that end with allocation callbacks and a new object of a device. Vulkan leaves the
// handle undefined after a failure; this leaves it null, so a destructor can follow at any point.
#define PM_VK_CREATE(vk, err, name, handle, ...) \
    pm_vk_null_on_failure(PM_VK_CALL(vk, err, name, __VA_ARGS__, NULL, (handle)), (handle))
pumice_status pm_vk_null_on_failure(pumice_status status, void *handle);

#endif
