// Variants of kernels on their way to pipelines: generated and built on all the workers.
#ifndef PUMICE_VULKAN_TUNING_CANDIDATES_H
#define PUMICE_VULKAN_TUNING_CANDIDATES_H

#include "vulkan/device/commands.h"
#include "vulkan/device/dispatch.h"
#include "vulkan/device/workers.h"
#include "vulkan/tuning/selection.h"

typedef struct pm_vk_candidate {
    pm_vk_choice *choice;
    int variant;
    pm_vk_shader shader;
    pm_vk_pipeline *pipeline; // held; NULL before the shader is generated
    bool fresh;               // nobody had asked for that pipeline before
    pm_vk_dispatch dispatch;  // without a descriptor set
    pm_vk_place parameters;
} pm_vk_candidate;

typedef struct pm_vk_candidates {
    pm_vk_device *device;
    const pm_vk_context *context;
    pm_vk_candidate *items;
    size_t count;
    bool trial; // see pm_vk_pipeline_find

    // Called on the caller's thread, with the number of tasks that are done. May be NULL.
    void (*progress)(void *user, size_t done);
    void *progress_user;
    atomic_size_t done;
} pm_vk_candidates;

// For each one that has no pipeline, generates the shader in the workers' arenas and finds one.
pumice_status pm_vk_generate_candidates(pm_vk_candidates *candidates, pm_vk_workers *workers,
                                        pumice_error *err);

// Tasks that build the fresh pipelines. They never fail: call pm_vk_pipeline_build on each
// afterwards, which gives the outcome, and waits for those that another session is building.
pm_vk_tasks pm_vk_building_tasks(pm_vk_candidates *candidates);

// Allocates and fills a slice with the parameters of these candidates, unless they have none. The
// caller frees it, even after a failure.
pumice_status pm_vk_write_parameters(pm_vk_device *device, pm_vk_candidate *items, size_t count,
                                     pm_vk_slice **slice, pumice_error *err);

void pm_vk_release_candidates(pm_vk_candidates *candidates);

#endif
