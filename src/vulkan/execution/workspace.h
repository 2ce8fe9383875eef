// A session's state on a device, and the memory that its executables share between their runs.
#ifndef PUMICE_VULKAN_EXECUTION_WORKSPACE_H
#define PUMICE_VULKAN_EXECUTION_WORKSPACE_H

#include "vulkan/execution/constants.h"
#include "vulkan/tuning/recipes.h"

typedef struct pm_vk_pooled_image {
    pm_vk_image image;
    struct pm_vk_pooled_image *next;
    size_t users;
    bool needs_reset; // see pm_vk_image_reset
    int last_stage;   // that needs it, in the program being compiled
} pm_vk_pooled_image;

typedef PM_LIST(pm_vk_slice *) pm_vk_areas;

struct pm_workspace {
    pm_vk_device *device;
    pm_arena arena;
    pm_vk_commands commands;
    pm_vk_constants *constants; // from the first program on
    pm_vk_recipes recipes;
    // Programs that are neither tuned nor specialised may be compiled on several threads at once,
    // while nothing runs. They take this to touch the workspace, before any of the device's locks.
    pm_mutex lock;
    bool has_compiled;
    pm_executable *run_once; // see submissions.h
    size_t first_runs;       // how many runs in a row have been their executables' first
    size_t set_count;        // of its executables' descriptor sets

    pm_vk_areas areas[PM_VK_MEMORY_KIND_COUNT];
    uint64_t moves; // counts the times that an area was replaced by a larger one
    pm_vk_pooled_image *images;
};

pumice_status pm_vk_workspace_create(pm_vk_device *device, pm_workspace **out, pumice_error *err);
void pm_vk_workspace_free(pm_workspace *workspace);

// Memory for the length of a run, of at least this size. It is valid until `moves` changes.
pumice_status pm_vk_area(pm_workspace *workspace, pm_vk_memory_kind kind, size_t index,
                         uint64_t bytes, const pm_vk_slice **out, pumice_error *err);

// No executable may still be recorded with them.
void pm_vk_free_areas(pm_workspace *workspace);

// For one program at a time: after pm_vk_begin_images, take an image for each temporary, by rising
// first stage. Two get the same one only if no stage needs both. It may be larger than `extent`.
void pm_vk_begin_images(pm_workspace *workspace);
pumice_status pm_vk_take_image(pm_workspace *workspace, const pm_buffer *temporary,
                               pm_vk_image_extent extent, pm_vk_pooled_image **out,
                               pumice_error *err);
void pm_vk_release_image(pm_workspace *workspace, pm_vk_pooled_image *pooled); // accepts NULL

#endif
