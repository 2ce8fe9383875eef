// A hash of all that a kernel's variants and shaders depend on.
#include "ir/procedure.h"
#include "vulkan/shaders/shader.h"

enum {
    // Raise it when a change to the templates or the cost models makes old tuning results stale.
    TUNING_VERSION = 2,
};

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
        kernel->narrow, kernel->twins,       kernel->atomic,  !caps->keeps_nans};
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
