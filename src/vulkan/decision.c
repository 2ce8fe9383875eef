#include "vulkan/decision.h"

#include <math.h>

#include "vulkan/tuner.h"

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

pumice_status pm_vk_decide(pm_vk_selection *selection, pm_arena *arena, pm_vk_commands *commands,
                           const pm_program *program, const pm_compile_options *options,
                           pumice_error *err)
{
    pm_vk_device *device = commands->device;
    bool images = prefers_images(device, options->storage);
    PM_TRY(pm_vk_select(selection, arena, device, program, images, options->specialise, err));
    if (options->forced_variant > 0) {
        force_variant(selection, options->forced_variant);
        return PUMICE_OK;
    }
    PM_TRY(pm_vk_tune(commands, selection, options, err));

    // Where both storages have been timed, now or earlier, the faster one wins.
    double microseconds = pm_vk_tuned_microseconds(selection);
    if (options->storage != PUMICE_STORAGE_AUTO || isinf(microseconds) ||
        uses_matrices(device, program))
        return PUMICE_OK;
    pm_vk_selection other;
    PM_TRY(pm_vk_select(&other, arena, device, program, !images, options->specialise, err));
    PM_TRY(pm_vk_tune(commands, &other, options, err));
    if (pm_vk_tuned_microseconds(&other) < microseconds)
        *selection = other;
    return PUMICE_OK;
}
