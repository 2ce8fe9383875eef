// What a variant of a matrix product needs of a device, and how many cycles it should take there.
#ifndef PUMICE_VULKAN_SHADERS_PRODUCT_COSTS_H
#define PUMICE_VULKAN_SHADERS_PRODUCT_COSTS_H

#include "vulkan/shaders/families.h"

typedef struct pm_problem {
    const pm_vk_capabilities *caps;
    pm_family family;
    int64_t batches, m, n, k;
    int element_bytes;
    bool along_n, along_m;
} pm_problem;

// One variant, in the terms that all families share.
typedef struct pm_tiling {
    int threads, slices, unroll;
    int block_m, block_n; // of a workgroup
    const struct pm_prices *price;
    int64_t steps; // of one slice of the depth
    int registers, shared_bytes;
    double multiplies, loads, cached_a, cached_b; // in one step of one warp
    double results;                               // vectors of one thread
} pm_tiling;

pm_tiling pm_tile(const pm_problem *p, const uint16_t *knobs);

// In a processor's registers and shared memory.
bool pm_tiling_fits(const pm_problem *p, const pm_tiling *t);

// Whether there are more workgroups than the processors hold at once.
bool pm_tiling_fills_device(const pm_problem *p, const pm_tiling *t);

double pm_tiling_cost(const pm_problem *p, const pm_tiling *t, const uint16_t *knobs);

#endif
