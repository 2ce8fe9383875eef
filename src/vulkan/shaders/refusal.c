// The kernels that no shader can run, and why.
#include <stdlib.h>

#include "base/integers.h"
#include "passes/constants.h"
#include "vulkan/shaders/families.h"

enum {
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
