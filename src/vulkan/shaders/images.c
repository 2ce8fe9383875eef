// Which buffers can be images, and their extents.
#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/shaders/families.h"
#include "vulkan/shaders/hooks.h"

// Near to square, and where possible a whole number of rows wide, so that texels above each other
// hold the same channels. Zero if it does not fit.
static pm_vk_image_extent extent_of(const pm_vk_capabilities *caps, int64_t count, int64_t pitch)
{
    int64_t texels = pm_ceil_div(count, 4), side = caps->max_image_side;
    int64_t width = pitch % 4 == 0 && pitch / 4 <= side ? pitch / 4 : 1;
    while (width * width < texels && width * 2 <= side)
        width *= 2;
    int64_t height = pm_ceil_div(texels, width);
    return height <= side ? (pm_vk_image_extent){(uint32_t)width, (uint32_t)height}
                          : (pm_vk_image_extent){0};
}

// A texel can only be written whole.
static bool writes_texels(const pm_program *program, const pm_kernel *kernel)
{
    int loop = kernel->kind == PM_KERNEL_CONTRACT ? pm_last_loop(kernel, PM_LOOP_N)
                                                  : pm_row_shape_of(kernel).vector_loop;
    return pm_stores_whole_vectors(program, kernel, loop);
}

void pm_vk_choose_images(const pm_vk_capabilities *caps, const pm_program *program,
                         pm_vk_image_extent *images)
{
    for (int b = 0; b < program->buffer_count; b++) {
        const pm_buffer *buffer = &program->buffers[b];
        bool eligible = buffer->kind >= PM_BUFFER_CONSTANT &&
                        (buffer->storage == PUMICE_FLOAT16 || buffer->storage == PUMICE_FLOAT32);
        images[b] =
            eligible ? extent_of(caps, buffer->count, buffer->row_pitch) : (pm_vk_image_extent){0};
    }
    for (int k = 0; k < program->kernel_count; k++) {
        const pm_kernel *kernel = &program->kernels[k];
        const pm_access *weights = pm_contract_weights(program, kernel);
        if (weights)
            images[weights->buffer] =
                extent_of(caps, pm_packed_count(program, kernel, PM_WEIGHTS_ROWS),
                          pm_padded_size(kernel, PM_LOOP_N, pm_product_padded_loops(kernel)));
        if (!writes_texels(program, kernel))
            images[kernel->store.buffer] = (pm_vk_image_extent){0};
    }
}
