#include "passes/constants.h"

#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "ir/evaluate.h"

static pumice_status copy_value(pm_arena *scratch, pm_value value, const pm_packing *packing,
                                pumice_type type, void *memory, pumice_error *err)
{
    pm_array array = {value->type, value->shape, value->data};
    if (value->kind != PM_CONSTANT)
        PM_TRY(pm_evaluate(scratch, &value, 1, NULL, NULL, 0, &array, err));
    pm_copy_strided(memory, (pm_strided){type, 0, packing->to_stride}, array.data,
                    (pm_strided){array.type, packing->from_offset, packing->from_stride},
                    packing->rank, packing->size);
    return PUMICE_OK;
}

pumice_status pm_constant_fill(pm_arena *scratch, const pm_buffer *buffer, void *memory,
                               pumice_error *err)
{
    pm_packing whole = {.rank = 1, .size = {buffer->count}, .from_stride = {1}, .to_stride = {1}};
    if (buffer->row_pitch != buffer->row_length || pumice_type_bits(buffer->storage) < 8)
        memset(memory, 0, pm_type_bytes(buffer->storage, buffer->count));
    return copy_value(scratch, buffer->value, buffer->packing ? buffer->packing : &whole,
                      buffer->storage, memory, err);
}

const pm_access *pm_contract_weights(const pm_program *program, const pm_kernel *kernel)
{
    if (kernel->kind != PM_KERNEL_CONTRACT)
        return NULL;
    int second = kernel->steps[kernel->anchor].args[1];
    const pm_step *step = &kernel->steps[second];
    if (step->kind != PM_STEP_LOAD || step->access->bound_count || step->access->index_count)
        return NULL;
    for (int s = 0; s < kernel->step_count; s++)
        for (int a = 0; s != kernel->anchor && a < kernel->steps[s].arg_count; a++)
            if (kernel->steps[s].args[a] == second)
                return NULL;
    const pm_buffer *buffer = &program->buffers[step->access->buffer];
    bool plain = buffer->kind == PM_BUFFER_CONSTANT && pm_type_is_float(buffer->storage) &&
                 pumice_type_bits(buffer->storage) >= 16;
    return plain ? step->access : NULL;
}

// Fills in the packing, whose padding bytes must be zero for it to be hashed; gives its size.
static int64_t matrix_packing(const pm_kernel *kernel, const pm_access *weights, int64_t k_multiple,
                              pm_packing *packing)
{
    memset(packing, 0, sizeof *packing);
    packing->from_offset = weights->at.offset;
    for (int l = 0; l < kernel->loop_count; l++) {
        if (kernel->loops[l].role <= PM_LOOP_M && !weights->at.stride[l])
            continue;
        packing->size[packing->rank] = kernel->loops[l].size;
        packing->from_stride[packing->rank++] = weights->at.stride[l];
    }
    int64_t count = 1;
    for (int d = packing->rank - 1; d >= 0; d--) {
        packing->to_stride[d] = count;
        count *= pm_round_up(packing->size[d], d == packing->rank - 1 ? k_multiple : 1);
    }
    return count;
}

pm_key pm_weights_key(const pm_program *program, const pm_kernel *kernel)
{
    const pm_access *weights = pm_contract_weights(program, kernel);
    pm_packing packing;
    matrix_packing(kernel, weights, 1, &packing);
    int64_t sizes[] = {pm_role_size(kernel, PM_LOOP_N), pm_role_size(kernel, PM_LOOP_INNER)};
    pm_key key = pm_hash(program->buffers[weights->buffer].key, &packing, sizeof packing);
    return pm_hash(key, sizes, sizeof sizes);
}

pumice_status pm_weights_matrix(pm_arena *scratch, const pm_program *program,
                                const pm_kernel *kernel, pumice_type type, int64_t k_multiple,
                                const void **matrix, pumice_error *err)
{
    const pm_access *weights = pm_contract_weights(program, kernel);
    pm_packing packing;
    int64_t count = matrix_packing(kernel, weights, k_multiple, &packing);
    void *memory = pm_arena_array(scratch, pm_type_bytes(type, count), 1);
    if (!memory)
        return pm_out_of_memory(err);
    *matrix = memory;
    return copy_value(scratch, program->buffers[weights->buffer].value, &packing, type, memory,
                      err);
}
