// Gives each load of a constant its buffer, arranged in the order that the kernel reads it.
#include "base/error.h"
#include "base/integers.h"
#include "passes/constants.h"
#include "passes/draft.h"

enum {
    // Smaller constants, such as biases, stay in FP32: halving them would save nothing.
    NARROW_FROM = 16384,
};

static pumice_type choose_storage(const pm_work *work, const pm_draft *draft, int step)
{
    const pm_kernel *kernel = &draft->kernel;
    pm_value value = draft->sources[step]->value;
    const pm_facts *facts = &work->facts[value->id];
    size_t bits = pumice_type_bits(value->type);
    if (!pm_type_is_float(value->type) || bits > 32 || (bits < 16 && value->kind == PM_CONSTANT))
        return value->type;
    bool weights = (kernel->narrow || draft->windowed) &&
                   kernel->steps[step].loops & pm_role_loops(kernel, PM_LOOP_INNER);
    bool narrow = work->target->narrow_floats && !facts->exact && !draft->keep_fp32 &&
                  !value->keep_fp32 && (weights || facts->count >= NARROW_FROM);
    return narrow ? PUMICE_FLOAT16 : PUMICE_FLOAT32;
}

// The loop that the kernel will be vectorised along, if it is not simply the last one.
static int contiguous_outer_loop(const pm_kernel *kernel)
{
    int last = pm_last_loop(kernel, PM_LOOP_OUTER);
    if (kernel->kind != PM_KERNEL_ROWS || last < 0)
        return -1;
    const pm_access *main = pm_main_load(kernel, kernel->steps[kernel->anchor].args[0]);
    return main && main->at.stride[last] == 1 ? last : -1;
}

static int list_loops(const pm_kernel *kernel, const pm_access *access, int *loops)
{
    int last = contiguous_outer_loop(kernel), count = 0;
    for (int l = 0; l < kernel->loop_count; l++)
        if (access->at.stride[l] && l != last)
            loops[count++] = l;
    if (last >= 0 && access->at.stride[last])
        loops[count++] = last;
    return count;
}

// A constant that is read in order is kept whole, so that plans which read different parts of it,
// as of a table of positions, share one copy.
static bool needs_packing(const pm_kernel *kernel, const pm_access *access, int64_t count)
{
    int loops[PM_MAX_LOOPS], rank = list_loops(kernel, access, loops);
    return rank > 0 && access->at.stride[loops[rank - 1]] != 1 && !access->bound_count &&
           !access->index_count &&
           pm_iterations(kernel, pm_linear_loops(&access->at)) <= (double)count;
}

static bool pack(pm_work *work, const pm_kernel *kernel, pm_access *access, pm_buffer *buffer)
{
    pm_packing *packing = PM_NEW(work->arena, pm_packing, 1);
    if (!packing)
        return false;
    int loops[PM_MAX_LOOPS];
    packing->rank = list_loops(kernel, access, loops);
    packing->from_offset = access->at.offset;
    access->at.offset = 0;
    buffer->row_length = kernel->loops[loops[packing->rank - 1]].size;
    buffer->row_pitch = pm_round_up(buffer->row_length, work->target->vector_length);
    buffer->count = 1;
    for (int d = packing->rank - 1; d >= 0; d--) {
        packing->size[d] = kernel->loops[loops[d]].size;
        packing->from_stride[d] = access->at.stride[loops[d]];
        packing->to_stride[d] = access->at.stride[loops[d]] = buffer->count;
        buffer->count *= d == packing->rank - 1 ? buffer->row_pitch : packing->size[d];
    }
    buffer->packing = packing;
    buffer->key = pm_hash(buffer->key, packing, sizeof *packing);
    return true;
}

pumice_status pm_pack_constants(pm_work *work, pm_draft *draft)
{
    const pm_kernel *kernel = &draft->kernel;
    for (int s = 0; s < kernel->step_count; s++) {
        pm_access *access = draft->accesses[s];
        if (kernel->steps[s].kind != PM_STEP_LOAD || access->buffer >= 0)
            continue;
        pm_value value = draft->sources[s]->value;
        int64_t count = work->facts[value->id].count;
        pm_buffer buffer = {.kind = PM_BUFFER_CONSTANT,
                            .type = value->type,
                            .storage = choose_storage(work, draft, s),
                            .count = count,
                            .row_length = count,
                            .row_pitch = count,
                            .value = value};
        buffer.key = pm_hash(value->key, &buffer.storage, sizeof buffer.storage);
        access->buffer = (int)work->buffers.count;
        if (!PM_PUSH(work->scratch, &work->buffers, buffer))
            return pm_out_of_memory(work->err);
        pm_program so_far = {.buffers = work->buffers.items};
        bool left_to_back_end = kernel->kind == PM_KERNEL_CONTRACT &&
                                kernel->steps[kernel->anchor].args[1] == s &&
                                pm_contract_weights(&so_far, kernel);
        if (!left_to_back_end && needs_packing(kernel, access, count) &&
            !pack(work, kernel, access, &work->buffers.items[access->buffer]))
            return pm_out_of_memory(work->err);
    }
    return PUMICE_OK;
}
