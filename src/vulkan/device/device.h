// An open Vulkan device, and the state that all its sessions share.
#ifndef PUMICE_VULKAN_DEVICE_DEVICE_H
#define PUMICE_VULKAN_DEVICE_DEVICE_H

#include "base/table.h"
#include "vulkan/device/cache.h"
#include "vulkan/driver/compiler.h"
#include "vulkan/driver/physical.h"

// What each lock guards. A thread that holds one takes only later ones.
typedef enum pm_vk_lock {
    PM_VK_LOCK_TRANSFERS, // `transfers`
    PM_VK_LOCK_TABLES,    // `pipelines`, their users, `tunings`, `stores` and `warm_until`
    PM_VK_LOCK_MEMORY,    // `blocks`
    PM_VK_LOCK_QUEUE,
    PM_VK_LOCK_COUNT,
} pm_vk_lock;

typedef struct pm_vk_device {
    pm_backend backend;
    pumice_allocator allocator;
    pm_arena arena; // what never changes after opening
    pm_vk_options options;

    pm_vk_instance instance;
    const pm_vk_loader *vk;
    const pm_vk_physical *physical;
    pm_vk_capabilities caps;
    VkDevice handle;
    VkQueue queue;
    VkSampler sampler;
    atomic_bool lost;

    bool lent; // the handle and the queue are the application's, which may have a lock of its own
    void (*lock_queue)(void *user), (*unlock_queue)(void *user);
    void *queue_user;

    bool strict;            // bad GLSL is our own fault, so in tests no fallback may hide it
    bool unified;           // the host's memory is as near to the device as any
    double submission_work; // the most pm_vk_work that one submission should hold

    pm_mutex locks[PM_VK_LOCK_COUNT];
    int lock_count; // those that are initialised
    pm_vk_compiler compiler;
    pm_vk_cache cache;
    pm_table pipelines, tunings;
    struct pm_vk_constants *stores;
    struct pm_vk_block *blocks;
    struct pm_vk_transfers *transfers;
    double warm_until; // in pm_vk_seconds: the clocks are taken to be up until then

    atomic_uint_least64_t shaders_compiled, pipelines_created, kernels_tuned;
    atomic_uint_least64_t allocations, allocated_bytes, residents_created;
} pm_vk_device;

// Fills all of a device but its `backend.calls`. A failure leaves nothing to free.
pumice_status pm_vk_device_create(const pm_vk_options *options, pm_vk_device **out,
                                  pumice_error *err);

// After everything that was made from it.
void pm_vk_device_free(pm_vk_device *device);

// Fails once the device has been lost, or the process is exiting.
pumice_status pm_vk_check_alive(pm_vk_device *device, pumice_error *err);
pumice_status pm_vk_exiting(pumice_error *err); // the second failure

// Around each use of the queue, which the application may share.
void pm_vk_lock_queue(pm_vk_device *device);
void pm_vk_unlock_queue(pm_vk_device *device);

static inline double pm_vk_seconds(void)
{
    return (double)pm_clock_ns() * 1e-9;
}

// An estimate of how long a kernel runs, in floating-point operations.
double pm_vk_work(const pm_program *program, const pm_kernel *kernel);

#endif
