// A model's constants on the device: packed and uploaded once, for all its sessions' executables.
#ifndef PUMICE_VULKAN_EXECUTION_CONSTANTS_H
#define PUMICE_VULKAN_EXECUTION_CONSTANTS_H

#include "vulkan/device/commands.h"
#include "vulkan/device/image.h"
#include "vulkan/device/workers.h"

typedef struct pm_vk_constant {
    pm_vk_place place;
    pm_key key;
    pm_vk_image image; // zeroed for a buffer
    struct pm_vk_slab *slab;
    struct pm_vk_constant *next; // in the slab
} pm_vk_constant;

typedef struct pm_vk_constants {
    pm_vk_device *device;
    const void *model;
    struct pm_vk_constants *next; // in the device's list, whose lock also guards `users`
    size_t users;

    // For all that follows in this file. It is taken after a workspace's, and before the device's.
    pm_mutex lock;
    pm_table by_key;
    struct pm_vk_slab *slabs; // constants that were uploaded together, and are freed together
    size_t unheld_slabs;
} pm_vk_constants;

// Finds or makes the model's, which must be closed before the model is freed. With a NULL model,
// they are shared with nobody. These two take the locks that they need; close accepts NULL.
pumice_status pm_vk_constants_open(pm_vk_device *device, const void *model, pm_vk_constants **out,
                                   pumice_error *err);
void pm_vk_constants_close(pm_vk_constants *constants);

// A kernel's binding of a constant buffer.
typedef struct pm_vk_constant_need {
    const pm_kernel *kernel;
    pm_vk_binding binding;
    pm_vk_constant *constant; // the result
} pm_vk_constant_need;

// Finds or uploads each. The workers run `meanwhile` beside the packing.
pumice_status pm_vk_load_constants(pm_vk_constants *constants, pm_vk_commands *commands,
                                   const pm_vk_context *context, pm_vk_constant_need *needs,
                                   size_t count, pm_vk_workers *workers, pm_vk_tasks meanwhile,
                                   pumice_error *err);

// A constant that nobody holds stays until pm_vk_trim_constants, so the next executable can take
// it over.
void pm_vk_hold_constant(pm_vk_constant *constant);
void pm_vk_release_constant(pm_vk_constant *constant);
void pm_vk_trim_constants(pm_vk_constants *constants);

#endif
