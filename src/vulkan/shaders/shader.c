#include "vulkan/shaders/shader.h"

#include <stdlib.h>

#include "base/integers.h"
#include "ir/procedure.h"
#include "passes/constants.h"
#include "vulkan/shaders/atomics.h"
#include "vulkan/shaders/families.h"
#include "vulkan/shaders/procedures.h"

enum {
    // Raise it when a change to the templates or the cost models makes old tuning results stale.
    TUNING_VERSION = 2,
    SOFTWARE_VARIANTS = 12,
    // One invocation walks such a row alone. Some drivers abandon loops after 65535 iterations.
    LONGEST_SERIAL_ROW = 32768,
};

static bool fits_in_31_bits(const pm_kernel *kernel, const pm_linear *linear)
{
    double reach = (double)llabs(linear->offset);
    for (int l = 0; l < kernel->loop_count; l++)
        reach += (double)llabs(linear->stride[l]) * (double)(kernel->loops[l].size - 1);
    return reach < INT32_MAX;
}

static const char *refuse_access(const pm_vk_capabilities *caps, const pm_program *program,
                                 const pm_kernel *kernel, const pm_access *access,
                                 bool touches_memory)
{
    bool fits = touches_memory || fits_in_31_bits(kernel, &access->at);
    for (int b = 0; b < access->bound_count; b++)
        fits = fits && fits_in_31_bits(kernel, &access->bounds[b].at) &&
               access->bounds[b].limit < INT32_MAX;
    if (!touches_memory)
        return fits ? NULL : "an index needs more than 31 bits";
    const pm_buffer *buffer = &program->buffers[access->buffer];
    int64_t count = access == pm_contract_weights(program, kernel)
                        ? pm_packed_count(program, kernel, PM_WEIGHTS_TILES)
                        : buffer->count;
    if (!fits || count >= INT32_MAX)
        return "an index needs more than 31 bits";
    bool bindable = (uint64_t)pm_round_up((int64_t)pm_type_bytes(buffer->storage, count), 16) <=
                    caps->max_buffer_bytes;
    return bindable ? NULL : "a tensor is larger than the device's buffer range";
}

const char *pm_vk_refusal(const pm_vk_capabilities *caps, const pm_program *program,
                          const pm_kernel *kernel)
{
    const char *reason = refuse_access(caps, program, kernel, &kernel->store, true);
    if (!reason && kernel->feeder)
        reason = pm_vk_refusal(caps, program, kernel->feeder);
    uint32_t buffers = 1;
    for (int s = 0; s < kernel->step_count && !reason; s++) {
        const pm_step *step = &kernel->steps[s];
        buffers += step->kind == PM_STEP_LOAD;
        if (step->type == PUMICE_FLOAT64)
            return "float64 runs on the CPU";
        if (step->access)
            reason = refuse_access(caps, program, kernel, step->access, step->kind == PM_STEP_LOAD);
    }
    if (reason)
        return reason;
    if (buffers > pm_min(caps->max_buffers, PM_VK_MAX_BINDINGS))
        return "it needs more storage buffers than the device has";
    int64_t columns = pm_role_size(kernel, PM_LOOP_INNER);
    if ((kernel->kind == PM_KERNEL_SCATTER || kernel->kind == PM_KERNEL_SORT) &&
        columns > LONGEST_SERIAL_ROW)
        return "it sorts, or combines in order, more than 32768 elements";
    return kernel->kind == PM_KERNEL_SCAN && columns > 64 * LONGEST_SERIAL_ROW
               ? "it scans more than 2097152 elements"
               : NULL;
}

int pm_vk_variants(const pm_vk_context *context, const pm_kernel *kernel,
                   pm_vk_variant variants[PM_VK_MAX_VARIANTS])
{
    pm_ranking ranking = {.variants = variants,
                          .limit =
                              context->caps->software ? SOFTWARE_VARIANTS : PM_VK_MAX_VARIANTS};
    if (kernel->feeder)
        pm_rank_attention(context, kernel, &ranking);
    else if (kernel->kind == PM_KERNEL_CONTRACT)
        pm_rank_products(context, kernel, &ranking);
    else
        pm_rank_rows(context, kernel, &ranking);
    return ranking.count;
}

pumice_status pm_vk_generate(pm_arena *arena, const pm_vk_context *context, const pm_kernel *kernel,
                             const pm_vk_variant *variant, pm_vk_shader *shader, pumice_error *err)
{
    pm_writer w = pm_writer_make(arena, context, kernel, shader);
    if (kernel->procedure)
        return pm_write_procedure(&w, err);
    if (kernel->atomic)
        return pm_write_atomic_scatter(&w, err);
    return kernel->kind == PM_KERNEL_CONTRACT ? pm_write_product(&w, variant, err)
                                              : pm_write_rows(&w, variant, err);
}

// What the shader depends on, of a buffer.
static pm_key hash_buffer(pm_key key, const pm_vk_context *context, int index)
{
    const pm_buffer *buffer = &context->program->buffers[index];
    const int64_t facts[] = {buffer->kind == PM_BUFFER_CONSTANT,
                             buffer->type,
                             buffer->storage,
                             buffer->count,
                             buffer->row_length,
                             buffer->row_pitch,
                             context->images ? context->images[index].width : 0};
    return pm_hash(key, facts, sizeof facts);
}

static pm_key hash_access(pm_key key, const pm_access *access)
{
    key = pm_hash(key, &access->at, sizeof access->at);
    if (access->bound_count) {
        key = pm_hash(key, access->bounds, (size_t)access->bound_count * sizeof(pm_bound));
        key = pm_hash(key, &access->fill, sizeof access->fill);
    }
    for (int k = 0; k < access->index_count; k++) {
        const int64_t facts[] = {access->index[k], access->index_stride[k], access->index_limit[k]};
        key = pm_hash(key, facts, sizeof facts);
    }
    return key;
}

static pm_key hash_kernel(const pm_vk_context *context, const pm_kernel *kernel)
{
    const pm_vk_capabilities *caps = context->caps;
    int64_t whole[16 + 2 * PM_MAX_LOOPS] = {
        TUNING_VERSION, context->specialise, caps->matrix_m,  caps->matrix_quads, caps->max_threads,
        kernel->kind,   kernel->result,      kernel->combine, kernel->descending, kernel->kept,
        kernel->narrow, kernel->twins,       kernel->atomic};
    for (int l = 0; l < kernel->loop_count; l++) {
        whole[16 + 2 * l] = kernel->loops[l].size;
        whole[17 + 2 * l] = kernel->loops[l].role;
    }
    pm_key key =
        hash_access(pm_hash(kernel->feeder ? hash_kernel(context, kernel->feeder) : (pm_key){0},
                            whole, sizeof whole),
                    &kernel->store);
    key = hash_buffer(key, context, kernel->store.buffer);
    if (kernel->procedure)
        key = pm_hash(key, kernel->procedure, sizeof *kernel->procedure);
    for (int s = 0; s < kernel->step_count; s++) {
        const pm_step *step = &kernel->steps[s];
        const int64_t facts[] = {step->kind,    step->type,    step->op,       step->args[0],
                                 step->args[1], step->args[2], step->literal.i};
        key = pm_hash(key, facts, sizeof facts);
        if (step->access)
            key = hash_access(key, step->access);
        if (step->kind == PM_STEP_LOAD)
            key = hash_buffer(key, context, step->access->buffer);
    }
    return key;
}

pm_key pm_vk_kernel_key(const pm_vk_context *context, const pm_kernel *kernel)
{
    // Loads of one buffer share a binding.
    const pm_access *loads[PM_MAX_LOADS];
    uint8_t first_user[PM_MAX_LOADS] = {0};
    int count = pm_list_loads(kernel, loads);
    for (int i = 0; i < count; i++)
        while (loads[first_user[i]]->buffer != loads[i]->buffer)
            first_user[i]++;
    return pm_hash(hash_kernel(context, kernel), first_user, (size_t)count);
}
