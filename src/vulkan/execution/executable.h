// A program, ready to run: compile.c makes it, bind.c records it, run.c and profile.c submit it.
#ifndef PUMICE_VULKAN_EXECUTION_EXECUTABLE_H
#define PUMICE_VULKAN_EXECUTION_EXECUTABLE_H

#include "vulkan/device/dispatch.h"
#include "vulkan/execution/workspace.h"

enum {
    // Larger ports may turn out to be resident, so nothing is staged for them before a run.
    PM_VK_EAGER_PORT_BYTES = 64 << 20,
    // So few bytes cross a bus in no time, however they are written.
    PM_VK_TINY_INPUT_BYTES = 4 << 10,
    // A copy this long is sure to pay for waking other threads.
    PM_VK_PARALLEL_BYTES = 1 << 20,
};

// An input or an output.
typedef struct pm_vk_port {
    size_t bytes; // as stored; 0 when no kernel uses it
    // Kernels touch each element about once, so they can afford to do it across a bus.
    bool light;

    // As last bound: the serial of a resident, or else host-visible memory; both, if that is a
    // pinned tensor. Commands copy between it and the device's memory, unless kernels use it in
    // place.
    uint64_t resident;
    const pm_vk_slice *staging;
    bool copied;
} pm_vk_port;

// How inputs get from the host to the kernels.
typedef struct pm_vk_route {
    pm_vk_memory_kind memory;
    bool always_copy; // even inputs that are light
    bool parallel;    // the pool's threads write the staging memory
} pm_vk_route;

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
} pm_vk_launch;

// One part of a kernel's dispatch; nearly always the only one.
typedef struct pm_vk_piece {
    int kernel;
    uint32_t part;
} pm_vk_piece;

// An executable's second recording, set aside. See the fields of the same names below.
typedef struct pm_vk_spare {
    VkDescriptorPool descriptors;
    VkDescriptorSet *sets; // by kernel
    VkCommandBuffer *submissions;
    pm_vk_port *ports;
    bool recorded;
    uint64_t moves;
} pm_vk_spare;

struct pm_executable {
    pm_workspace *workspace;
    const pm_program *program;
    pm_arena arena;

    pm_vk_dispatch *dispatches; // by kernel
    pm_vk_launch *launches;
    pm_vk_place *places; // by buffer, but not for constants
    pm_vk_home *homes;
    pm_vk_port *ports; // the inputs, then the outputs
    uint64_t input_bytes, output_bytes;
    pm_vk_route route;
    pm_memory_plan plan;

    // Submission k holds the pieces from starts[k] to before starts[k + 1].
    PM_LIST(pm_vk_piece) pieces;
    PM_LIST(size_t) starts;
    VkCommandBuffer *submissions;
    uint32_t submission_count;
    bool recorded;
    bool recurs;    // it is specialised, or has run
    uint64_t moves; // the workspace's, when it was recorded
    pm_vk_spare spare;

    // Held or owned.
    PM_LIST(pm_vk_pipeline *) pipelines;
    PM_LIST(pm_vk_constant *) constants;
    pm_vk_slice *parameters;
    VkDescriptorPool descriptors; // null while it has neither sets nor command buffers
};

pumice_status pm_vk_compile(pm_workspace *workspace, pm_program *program,
                            const pm_compile_options *options, pm_executable **out,
                            pumice_error *err);
void pm_vk_executable_free(pm_executable *executable);

// Finds out how the kernels use each port.
pumice_status pm_vk_plan_ports(pm_executable *executable, pumice_error *err);

// Finds the memory for a run, so that the run need not.
pumice_status pm_vk_reserve_memory(pm_executable *executable, pumice_error *err);

// Gives the ports and temporaries their memory, unless a recording fits these ports already.
pumice_status pm_vk_bind(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                         pumice_error *err);

// Submits and waits. If pm_vk_bind found no recording, each submission is recorded just before.
pumice_status pm_vk_record_and_submit(pm_executable *executable, pumice_error *err);

pumice_status pm_vk_run(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                        pumice_error *err);

// Times each kernel, on what the last run left in memory.
pumice_status pm_vk_profile(pm_executable *executable, pm_kernel_report *reports,
                            pumice_error *err);

#endif
