#include "vulkan/shaders/shader.h"

#include "vulkan/shaders/atomics.h"
#include "vulkan/shaders/families.h"
#include "vulkan/shaders/procedures.h"

enum {
    SOFTWARE_VARIANTS = 12,
};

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
