// What shaders may use on a device: as enabled, and after any clamping.
#ifndef PUMICE_VULKAN_CAPABILITIES_H
#define PUMICE_VULKAN_CAPABILITIES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct pm_vk_capabilities {
    uint32_t max_groups[3];
    uint32_t max_threads; // in a workgroup, and along its x
    uint32_t shared_bytes;
    uint32_t max_buffers; // storage buffers in one shader
    uint32_t max_images;  // sampled images in one shader
    uint32_t max_image_side;
    uint64_t max_buffer_bytes; // of one binding
    uint32_t processors;       // compute units; a guess where the driver does not tell
    bool software;             // a driver on the CPU, where compiling costs more than running

    // The width of the full subgroups that a pipeline can rely on, or 0 if there is none.
    uint32_t subgroup_size;
    bool subgroup_arithmetic; // and shuffles

    // A shader can ask for infinities, NaNs and the sign of zero to be kept. Unasked, NVIDIA's
    // compiler turns `x < 0 ? 0 : x` into a maximum, which drops a NaN.
    bool keeps_nans;

    bool half_storage; // 16-bit elements in storage buffers
    bool half_arithmetic;

    // The VK_KHR_cooperative_matrix shape in use, for float16 operands and float32 sums; 0 if none.
    // It implies the half features, a subgroup size and the Vulkan memory model.
    uint32_t matrix_m, matrix_n, matrix_k;
    // The shape is 16x16x16, and kernels/probe_quads.comp found the layout that it looks for.
    bool matrix_quads;
    uint32_t quad_orders[3]; // what it answered for A, B and the sum
} pm_vk_capabilities;

// What Vulkan 1.1 promises of every device.
static const pm_vk_capabilities pm_vk_guaranteed = {
    .max_groups = {65535, 65535, 65535},
    .max_threads = 128,
    .shared_bytes = 16 << 10,
    .max_buffers = 4,
    .max_images = 16,
    .max_image_side = 4096,
    .max_buffer_bytes = 128 << 20,
};

#endif
