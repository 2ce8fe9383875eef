// When each kernel runs, and so how long each buffer is needed.
#include <stdlib.h>

#include "base/error.h"
#include "base/integers.h"
#include "passes/draft.h"

static int compare_stages(const void *a, const void *b)
{
    const pm_kernel *left = *(const pm_kernel *const *)a, *right = *(const pm_kernel *const *)b;
    return left->stage != right->stage ? left->stage - right->stage
                                       : (left > right) - (left < right);
}

// Each kernel runs as early as it can. `ready` is the stage from which a buffer can be read.
static void place_kernel(pm_program *program, pm_kernel *kernel, int *ready)
{
    int stored = kernel->store.buffer;
    kernel->stage =
        kernel->kind == PM_KERNEL_SCATTER || kernel->combine != PM_OP_REPLACE ? ready[stored] : 0;
    const pm_access *loads[PM_MAX_LOADS];
    int count = pm_list_loads(kernel, loads);
    for (int i = 0; i < count; i++)
        kernel->stage = (int)pm_max(kernel->stage, ready[loads[i]->buffer]);

    pm_buffer *buffer = &program->buffers[stored];
    buffer->first_stage =
        ready[stored] ? (int)pm_min(buffer->first_stage, kernel->stage) : kernel->stage;
    buffer->last_stage = (int)pm_max(buffer->last_stage, kernel->stage);
    ready[stored] = (int)pm_max(ready[stored], kernel->stage + 1);
    for (int i = 0; i < count; i++) {
        buffer = &program->buffers[loads[i]->buffer];
        buffer->last_stage = (int)pm_max(buffer->last_stage, kernel->stage);
    }
}

static bool are_twins(const pm_kernel *a, const pm_kernel *b)
{
    bool same =
        a != b && a->stage == b->stage && a->kind == PM_KERNEL_CONTRACT && b->kind == a->kind;
    for (pm_loop_role role = 0; same && role < PM_ROLE_COUNT; role++)
        same = pm_role_size(a, role) == pm_role_size(b, role);
    return same;
}

// Such as the projections of queries, keys and values, which come close together.
static void count_twins(pm_program *program)
{
    for (int k = 0; k < program->kernel_count; k++) {
        pm_kernel *kernel = &program->kernels[k];
        for (int64_t other = pm_max(k - 4, 0); other < pm_min(k + 5, program->kernel_count);
             other++)
            kernel->twins += kernel->twins < 3 && are_twins(kernel, &program->kernels[other]);
    }
}

pumice_status pm_assign_stages(pm_work *work, pm_program *program)
{
    size_t count = work->drafts.count;
    int *ready = PM_NEW(work->scratch, int, (size_t)program->buffer_count);
    pm_kernel *kernels = PM_NEW(work->scratch, pm_kernel, count);
    const pm_kernel **order = PM_NEW(work->scratch, const pm_kernel *, count);
    program->kernels = PM_NEW(work->arena, pm_kernel, count);
    if (!ready || !kernels || !order || !program->kernels)
        return pm_out_of_memory(work->err);
    for (size_t k = 0; k < count; k++) {
        kernels[k] = work->drafts.items[count - 1 - k]->kernel;
        place_kernel(program, &kernels[k], ready);
        order[k] = &kernels[k];
    }
    qsort(order, count, sizeof(pm_kernel *), compare_stages);
    for (size_t k = 0; k < count; k++)
        program->kernels[k] = *order[k];
    program->kernel_count = (int)count;
    count_twins(program);
    return PUMICE_OK;
}
