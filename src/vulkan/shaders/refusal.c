// The kernels that no shader can run, and why.
#include <stdlib.h>

#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/shaders/families.h"

enum {
    // One invocation walks such a row alone. Some drivers abandon loops after 65535 iterations.
    LONGEST_SERIAL_ROW = 32768,
};

static const char too_far[] = "an index needs more than 31 bits";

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
        return fits ? NULL : too_far;
    const pm_buffer *buffer = &program->buffers[access->buffer];
    int64_t count = access == pm_contract_weights(program, kernel)
                        ? pm_packed_count(program, kernel, PM_WEIGHTS_TILES)
                        : buffer->count;
    if (!fits || count >= INT32_MAX)
        return too_far;
    bool bindable = (uint64_t)pm_round_up((int64_t)pm_type_bytes(buffer->storage, count), 16) <=
                    caps->max_buffer_bytes;
    return bindable ? NULL : "a tensor is larger than the device's buffer range";
}

// A broadcast or a window can make loops far longer than any buffer. Products and reductions have
// an index for each role; sorts and scatters may have one for all their loops.
static bool counts_in_31_bits(const pm_kernel *kernel)
{
    if (kernel->kind != PM_KERNEL_CONTRACT && kernel->kind != PM_KERNEL_ROWS)
        return pm_iterations(kernel, UINT32_MAX) < INT32_MAX;
    for (pm_loop_role role = 0; role < PM_ROLE_COUNT; role++)
        if (pm_iterations(kernel, pm_role_loops(kernel, role)) >= INT32_MAX)
            return false;
    return true;
}

const char *pm_vk_refusal(const pm_vk_capabilities *caps, const pm_program *program,
                          const pm_kernel *kernel)
{
    if (!counts_in_31_bits(kernel))
        return too_far;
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
    // passes/recompose.c leaves no sort or scan that long.
    if (kernel->kind == PM_KERNEL_SCATTER &&
        pm_role_size(kernel, PM_LOOP_INNER) > LONGEST_SERIAL_ROW)
        return "it combines more than 32768 elements in order";
    return NULL;
}
