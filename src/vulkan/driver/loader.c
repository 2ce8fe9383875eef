#include "vulkan/driver/loader.h"

#include <string.h>

#include "base/integers.h"
#include "base/vulkan_library.h"

static pm_function intercepted(const pm_vk_loader *vk, const char *name, pm_function function)
{
    return function && vk->intercept ? vk->intercept(name, function) : function;
}

pm_function pm_vk_instance_function(const pm_vk_loader *vk, VkInstance instance, const char *name)
{
    return intercepted(vk, name, vk->GetInstanceProcAddr(instance, name));
}

// Where a group of functions comes from, and the first that it lacked.
typedef struct source {
    const pm_vk_loader *vk;
    VkInstance instance;
    VkDevice device;
    const char *missing;
} source;

static pm_function load(source *from, const char *name)
{
    const pm_vk_loader *vk = from->vk;
    pm_function function = from->device
                               ? intercepted(vk, name, vk->GetDeviceProcAddr(from->device, name))
                               : pm_vk_instance_function(vk, from->instance, name);
    if (!function && !from->missing)
        from->missing = name;
    return function;
}

static pumice_status check_complete(const source *from, pumice_error *err)
{
    if (from->missing)
        return pm_fail(err, PUMICE_DEVICE_ERROR, "Vulkan 1.1 is needed, but %s is missing",
                       from->missing);
    return PUMICE_OK;
}

#define LOAD(name) vk->name = (PFN_vk##name)load(&from, "vk" #name);

pumice_status pm_vk_loader_open(pm_vk_loader *vk, pumice_error *err)
{
    for (size_t i = 0; !vk->GetInstanceProcAddr && !vk->library && pm_vulkan_libraries[i]; i++)
        vk->library = pm_library_open(pm_vulkan_libraries[i]);
    if (vk->library)
        vk->GetInstanceProcAddr =
            (PFN_vkGetInstanceProcAddr)pm_library_function(vk->library, "vkGetInstanceProcAddr");
    if (!vk->GetInstanceProcAddr)
        return pm_fail(err, PUMICE_DEVICE_ERROR, "no Vulkan loader (%s) is installed",
                       pm_vulkan_libraries[0]);

    source from = {.vk = vk};
    PM_VK_GLOBAL_FUNCTIONS(LOAD)
    return check_complete(&from, err);
}

pumice_status pm_vk_load_instance(pm_vk_loader *vk, VkInstance instance, pumice_error *err)
{
    source from = {.vk = vk, .instance = instance};
    PM_VK_INSTANCE_FUNCTIONS(LOAD)
    return check_complete(&from, err);
}

pumice_status pm_vk_load_device(pm_vk_loader *vk, VkDevice device, pumice_error *err)
{
    source from = {.vk = vk, .device = device};
    PM_VK_DEVICE_FUNCTIONS(LOAD)
    return check_complete(&from, err);
}

void pm_vk_loader_close(pm_vk_loader *vk)
{
    pm_library_close(vk->library);
    vk->library = NULL;
}

static const struct {
    VkResult result;
    pumice_status status;
    const char *cause;
} failures[] = {
    {VK_ERROR_OUT_OF_HOST_MEMORY, PUMICE_OUT_OF_MEMORY, "the driver is out of host memory"},
    {VK_ERROR_OUT_OF_DEVICE_MEMORY, PUMICE_OUT_OF_MEMORY, "the device is out of memory"},
    {VK_ERROR_TOO_MANY_OBJECTS, PUMICE_OUT_OF_MEMORY, "the driver holds too many objects"},
    {VK_ERROR_MEMORY_MAP_FAILED, PUMICE_OUT_OF_MEMORY, "the memory cannot be mapped"},
    {VK_ERROR_DEVICE_LOST, PUMICE_DEVICE_LOST, "the device was lost"},
    {VK_ERROR_INCOMPATIBLE_DRIVER, PUMICE_DEVICE_ERROR, "no Vulkan driver is installed"},
    {VK_ERROR_INITIALIZATION_FAILED, PUMICE_DEVICE_ERROR, "the driver could not initialise it"},
    {VK_ERROR_LAYER_NOT_PRESENT, PUMICE_DEVICE_ERROR, "the validation layer is not installed"},
};

pumice_status pm_vk_check(VkResult result, const char *name, pumice_error *err)
{
    if (result >= VK_SUCCESS)
        return PUMICE_OK;
    for (size_t i = 0; i < PM_COUNT(failures); i++)
        if (failures[i].result == result)
            return pm_fail(err, failures[i].status, "%s failed: %s", name, failures[i].cause);
    return pm_fail(err, PUMICE_DEVICE_ERROR, "%s failed with VkResult %d", name, (int)result);
}

pumice_status pm_vk_null_on_failure(pumice_status status, void *handle)
{
    if (status != PUMICE_OK)
        memset(handle, 0, sizeof(uint64_t)); // the size of every such handle, on every platform
    return status;
}
