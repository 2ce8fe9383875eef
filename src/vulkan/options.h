// How to open the Vulkan back end. Needs no Vulkan header.
#ifndef PUMICE_VULKAN_OPTIONS_H
#define PUMICE_VULKAN_OPTIONS_H

#include "base/log.h"
#include "base/platform.h"
#include "base/threads.h"
#include "passes/backend.h"

// Values of pm_vk_options.index besides the N of "vulkan:N".
enum {
    PM_VK_BEST = -1,     // discrete before integrated, virtual and software; then by memory
    PM_VK_BEST_GPU = -2, // the same, but never a software driver
};

// The highest tier of matrix kernels that may be used.
typedef enum pm_vk_matrices {
    PM_VK_MATRICES_ALL,
    PM_VK_MATRICES_KHR, // nothing that depends on which lane holds which element
    PM_VK_MATRICES_OFF,
} pm_vk_matrices;

// A generated shader, or a tuner's candidate once it has been timed. It lasts for the call.
typedef struct pm_vk_dump {
    const pm_program *program;
    int kernel;          // its index in the program; -1 for a whole run by one route of the inputs
    int variant;         // its place in the tuner's list, from 0
    const char *name;    // of the variant
    const char *source;  // GLSL; NULL for a tuner's candidate
    double microseconds; // a candidate's dispatch and barrier; 0 otherwise
    const char *failure; // why a candidate could not be built, or NULL
} pm_vk_dump;

// Ways to make one driver behave like the others, and to check our use of it.
typedef struct pm_vk_testing {
    // Vulkan 1.1 with the limits that it guarantees, and no optional feature. Host-visible memory
    // is treated as not coherent and as apart from the device's. It implies `poison`.
    bool clamp;
    // Fresh memory is filled with NaN, and so are the temporaries and outputs before each run.
    bool poison;
    // The validation layer with synchronization validation. An error that it reports is counted,
    // and fails the call with its message. Opening fails if the layer is not installed.
    bool validate;
    // When above 0, each executable leaves out that barrier between stages, counted from 1.
    int drop_barrier;
    // Gives the function to call in place of the driver's, for injecting faults.
    pm_function (*intercept)(const char *name, pm_function function);
} pm_vk_testing;

typedef struct pm_vk_options {
    int index;
    const pumice_allocator *allocator; // copied; NULL for malloc
    const char *cache_directory;       // copied, and created when needed; NULL or "" keeps nothing
    pm_pool *pool;                     // outlives the back end; NULL works on the caller's thread
    pm_vk_matrices matrices;
    // Called on the thread that compiles an executable.
    void (*dump)(void *user, const pm_vk_dump *dump);
    void *dump_user;
    pm_vk_testing testing;
    pm_logger logger;
    uint64_t max_bytes; // of all its memory at once; 0 for no limit
    // The application's device, in place of `index`; NULL to make one. It is used only to open.
    const struct pumice_vulkan_options *lent;
} pm_vk_options;

#endif
