#include "vulkan/execution/decision.h"

#include <math.h>

#include "vulkan/tuning/tuner.h"

static bool prefers_images(const pm_vk_device *device, pumice_storage storage)
{
    if (storage != PUMICE_STORAGE_AUTO)
        return storage == PUMICE_STORAGE_IMAGE;
    // Adreno and Mali are reported to read textures faster than buffers.
    uint32_t vendor = device->physical->properties.vendorID;
    return vendor == PM_VK_QUALCOMM || vendor == PM_VK_ARM;
}

// Matrix units load from buffers, so a second round of tuning would be spent on a sure loser.
static bool uses_matrices(const pm_vk_device *device, const pm_program *program)
{
    for (int k = 0; k < program->kernel_count; k++)
        if (program->kernels[k].narrow && device->caps.matrix_m)
            return true;
    return false;
}

static void force_variant(pm_vk_selection *selection, int variant)
{
    for (size_t i = 0; i < selection->count; i++)
        selection->choices[i].chosen = (variant - 1) % selection->choices[i].variant_count;
}

bool pm_vk_uses_recipes(const pm_compile_options *options)
{
    return !options->specialise && options->tuning == PUMICE_TUNING_OFF &&
           options->forced_variant <= 0;
}

void pm_vk_drop_known(pm_vk_device *device, pm_vk_selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        if (selection->choices[i].known)
            pm_vk_pipeline_release(device, selection->choices[i].known->pipeline);
    selection->count = 0;
}

static pumice_status follow_recipes(pm_vk_selection *selection, pm_arena *arena,
                                    pm_workspace *workspace, pumice_error *err)
{
    pumice_status status = PUMICE_OK;
    pm_mutex_lock(&workspace->lock);
    for (size_t i = 0; status == PUMICE_OK && i < selection->count; i++)
        status = pm_vk_follow_recipe(&workspace->recipes, &selection->choices[i], arena, err);
    pm_mutex_unlock(&workspace->lock);
    if (status != PUMICE_OK)
        pm_vk_drop_known(workspace->device, selection);
    return status;
}

static pumice_status decide_for_storage(pm_vk_selection *selection, pm_arena *arena,
                                        pm_workspace *workspace, const pm_program *program,
                                        bool images, const pm_compile_options *options,
                                        pumice_error *err)
{
    pm_vk_device *device = workspace->device;
    PM_TRY(pm_vk_list_choices(selection, arena, device, program, images, options->specialise, err));
    bool recipes = pm_vk_uses_recipes(options);
    if (recipes)
        PM_TRY(follow_recipes(selection, arena, workspace, err));
    pm_vk_make_choices(selection, device);
    if (options->forced_variant > 0)
        force_variant(selection, options->forced_variant);
    else if (!recipes)
        return pm_vk_tune(&workspace->commands, selection, options, err);
    return PUMICE_OK;
}

pumice_status pm_vk_decide(pm_vk_selection *selection, pm_arena *arena, pm_workspace *workspace,
                           const pm_program *program, const pm_compile_options *options,
                           pumice_error *err)
{
    pm_vk_device *device = workspace->device;
    bool images = prefers_images(device, options->storage);
    PM_TRY(decide_for_storage(selection, arena, workspace, program, images, options, err));

    // Where both storages have been timed, now or earlier, the faster one wins.
    double microseconds = pm_vk_tuned_microseconds(selection);
    if (options->forced_variant > 0 || options->storage != PUMICE_STORAGE_AUTO ||
        isinf(microseconds) || uses_matrices(device, program))
        return PUMICE_OK;
    pm_vk_selection other;
    pumice_status status =
        decide_for_storage(&other, arena, workspace, program, !images, options, err);
    bool better = status == PUMICE_OK && pm_vk_tuned_microseconds(&other) < microseconds;
    if (status != PUMICE_OK || better)
        pm_vk_drop_known(device, selection);
    if (better)
        *selection = other;
    else if (status == PUMICE_OK)
        pm_vk_drop_known(device, &other);
    return status;
}
