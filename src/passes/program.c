#include "passes/program.h"

#include "ir/procedure.h"

uint32_t pm_role_loops(const pm_kernel *kernel, pm_loop_role role)
{
    uint32_t loops = 0;
    for (int l = 0; l < kernel->loop_count; l++)
        loops |= (uint32_t)(kernel->loops[l].role == role) << l;
    return loops;
}

int64_t pm_role_size(const pm_kernel *kernel, pm_loop_role role)
{
    int64_t size = 1;
    for (int l = 0; l < kernel->loop_count; l++)
        size *= kernel->loops[l].role == role ? kernel->loops[l].size : 1;
    return size;
}

int pm_last_loop(const pm_kernel *kernel, pm_loop_role role)
{
    int l = kernel->loop_count - 1;
    while (l >= 0 && kernel->loops[l].role != role)
        l--;
    return l;
}

uint32_t pm_linear_loops(const pm_linear *linear)
{
    uint32_t loops = 0;
    for (int l = 0; l < PM_MAX_LOOPS; l++)
        loops |= (uint32_t)(linear->stride[l] != 0) << l;
    return loops;
}

double pm_iterations(const pm_kernel *kernel, uint32_t loops)
{
    double count = 1;
    for (int l = 0; l < kernel->loop_count; l++)
        count *= loops >> l & 1 ? (double)kernel->loops[l].size : 1;
    return count;
}

void pm_mark_needed(const pm_kernel *kernel, int result, int given, bool needed[PM_MAX_STEPS])
{
    needed[result] = true;
    for (int s = result; s >= 0; s--) {
        for (int i = 0; needed[s] && s != given && i < kernel->steps[s].arg_count; i++)
            needed[kernel->steps[s].args[i]] = true;
    }
}

const pm_access *pm_main_load(const pm_kernel *kernel, int step)
{
    bool used[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, step, -1, used);
    const pm_access *main = NULL;
    double most = 0;
    for (int s = 0; s <= step; s++) {
        if (!used[s] || kernel->steps[s].kind != PM_STEP_LOAD)
            continue;
        double elements = pm_iterations(kernel, kernel->steps[s].loops);
        if (elements > most) {
            most = elements;
            main = kernel->steps[s].access;
        }
    }
    return main;
}

bool pm_has_wide_reduction(const pm_kernel *kernel)
{
    for (int s = 0; s < kernel->step_count; s++)
        if (kernel->steps[s].kind == PM_STEP_REDUCE && pumice_type_bits(kernel->steps[s].type) > 32)
            return true;
    return false;
}

int pm_list_loads(const pm_kernel *kernel, const pm_access *loads[PM_MAX_LOADS])
{
    int count = 0;
    for (; kernel; kernel = kernel->feeder)
        for (int s = 0; s < kernel->step_count; s++)
            if (kernel->steps[s].kind == PM_STEP_LOAD)
                loads[count++] = kernel->steps[s].access;
    return count;
}

double pm_kernel_flops(const pm_kernel *kernel)
{
    if (kernel->procedure) {
        const pm_procedure_rules *rules = pm_rules_of(kernel->procedure->procedure);
        return rules->part_work * (double)rules->count_parts(kernel->procedure);
    }
    double flops = kernel->feeder ? pm_kernel_flops(kernel->feeder) : 0;
    for (int s = 0; s < kernel->step_count; s++) {
        const pm_step *step = &kernel->steps[s];
        if (step->kind == PM_STEP_MAP)
            flops += pm_iterations(kernel, step->loops);
        else if (step->kind == PM_STEP_CONTRACT)
            flops += 2 * pm_iterations(kernel, UINT32_MAX);
        else if (step->kind > PM_STEP_MAP)
            flops += pm_iterations(kernel, UINT32_MAX);
    }
    return flops;
}

static double access_bytes(const pm_program *program, const pm_kernel *kernel,
                           const pm_access *access, uint32_t loops)
{
    const pm_buffer *buffer = &program->buffers[access->buffer];
    double elements = pm_iterations(kernel, loops);
    if (kernel->procedure || elements > (double)buffer->count)
        elements = (double)buffer->count;
    return elements * (double)pumice_type_bits(buffer->storage) / 8;
}

double pm_kernel_bytes(const pm_program *program, const pm_kernel *kernel)
{
    const pm_access *store = &kernel->store;
    double bytes = access_bytes(program, kernel, store,
                                store->index_count ? UINT32_MAX : pm_linear_loops(&store->at));
    for (int s = 0; s < kernel->step_count; s++)
        if (kernel->steps[s].kind == PM_STEP_LOAD)
            bytes += access_bytes(program, kernel, kernel->steps[s].access, kernel->steps[s].loops);
    return bytes + (kernel->feeder ? pm_kernel_bytes(program, kernel->feeder) : 0);
}
