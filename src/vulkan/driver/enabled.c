#include "vulkan/driver/enabled.h"

#include <string.h>

// The flag at `offset` in the chain's structure of this type.
static VkBool32 flag_in(const VkDeviceCreateInfo *info, VkStructureType type, size_t offset)
{
    VkBaseInStructure head;
    for (const void *item = info ? info->pNext : NULL; item; item = head.pNext) {
        memcpy(&head, item, sizeof head);
        if (head.sType == type)
            return *(const VkBool32 *)((const char *)item + offset);
    }
    return VK_FALSE;
}

// A feature has a structure of its own, and once it is core also a place in its version's.
#define OWN(member, field) \
    flag_in(info, f->member.sType, (size_t)((char *)&f->member.field - (char *)&f->member))
#define CORE(minor, field)                                                       \
    flag_in(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_##minor##_FEATURES, \
            offsetof(VkPhysicalDeviceVulkan1##minor##Features, field))
#define READ(member, field, minor) \
    (f->member.field = f->member.sType && (OWN(member, field) || CORE(minor, field)))

// A structure that the device cannot have was never given its type.
void pm_vk_read_enabled(pm_vk_features *features, const VkDeviceCreateInfo *info)
{
    pm_vk_features *f = features;
    READ(storage16, storageBuffer16BitAccess, 1);
    READ(float16, shaderFloat16, 2);
    READ(subgroup_types, shaderSubgroupExtendedTypes, 2);
    READ(memory_model, vulkanMemoryModel, 2);
    READ(size_control, subgroupSizeControl, 3);
    READ(size_control, computeFullSubgroups, 3);
    READ(maintenance4, maintenance4, 3);
    f->robustness.pipelineRobustness = OWN(robustness, pipelineRobustness);
#ifdef VK_KHR_cooperative_matrix
    // On a device of our own, Vulkan 1.3 brings the other two.
    f->matrix.cooperativeMatrix = OWN(matrix, cooperativeMatrix) && f->maintenance4.maintenance4 &&
                                  f->subgroup_types.shaderSubgroupExtendedTypes;
#endif
}

bool pm_vk_was_enabled(const VkDeviceCreateInfo *info, const char *extension)
{
    for (uint32_t i = 0; info && i < info->enabledExtensionCount; i++) {
        if (strcmp(info->ppEnabledExtensionNames[i], extension) == 0)
            return true;
    }
    return false;
}
