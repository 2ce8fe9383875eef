#include "vulkan/driver/instance.h"

#include <string.h>

#include "base/integers.h"
#include "pumice/vulkan.h"

static const char *const validation_layer = "VK_LAYER_KHRONOS_validation";

bool pm_vk_has_extension(const pm_vk_extensions *extensions, const char *name)
{
    for (uint32_t i = 0; i < extensions->count; i++)
        if (strcmp(extensions->items[i].extensionName, name) == 0)
            return true;
    return false;
}

// Those of the loader and the drivers, or of one layer.
static pumice_status list_extensions(const pm_vk_loader *vk, pm_arena *arena, const char *layer,
                                     pm_vk_extensions *list, pumice_error *err)
{
    PM_TRY(PM_VK_CALL(vk, err, EnumerateInstanceExtensionProperties, layer, &list->count, NULL));
    list->items = PM_NEW(arena, VkExtensionProperties, list->count);
    if (!list->items)
        return pm_out_of_memory(err);
    return PM_VK_CALL(vk, err, EnumerateInstanceExtensionProperties, layer, &list->count,
                      list->items);
}

static VKAPI_ATTR VkBool32 VKAPI_CALL note_error(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                 VkDebugUtilsMessageTypeFlagsEXT types,
                                                 const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                 void *user)
{
    (void)severity;
    (void)types;
    pm_vk_instance *instance = user;
    atomic_fetch_add(&instance->validation_errors, 1);
    pm_mutex_lock(&instance->lock);
    if (instance->unreported.status == PUMICE_OK)
        pm_fail(&instance->unreported, PUMICE_DEVICE_ERROR, "Vulkan validation: %s: %s",
                data->pMessageIdName ? data->pMessageIdName : "error", data->pMessage);
    pm_mutex_unlock(&instance->lock);
    return VK_FALSE;
}

static pumice_status listen_to_validation(pm_vk_instance *instance, pumice_error *err)
{
    PFN_vkCreateDebugUtilsMessengerEXT create =
        (PFN_vkCreateDebugUtilsMessengerEXT)pm_vk_instance_function(
            &instance->vk, instance->handle, "vkCreateDebugUtilsMessengerEXT");
    VkDebugUtilsMessengerCreateInfoEXT info = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = note_error,
        .pUserData = instance,
    };
    VkResult result = create ? create(instance->handle, &info, NULL, &instance->messenger)
                             : VK_ERROR_LAYER_NOT_PRESENT;
    return pm_vk_null_on_failure(pm_vk_check(result, "vkCreateDebugUtilsMessengerEXT", err),
                                 &instance->messenger);
}

// Turns synchronization validation on. Gives the structure to chain, and the extension it needs.
static const void *validation_settings(const pm_vk_extensions *offered, const char **extension)
{
#ifdef VK_EXT_layer_settings
    static const VkBool32 on = VK_TRUE, off = VK_FALSE;
#define SETTING(name, value)                                                            \
    {                                                                                   \
        "VK_LAYER_KHRONOS_validation", name, VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, value \
    }
    static const VkLayerSettingEXT settings[] = {
        SETTING("validate_sync", &on),
        SETTING("syncval_shader_accesses_heuristic", &on), // or it sees no shader's accesses
        SETTING("enable_message_limit", &off),
        SETTING("check_shaders_caching", &off), // it would write to the user's cache folder
    };
    static const VkLayerSettingsCreateInfoEXT layer_settings = {
        .sType = VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT,
        .settingCount = PM_COUNT(settings),
        .pSettings = settings,
    };
    *extension = VK_EXT_LAYER_SETTINGS_EXTENSION_NAME;
    if (pm_vk_has_extension(offered, *extension))
        return &layer_settings;
#endif
    (void)offered;
    static const VkValidationFeatureEnableEXT synchronization =
        VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
    static const VkValidationFeaturesEXT features = {
        .sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
        .enabledValidationFeatureCount = 1,
        .pEnabledValidationFeatures = &synchronization,
    };
    *extension = VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME;
    return &features;
}

static pumice_status create_instance(pm_vk_instance *instance, pm_arena *scratch,
                                     const pm_vk_testing *testing, pumice_error *err)
{
    pm_vk_loader *vk = &instance->vk;
    PM_TRY(pm_vk_loader_open(vk, err));
    uint32_t available = 0;
    PM_TRY(PM_VK_CALL(vk, err, EnumerateInstanceVersion, &available));
    instance->version =
        (uint32_t)pm_min(available, testing->clamp ? VK_API_VERSION_1_1 : VK_API_VERSION_1_3);

    const char *names[3];
    VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
        .pEngineName = "pumice",
        .apiVersion = instance->version,
    };
    VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &application,
        .ppEnabledExtensionNames = names,
    };

    pm_vk_extensions offered = {0};
    PM_TRY(list_extensions(vk, scratch, NULL, &offered, err));
    if (pm_vk_has_extension(&offered, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
        names[info.enabledExtensionCount++] = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
        info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    }
    if (testing->validate) {
        PM_TRY(list_extensions(vk, scratch, validation_layer, &offered, err));
        info.enabledLayerCount = 1;
        info.ppEnabledLayerNames = &validation_layer;
        names[info.enabledExtensionCount++] = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
        info.pNext = validation_settings(&offered, &names[info.enabledExtensionCount++]);
    }

    VkInstance handle = NULL;
    PM_TRY(PM_VK_CALL(vk, err, CreateInstance, &info, NULL, &handle));
    instance->handle = handle;
    PM_TRY(pm_vk_load_instance(vk, handle, err));
    return testing->validate ? listen_to_validation(instance, err) : PUMICE_OK;
}

static pumice_status borrow_instance(pm_vk_instance *instance, const pumice_vulkan_options *lent,
                                     pumice_error *err)
{
    instance->lent = true;
    instance->handle = lent->instance;
    instance->version = (uint32_t)pm_min(lent->api_version, VK_API_VERSION_1_3);
    instance->vk.GetInstanceProcAddr = lent->get_instance_proc_addr;
    PM_TRY(pm_vk_loader_open(&instance->vk, err));
    return pm_vk_load_instance(&instance->vk, instance->handle, err);
}

pumice_status pm_vk_instance_open(pm_vk_instance *instance, pm_arena *scratch,
                                  const pm_vk_options *options, pumice_error *err)
{
    PM_TRY(pm_mutex_init(&instance->lock, err));
    instance->vk.intercept = options->testing.intercept;
    pumice_status status = options->lent
                               ? borrow_instance(instance, options->lent, err)
                               : create_instance(instance, scratch, &options->testing, err);
    if (status != PUMICE_OK)
        pm_vk_instance_close(instance);
    return status;
}

void pm_vk_instance_close(pm_vk_instance *instance)
{
    pm_vk_loader *vk = &instance->vk;
    if (instance->messenger) {
        PFN_vkDestroyDebugUtilsMessengerEXT destroy =
            (PFN_vkDestroyDebugUtilsMessengerEXT)pm_vk_instance_function(
                vk, instance->handle, "vkDestroyDebugUtilsMessengerEXT");
        destroy(instance->handle, instance->messenger, NULL);
    }
    if (vk->DestroyInstance && !instance->lent)
        vk->DestroyInstance(instance->handle, NULL);
    pm_vk_loader_close(vk);
    pm_mutex_destroy(&instance->lock);
}

pumice_status pm_vk_validation_status(pm_vk_instance *instance, pumice_error *err)
{
    if (!instance->messenger)
        return PUMICE_OK;
    pm_mutex_lock(&instance->lock);
    pumice_status status = instance->unreported.status;
    if (status != PUMICE_OK && err)
        *err = instance->unreported;
    instance->unreported.status = PUMICE_OK;
    pm_mutex_unlock(&instance->lock);
    return status;
}
