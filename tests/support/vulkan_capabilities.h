// A device like an H100, for tests that write shaders without running them.
#ifndef PUMICE_TESTS_VULKAN_CAPABILITIES_H
#define PUMICE_TESTS_VULKAN_CAPABILITIES_H

#include "vulkan/capabilities.h"

static const pm_vk_capabilities tensor_cores = {
    .max_groups = {65535, 65535, 65535},
    .max_threads = 1024,
    .shared_bytes = 48 << 10,
    .max_buffers = 16,
    .max_images = 16,
    .max_image_side = 32768,
    .max_buffer_bytes = 1U << 31,
    .processors = 132,
    .subgroup_size = 32,
    .subgroup_arithmetic = true,
    .keeps_nans = true,
    .half_storage = true,
    .half_arithmetic = true,
    .matrix_m = 16,
    .matrix_n = 16,
    .matrix_k = 16,
    .matrix_quads = true,
    .quad_orders = {0x76543210, 0x76543210, 0x76543210},
};

#endif
