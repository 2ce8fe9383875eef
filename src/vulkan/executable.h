// A program, ready to run: compile.c makes it, bind.c records it, run.c and profile.c submit it.
#ifndef PUMICE_VULKAN_EXECUTABLE_H
#define PUMICE_VULKAN_EXECUTABLE_H

#include "vulkan/dispatch.h"
#include "vulkan/workspace.h"

// An input or an output.
typedef struct pm_vk_port {
    size_t bytes; // as stored; 0 when no kernel uses it
    // Kernels use the host-visible memory itself. Otherwise commands copy it to or from the device.
    bool in_place;

    // As last bound. One of the two is set.
    uint64_t resident; // its serial
    const pm_vk_slice *staging;
} pm_vk_port;

// Where a temporary lives: in an image, or else in one of the workspace's areas.
typedef struct pm_vk_home {
    pm_vk_pooled_image *image;
    int chunk;
    uint64_t offset;
} pm_vk_home;

// What a kernel's dispatch needs besides its pm_vk_dispatch.
typedef struct pm_vk_launch {
    const pm_vk_place **places; // by descriptor
    const pm_kernel_report *report;
    double work;
} pm_vk_launch;

struct pm_executable {
    pm_workspace *workspace;
    const pm_program *program;
    pm_arena arena;

    pm_vk_dispatch *dispatches; // by kernel
    pm_vk_launch *launches;
    pm_vk_place *places; // by buffer, but not for constants
    pm_vk_home *homes;
    pm_vk_port *ports; // the inputs, then the outputs
    pm_vk_memory_kind input_memory;
    pm_memory_plan plan;

    // Submission k holds the kernels from starts[k] to before starts[k + 1].
    VkCommandBuffer *submissions;
    int *starts;
    uint32_t submission_count;
    bool recorded;
    uint64_t moves; // the workspace's, when it was recorded

    // Held or owned.
    PM_LIST(pm_vk_pipeline *) pipelines;
    PM_LIST(pm_vk_constant *) constants;
    pm_vk_slice *parameters;
    VkDescriptorPool descriptors;
};

pumice_status pm_vk_compile(pm_workspace *workspace, pm_program *program,
                            const pm_compile_options *options, pm_executable **out,
                            pumice_error *err);
void pm_vk_executable_free(pm_executable *executable);

// Decides how each port reaches its kernels, and finds memory for a run, so that it need not.
pumice_status pm_vk_prepare_memory(pm_executable *executable, pumice_error *err);

// Makes the submissions fit these ports. It does nothing if they already do.
pumice_status pm_vk_bind(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                         pumice_error *err);

pumice_status pm_vk_run(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                        pumice_error *err);

// Times each kernel, on what the last run left in memory.
pumice_status pm_vk_profile(pm_executable *executable, pm_kernel_report *reports,
                            pumice_error *err);

#endif
