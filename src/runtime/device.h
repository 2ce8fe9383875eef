// A device: the CPU back end, maybe a GPU's, and what their sessions share.
#ifndef PUMICE_RUNTIME_DEVICE_H
#define PUMICE_RUNTIME_DEVICE_H

#include <stdatomic.h>

#include "base/threads.h"
#include "passes/backend.h"
#include "pumice/diagnostics.h"
#include "runtime/budget.h"

typedef enum pm_device_choice {
    PM_CHOOSE_AUTO,
    PM_CHOOSE_CPU,
    PM_CHOOSE_VULKAN,
} pm_device_choice;

// Where the text of each stage goes.
typedef struct pm_dump {
    void (*write)(void *user, pumice_stage stage, const char *text);
    void *user;
} pm_dump;

struct pumice_device {
    atomic_size_t references;
    pm_budget budget;
    pumice_allocator allocator; // the budget's
    pm_arena arena;
    pm_logger logger;
    uint64_t max_gpu_bytes; // 0 for no limit

    pm_device_choice choice;
    int vulkan_index; // -1 for the best
    const char *cache_directory;
    pumice_test_modes modes;
    const struct pumice_vulkan_options *lent; // only while it is being opened

    pm_pool *pool;
    pm_backend *cpu;

    pm_mutex lock; // guards the fields down to the counters
    bool sought_gpu;
    pm_backend *gpu;
    PM_LIST(struct pm_shader_listener) listeners;

    atomic_uint_least64_t plans_made, planning_nanoseconds;
};

// What the public calls that open a device share. `modes` and `lent` may be NULL.
pumice_status pm_device_open(const pumice_device_options *options, const pumice_test_modes *modes,
                             const struct pumice_vulkan_options *lent, pumice_device **out,
                             pumice_error *error);

// Undone by pumice_device_free.
pumice_device *pm_device_retain(pumice_device *device);

// Retains `*device`, or for NULL opens one with the default options.
pumice_status pm_device_or_default(pumice_device **device, pumice_error *err);

// The GPU, which "auto" opens at the first call; NULL if the device has none.
pumice_status pm_device_gpu(pumice_device *device, pm_backend **gpu, pumice_error *err);

// Until pm_device_stop_listening, the shaders that are generated for `program` go to `dump`.
pumice_status pm_device_listen(pumice_device *device, const pm_program *program,
                               const pm_dump *dump, pumice_error *err);
void pm_device_stop_listening(pumice_device *device, const pm_program *program);

#endif
