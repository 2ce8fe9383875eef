#include "vulkan/shaders/families.h"

void pm_offer(pm_ranking *ranking, pm_vk_variant variant, double cost)
{
    if (ranking->count == ranking->limit && cost >= ranking->costs[ranking->count - 1])
        return;
    int at = ranking->count < ranking->limit ? ranking->count++ : ranking->count - 1;
    for (; at > 0 && ranking->costs[at - 1] > cost; at--) {
        ranking->costs[at] = ranking->costs[at - 1];
        ranking->variants[at] = ranking->variants[at - 1];
    }
    ranking->costs[at] = cost;
    ranking->variants[at] = variant;
}

int64_t pm_nominal_size(const pm_vk_context *context, const pm_kernel *kernel, pm_loop_role role,
                        uint32_t padded_loops)
{
    int64_t size = pm_padded_size(kernel, role, padded_loops);
    if (!(pm_role_loops(kernel, role) & ~pm_fixed_loops(context, kernel)))
        return size;
    // So few rows leave most of a GPU idle, and threads to spare cost them nothing. A row that
    // keeps growing then fits its shader for long.
    bool few_rows = kernel->kind == PM_KERNEL_ROWS && pm_role_size(kernel, PM_LOOP_OUTER) <= 32 &&
                    !context->caps->software;
    if (role == PM_LOOP_INNER)
        return size < 640 && !few_rows ? 128 : 1024;
    return size < 4096 ? 128 : size < 65536 ? 16384 : 262144;
}
