// Stands between the back end and the real driver, to count, to fail, and to pose as another GPU.
#ifndef PUMICE_TESTS_VULKAN_DRIVER_H
#define PUMICE_TESTS_VULKAN_DRIVER_H

#include <stdatomic.h>

#include "vulkan/driver/loader.h"

enum {
    MOCK_MEMORY_TYPES = 5,
};

typedef struct mock_driver {
    // Calls that can fail are counted from 1: all, or those of the function `only`. From number
    // `fail_from` to `fail_to` they give `failure`.
    const char *only;
    long fail_from, fail_to;
    VkResult failure;
    atomic_long calls, failures;

    // A discrete GPU. Its memory types: 0 system memory that the host cannot map, 1 device-local,
    // 2 coherent, 3 cached, 4 device-local and coherent. Type 3 really is not coherent: the host's
    // view meets the device's only in flushes and invalidations. For one thread only.
    bool discrete;
    uint32_t full_types; // a bit for each type that is out of memory
    long allocations_of[MOCK_MEMORY_TYPES];

    bool software;   // poses as a driver on the CPU, which is timed without warming
    uint32_t vendor; // if not 0

    // If not NULL, every shader module is made from this instead.
    const void *spirv;
    size_t spirv_bytes;

    atomic_long live_objects;
    atomic_long submissions, recordings, copies, barriers, dispatches;
} mock_driver;

// There is one, since Vulkan's functions carry no context.
extern mock_driver mock;

// For pm_vk_testing.intercept.
pm_function mock_intercept(const char *name, pm_function original);

#endif
