#include "vulkan/driver/features.h"

#include <stdio.h>
#include <string.h>

#include "base/integers.h"
#include "pumice/vulkan.h"
#include "vulkan/driver/compiler.h"
#include "vulkan/driver/enabled.h"

// What is known of a device while its features are chosen.
typedef struct query {
    const pm_vk_instance *instance;
    const pm_vk_options *options;
    VkPhysicalDevice device;
    uint32_t version;
    pm_vk_extensions offered;

    VkPhysicalDeviceProperties2 core;
    VkPhysicalDeviceSubgroupProperties subgroup;
    VkPhysicalDeviceMaintenance3Properties maintenance3;
    VkPhysicalDeviceMaintenance4Properties maintenance4;
    VkPhysicalDeviceDriverProperties driver;
    VkPhysicalDeviceFloatControlsProperties float_controls;
    VkPhysicalDeviceSubgroupSizeControlProperties size_control;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
    VkPhysicalDeviceShaderCorePropertiesAMD amd;
    VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm;
} query;

// Adds `item` to the chain that starts at `head`.
static void chain(void *head, void *item, VkStructureType type)
{
    // The Vulkan structures differ in type but begin alike, so this copies bytes instead of
    // casting.
    VkBaseOutStructure first, added = {.sType = type};
    memcpy(&first, head, sizeof first);
    added.pNext = first.pNext;
    first.pNext = item;
    memcpy(item, &added, sizeof added);
    memcpy(head, &first, sizeof first);
}

#define CHAIN(head, item, name) chain(&(head), &(item), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name)

static bool offers(const query *q, const char *extension)
{
    return pm_vk_has_extension(&q->offered, extension);
}

static bool enable(pm_vk_features *f, const query *q, const char *extension)
{
    const pumice_vulkan_options *lent = q->options->lent;
    if (!offers(q, extension) || (lent && !pm_vk_was_enabled(lent->created_with, extension)))
        return false;
    f->extensions[f->extension_count++] = extension;
    return true;
}

static pumice_status query_properties(query *q, pm_arena *arena, pumice_error *err)
{
    const pm_vk_loader *vk = &q->instance->vk;
    pm_vk_extensions *list = &q->offered;
    PM_TRY(PM_VK_CALL(vk, err, EnumerateDeviceExtensionProperties, q->device, NULL, &list->count,
                      NULL));
    list->items = PM_NEW(arena, VkExtensionProperties, list->count);
    if (!list->items)
        return pm_out_of_memory(err);
    PM_TRY(PM_VK_CALL(vk, err, EnumerateDeviceExtensionProperties, q->device, NULL, &list->count,
                      list->items));

    vk->GetPhysicalDeviceProperties(q->device, &q->core.properties);
    q->version = (uint32_t)pm_min(q->core.properties.apiVersion, q->instance->version);
    q->core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
    CHAIN(q->core, q->subgroup, SUBGROUP_PROPERTIES);
    CHAIN(q->core, q->maintenance3, MAINTENANCE_3_PROPERTIES);
    if (q->version >= VK_API_VERSION_1_2 || offers(q, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME))
        CHAIN(q->core, q->driver, DRIVER_PROPERTIES);
    if (q->version >= VK_API_VERSION_1_2 || offers(q, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME))
        CHAIN(q->core, q->float_controls, FLOAT_CONTROLS_PROPERTIES);
    if (q->version >= VK_API_VERSION_1_3)
        CHAIN(q->core, q->maintenance4, MAINTENANCE_4_PROPERTIES);
    if (q->version >= VK_API_VERSION_1_3 || offers(q, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        CHAIN(q->core, q->size_control, SUBGROUP_SIZE_CONTROL_PROPERTIES);
    if (offers(q, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
        CHAIN(q->core, q->nvidia, SHADER_SM_BUILTINS_PROPERTIES_NV);
    if (offers(q, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME))
        CHAIN(q->core, q->amd, SHADER_CORE_PROPERTIES_AMD);
    if (offers(q, VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME))
        CHAIN(q->core, q->arm, SHADER_CORE_BUILTINS_PROPERTIES_ARM);
    vk->GetPhysicalDeviceProperties2(q->device, &q->core);
    return PUMICE_OK;
}

static uint32_t count_processors(const query *q)
{
    uint32_t told = q->nvidia.shaderSMCount + q->arm.shaderCoreCount +
                    q->amd.shaderEngineCount * q->amd.shaderArraysPerEngineCount *
                        q->amd.computeUnitsPerShaderArray;
    if (told)
        return told;
    return q->core.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

static uint64_t largest_allocation(const query *q)
{
    uint64_t bytes = (uint64_t)1 << 40; // some drivers report all ones
    if (bytes > q->maintenance3.maxMemoryAllocationSize)
        bytes = q->maintenance3.maxMemoryAllocationSize;
    if (q->maintenance4.maxBufferSize && bytes > q->maintenance4.maxBufferSize)
        bytes = q->maintenance4.maxBufferSize;
    return bytes / 256 * 256;
}

static pm_vk_capabilities read_limits(const query *q)
{
    const VkPhysicalDeviceLimits *limits = &q->core.properties.limits;
    int64_t bytes = pm_min(limits->maxStorageBufferRange, (int64_t)largest_allocation(q));
    const uint32_t *groups = limits->maxComputeWorkGroupCount;
    return (pm_vk_capabilities){
        .max_groups = {groups[0], groups[1], groups[2]},
        .max_threads = (uint32_t)pm_min(limits->maxComputeWorkGroupInvocations,
                                        limits->maxComputeWorkGroupSize[0]),
        .shared_bytes = limits->maxComputeSharedMemorySize,
        .max_buffers = limits->maxPerStageDescriptorStorageBuffers,
        .max_images = (uint32_t)pm_min(limits->maxPerStageDescriptorSampledImages,
                                       limits->maxPerStageDescriptorSamplers),
        .max_image_side = limits->maxImageDimension2D,
        .max_buffer_bytes = (uint64_t)bytes / 256 * 256, // since sizes are rounded up
    };
}

#ifdef VK_KHR_cooperative_matrix
static bool may_use_matrices(const query *q)
{
    // Adreno and Intel's parts before Xe2 (those with subgroups of 8) offer matrices, to no gain.
    uint32_t vendor = q->core.properties.vendorID;
    bool slow =
        vendor == PM_VK_QUALCOMM || (vendor == PM_VK_INTEL && q->size_control.minSubgroupSize < 16);
    return !slow && q->version >= VK_API_VERSION_1_3 && pm_vk_compiler_knows_matrices() &&
           q->options->matrices != PM_VK_MATRICES_OFF;
}
#endif

// Asks what the device has, and leaves on what shaders can use and what costs nothing.
static void choose_features(pm_vk_features *f, const query *q)
{
    CHAIN(f->core, f->storage16, 16BIT_STORAGE_FEATURES);
    if (q->version >= VK_API_VERSION_1_2 || enable(f, q, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME))
        CHAIN(f->core, f->float16, SHADER_FLOAT16_INT8_FEATURES);
    if (q->version >= VK_API_VERSION_1_3 ||
        enable(f, q, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        CHAIN(f->core, f->size_control, SUBGROUP_SIZE_CONTROL_FEATURES);
    if (q->version >= VK_API_VERSION_1_2) {
        CHAIN(f->core, f->subgroup_types, SHADER_SUBGROUP_EXTENDED_TYPES_FEATURES);
        CHAIN(f->core, f->memory_model, VULKAN_MEMORY_MODEL_FEATURES);
    }
    // SPIR-V 1.6 states workgroup sizes in a way that needs it.
    if (q->version >= VK_API_VERSION_1_3)
        CHAIN(f->core, f->maintenance4, MAINTENANCE_4_FEATURES);
#ifdef VK_KHR_cooperative_matrix
    if (may_use_matrices(q) && enable(f, q, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
        CHAIN(f->core, f->matrix, COOPERATIVE_MATRIX_FEATURES_KHR);
#endif
    if (enable(f, q, VK_EXT_PIPELINE_ROBUSTNESS_EXTENSION_NAME))
        CHAIN(f->core, f->robustness, PIPELINE_ROBUSTNESS_FEATURES_EXT);
    if (q->options->lent)
        pm_vk_read_enabled(f, q->options->lent->created_with);
    else
        q->instance->vk.GetPhysicalDeviceFeatures2(q->device, &f->core);

    // Robustness would slow every access.
    f->core.features = (VkPhysicalDeviceFeatures){.shaderInt16 = f->core.features.shaderInt16};
#ifdef VK_KHR_cooperative_matrix
    f->matrix.cooperativeMatrixRobustBufferAccess = VK_FALSE;
#endif

    f->caps.keeps_nans = q->float_controls.shaderSignedZeroInfNanPreserveFloat32 &&
                         (q->version >= VK_API_VERSION_1_2 ||
                          enable(f, q, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME));
    f->caps.half_storage = f->storage16.storageBuffer16BitAccess;
    f->caps.half_arithmetic = f->float16.shaderFloat16;
}

static void choose_subgroups(pm_vk_features *f, const query *q)
{
    const VkPhysicalDeviceSubgroupSizeControlProperties *sizes = &q->size_control;
    uint32_t vendor = q->core.properties.vendorID;
    VkSubgroupFeatureFlags needed =
        VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    bool known_wrong = q->driver.driverID == VK_DRIVER_ID_MOLTENVK && vendor == PM_VK_AMD;
    f->caps.subgroup_arithmetic = (q->subgroup.supportedOperations & needed) == needed &&
                                  (q->subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
                                  !known_wrong;

    // Turnip is reported to crash on big shaders that ask for full subgroups.
    if (!f->size_control.computeFullSubgroups || q->driver.driverID == VK_DRIVER_ID_MESA_TURNIP)
        return;
    if (sizes->minSubgroupSize == sizes->maxSubgroupSize) {
        f->caps.subgroup_size = sizes->minSubgroupSize;
    } else if (f->size_control.subgroupSizeControl &&
               (sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT)) {
        int64_t wanted = vendor == PM_VK_INTEL ? 16 : 32;
        int64_t size = pm_min(pm_max(wanted, sizes->minSubgroupSize), sizes->maxSubgroupSize);
        f->subgroup_size_varies = true;
        f->caps.subgroup_size = (uint32_t)size;
        f->caps.max_threads =
            (uint32_t)pm_min(f->caps.max_threads, size * sizes->maxComputeWorkgroupSubgroups);
    }
}

#ifdef VK_KHR_cooperative_matrix
// 0 for a shape of no use. Otherwise 16x16x16 is best, and then the largest.
static uint32_t rate_shape(const VkCooperativeMatrixPropertiesKHR *shape)
{
    // Shaders move the rows of a matrix eight halves at a time.
    if (shape->scope != VK_SCOPE_SUBGROUP_KHR || shape->saturatingAccumulation ||
        shape->NSize % 8 || shape->KSize % 8 || shape->AType != VK_COMPONENT_TYPE_FLOAT16_KHR ||
        shape->BType != VK_COMPONENT_TYPE_FLOAT16_KHR ||
        shape->CType != VK_COMPONENT_TYPE_FLOAT32_KHR ||
        shape->ResultType != VK_COMPONENT_TYPE_FLOAT32_KHR)
        return 0;
    if (shape->MSize == 16 && shape->NSize == 16 && shape->KSize == 16)
        return UINT32_MAX;
    return shape->MSize * shape->NSize * shape->KSize;
}

static pumice_status choose_matrices(pm_vk_features *f, const query *q, pm_arena *arena,
                                     pumice_error *err)
{
    pm_vk_capabilities *caps = &f->caps;
    if (!f->matrix.cooperativeMatrix || !f->memory_model.vulkanMemoryModel || !caps->half_storage ||
        !caps->half_arithmetic || !caps->subgroup_size)
        return PUMICE_OK;

    const char *name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)pm_vk_instance_function(
            &q->instance->vk, q->instance->handle, name);
    if (!list)
        return PUMICE_OK;
    uint32_t count = 0;
    PM_TRY(pm_vk_check(list(q->device, &count, NULL), name, err));
    VkCooperativeMatrixPropertiesKHR *shapes =
        PM_NEW(arena, VkCooperativeMatrixPropertiesKHR, count);
    if (!shapes)
        return pm_out_of_memory(err);
    for (uint32_t i = 0; i < count; i++)
        shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
    PM_TRY(pm_vk_check(list(q->device, &count, shapes), name, err));

    for (uint32_t i = 0, best = 0; i < count; i++) {
        if (rate_shape(&shapes[i]) <= best)
            continue;
        best = rate_shape(&shapes[i]);
        caps->matrix_m = shapes[i].MSize;
        caps->matrix_n = shapes[i].NSize;
        caps->matrix_k = shapes[i].KSize;
    }
    return PUMICE_OK;
}
#endif

pumice_status pm_vk_query_features(pm_vk_features *features, pm_arena *scratch,
                                   const pm_vk_instance *instance, VkPhysicalDevice device,
                                   const pm_vk_options *options, pumice_error *err)
{
    query q = {.instance = instance, .options = options, .device = device};
    PM_TRY(query_properties(&q, scratch, err));
    if (q.driver.driverName[0])
        snprintf(features->driver, sizeof features->driver, "%s %s", q.driver.driverName,
                 q.driver.driverInfo);
    else
        snprintf(features->driver, sizeof features->driver, "version 0x%x",
                 (unsigned)q.core.properties.driverVersion);

    features->core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    enable(features, &q, "VK_KHR_portability_subset"); // a device that offers it demands it
    features->caps = options->testing.clamp ? pm_vk_guaranteed : read_limits(&q);
    features->max_allocation = options->testing.clamp ? 1 << 30 : largest_allocation(&q);
    features->caps.processors = count_processors(&q);
    features->caps.software = q.core.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    if (options->testing.clamp)
        return PUMICE_OK;

    choose_features(features, &q);
    choose_subgroups(features, &q);
#ifdef VK_KHR_cooperative_matrix
    PM_TRY(choose_matrices(features, &q, scratch, err));
#endif
    return PUMICE_OK;
}
