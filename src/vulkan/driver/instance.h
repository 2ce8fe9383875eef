// A Vulkan instance, with the validation layer when it is asked for.
#ifndef PUMICE_VULKAN_DRIVER_INSTANCE_H
#define PUMICE_VULKAN_DRIVER_INSTANCE_H

#include <stdatomic.h>

#include "vulkan/driver/loader.h"
#include "vulkan/options.h"

typedef struct pm_vk_extensions {
    VkExtensionProperties *items;
    uint32_t count;
} pm_vk_extensions;

bool pm_vk_has_extension(const pm_vk_extensions *extensions, const char *name);

// Not to be moved once opened.
typedef struct pm_vk_instance {
    pm_vk_loader vk;
    VkInstance handle;
    bool lent;        // by the application
    uint32_t version; // the highest that devices may be used at

    VkDebugUtilsMessengerEXT messenger; // null without validation
    atomic_uint_least64_t validation_errors;
    pm_mutex lock;
    pumice_error unreported; // the first validation error since pm_vk_validation_status
} pm_vk_instance;

// `instance` starts zeroed. A failure leaves nothing to close.
pumice_status pm_vk_instance_open(pm_vk_instance *instance, pm_arena *scratch,
                                  const pm_vk_options *options, pumice_error *err);
void pm_vk_instance_close(pm_vk_instance *instance);

// Fails, once, if the validation layer has objected since the last call.
pumice_status pm_vk_validation_status(pm_vk_instance *instance, pumice_error *err);

#endif
