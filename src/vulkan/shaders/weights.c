// The bytes of constant bindings: packed weights, or a constant as the passes laid it out.
#include <string.h>

#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/shaders/families.h"

enum {
    TILE_COLS = 16,
    TILE_DEPTH = 32,
};

// N and K count as the hooks do: the last loop of each is padded to a multiple of 4.
typedef struct matrix {
    int64_t groups, n, k;
    int64_t columns, last_loop; // without that padding
} matrix;

static matrix matrix_of(const pm_program *program, const pm_kernel *kernel)
{
    uint32_t padded = pm_product_padded_loops(kernel);
    uint32_t grouped = pm_linear_loops(&pm_contract_weights(program, kernel)->at) &
                       pm_role_loops(kernel, PM_LOOP_OUTER);
    return (matrix){(int64_t)pm_iterations(kernel, grouped),
                    pm_padded_size(kernel, PM_LOOP_N, padded),
                    pm_padded_size(kernel, PM_LOOP_INNER, padded), pm_role_size(kernel, PM_LOOP_N),
                    kernel->loops[pm_last_loop(kernel, PM_LOOP_N)].size};
}

int64_t pm_packed_count(const pm_program *program, const pm_kernel *kernel,
                        pm_vk_weight_format format)
{
    matrix m = matrix_of(program, kernel);
    return format == PM_WEIGHTS_ROWS
               ? m.groups * m.n * m.k
               : m.groups * pm_round_up(m.n, TILE_COLS) * pm_round_up(m.k, TILE_DEPTH);
}

pm_key pm_vk_constant_key(const pm_vk_context *context, const pm_kernel *kernel,
                          const pm_vk_binding *binding)
{
    pm_key key = binding->format ? pm_weights_key(context->program, kernel)
                                 : context->program->buffers[binding->buffer].key;
    uint32_t form[3] = {binding->format};
    if (pm_is_image(context, binding->buffer)) {
        form[1] = context->images[binding->buffer].width;
        form[2] = context->images[binding->buffer].height;
    }
    return pm_hash(key, form, sizeof form);
}

size_t pm_vk_constant_bytes(const pm_vk_context *context, const pm_kernel *kernel,
                            const pm_vk_binding *binding)
{
    const pm_buffer *buffer = &context->program->buffers[binding->buffer];
    int64_t count = binding->format ? pm_packed_count(context->program, kernel, binding->format)
                                    : buffer->count;
    if (pm_is_image(context, binding->buffer))
        count = 4 * (int64_t)context->images[binding->buffer].width *
                context->images[binding->buffer].height;
    return (size_t)pm_round_up((int64_t)pm_type_bytes(buffer->storage, count), 16);
}

static void pack_tiles(const matrix *m, const uint16_t *from, uint16_t *to)
{
    int64_t tiles = pm_ceil_div(m->n, TILE_COLS), steps = pm_ceil_div(m->k, TILE_DEPTH);
    for (int64_t g = 0; g < m->groups; g++) {
        for (int64_t column = 0; column < m->columns; column++, from += m->k) {
            int64_t n =
                column / m->last_loop * pm_round_up(m->last_loop, 4) + column % m->last_loop;
            int64_t place = n % 2 * 8 + n % TILE_COLS / 2;
            for (int64_t step = 0; step < steps; step++)
                memcpy(to + (((g * tiles + n / TILE_COLS) * steps + step) * TILE_COLS + place) *
                                TILE_DEPTH,
                       from + step * TILE_DEPTH,
                       2 * (size_t)pm_min(TILE_DEPTH, m->k - step * TILE_DEPTH));
        }
    }
}

static void pack_rows(const matrix *m, pumice_type type, const void *from, void *to)
{
    const int64_t sizes[] = {m->groups, m->k, m->columns / m->last_loop, m->last_loop};
    const int64_t from_strides[] = {m->columns * m->k, 1, m->last_loop * m->k, m->k};
    const int64_t to_strides[] = {m->k * m->n, m->n, pm_round_up(m->last_loop, 4), 1};
    pm_copy_strided(to, (pm_strided){type, 0, to_strides}, from,
                    (pm_strided){type, 0, from_strides}, 4, sizes);
}

pumice_status pm_vk_constant_fill(pm_arena *scratch, const pm_vk_context *context,
                                  const pm_kernel *kernel, const pm_vk_binding *binding,
                                  void *memory, pumice_error *err)
{
    const pm_buffer *buffer = &context->program->buffers[binding->buffer];
    memset(memory, 0, pm_vk_constant_bytes(context, kernel, binding));
    if (binding->format == PM_WEIGHTS_PLAIN)
        return pm_constant_fill(scratch, buffer, memory, err);
    const void *dense;
    PM_TRY(pm_weights_matrix(scratch, context->program, kernel, buffer->storage, 4, &dense, err));
    matrix m = matrix_of(context->program, kernel);
    if (binding->format == PM_WEIGHTS_TILES)
        pack_tiles(&m, dense, memory);
    else
        pack_rows(&m, buffer->storage, dense, memory);
    return PUMICE_OK;
}
