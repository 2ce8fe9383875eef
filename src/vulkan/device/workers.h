// Parallel loops whose tasks allocate and may fail.
#ifndef PUMICE_VULKAN_DEVICE_WORKERS_H
#define PUMICE_VULKAN_DEVICE_WORKERS_H

#include "vulkan/device/device.h"

typedef struct pm_vk_worker {
    pm_arena arena; // lasts as long as the workers
    bool is_caller;
    pumice_error error;
} pm_vk_worker;

typedef struct pm_vk_workers {
    pm_pool *pool;
    pm_vk_worker *items;
    size_t count;
} pm_vk_workers;

// They live in `arena`, and must be released before it. Releasing zeroed ones does nothing.
pumice_status pm_vk_workers_init(pm_vk_workers *workers, const pm_vk_device *device,
                                 pm_arena *arena, pumice_error *err);
void pm_vk_workers_release(pm_vk_workers *workers);

// `count` calls of `run`, which describes a failure in `worker->error`.
typedef struct pm_vk_tasks {
    pumice_status (*run)(void *context, size_t index, pm_vk_worker *worker);
    void *context;
    size_t count;
} pm_vk_tasks;

// Runs the tasks of both sets side by side, and starts none after a failure.
pumice_status pm_vk_run_tasks(pm_vk_workers *workers, pm_vk_tasks first, pm_vk_tasks second,
                              pumice_error *err);

#endif
