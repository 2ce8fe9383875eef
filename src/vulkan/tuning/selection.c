#include "vulkan/tuning/selection.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "vulkan/tuning/results.h"

pumice_status pm_vk_remember_choice(pm_vk_device *device, const pm_vk_choice *choice,
                                    pumice_error *err)
{
    pm_vk_result result = {choice->variants[choice->chosen], choice->tuned, choice->microseconds};
    return pm_vk_remember(device, choice->key, &result, err);
}

static void choose(pm_vk_device *device, const pm_vk_context *context, pm_vk_choice *choice)
{
    choice->variant_count = pm_vk_variants(context, choice->kernel, choice->variants);
    pm_vk_result known;
    if (!pm_vk_recall(device, choice->key, &known))
        return;
    // A variant that is not on today's list may not fit this kernel at all.
    for (int v = 0; v < choice->variant_count; v++) {
        if (memcmp(&choice->variants[v], &known.winner, sizeof known.winner) == 0) {
            choice->chosen = v;
            choice->tuned = (pumice_tuning)known.effort;
            choice->microseconds = known.microseconds;
            return;
        }
    }
}

void pm_vk_make_choices(pm_vk_selection *selection, pm_vk_device *device)
{
    for (size_t i = 0; i < selection->count; i++)
        if (!selection->choices[i].known)
            choose(device, &selection->context, &selection->choices[i]);
}

pumice_status pm_vk_list_choices(pm_vk_selection *selection, pm_arena *arena, pm_vk_device *device,
                                 const pm_program *program, bool images, bool specialise,
                                 pumice_error *err)
{
    pm_vk_context *context = &selection->context;
    *context = (pm_vk_context){&device->caps, program, .specialise = specialise};
    if (images) {
        pm_vk_image_extent *extents = PM_NEW(arena, pm_vk_image_extent, program->buffer_count);
        if (!extents)
            return pm_out_of_memory(err);
        pm_vk_choose_images(&device->caps, program, extents);
        context->images = extents;
    }

    size_t *choice_of = selection->choice_of = PM_NEW(arena, size_t, program->kernel_count);
    PM_LIST(pm_vk_choice) choices = {0};
    pm_table seen = pm_table_in_arena(arena); // points into `choice_of`
    if (!choice_of)
        return pm_out_of_memory(err);
    for (int k = 0; k < program->kernel_count; k++) {
        const pm_kernel *kernel = &program->kernels[k];
        pm_key key = pm_vk_kernel_key(context, kernel);
        const size_t *earlier = pm_table_get(&seen, key);
        choice_of[k] = earlier ? *earlier : choices.count;
        if (earlier)
            continue;
        if (!pm_table_put(&seen, key, &choice_of[k]) ||
            !PM_PUSH(arena, &choices, (pm_vk_choice){kernel, key, pm_vk_work(program, kernel)}))
            return pm_out_of_memory(err);
    }
    selection->choices = choices.items;
    selection->count = choices.count;
    return PUMICE_OK;
}

double pm_vk_tuned_microseconds(const pm_vk_selection *selection)
{
    double total = 0;
    for (int k = 0; k < selection->context.program->kernel_count; k++) {
        const pm_vk_choice *choice = &selection->choices[selection->choice_of[k]];
        total += choice->tuned ? choice->microseconds : INFINITY;
    }
    return total;
}

int pm_vk_slot_of(const pm_kernel *kernel, int buffer)
{
    if (buffer == kernel->store.buffer)
        return 0;
    const pm_access *loads[PM_MAX_LOADS];
    int count = pm_list_loads(kernel, loads), i = 0;
    while (i + 1 < count && loads[i]->buffer != buffer)
        i++;
    assert(loads[i]->buffer == buffer);
    return 1 + i;
}

int pm_vk_buffer_in(const pm_kernel *kernel, int slot)
{
    if (slot == 0)
        return kernel->store.buffer;
    const pm_access *loads[PM_MAX_LOADS];
    pm_list_loads(kernel, loads);
    return loads[slot - 1]->buffer;
}

pm_vk_binding pm_vk_rebind(const pm_vk_choice *choice, const pm_kernel *kernel,
                           pm_vk_binding binding)
{
    if (kernel != choice->kernel)
        binding.buffer = pm_vk_buffer_in(kernel, pm_vk_slot_of(choice->kernel, binding.buffer));
    return binding;
}

void pm_vk_report(const pm_vk_device *device, const pm_vk_selection *selection,
                  const pm_vk_choice *choice, pm_vk_dump dump)
{
    if (!device->options.dump)
        return;
    dump.program = selection->context.program;
    dump.kernel = (int)(choice->kernel - dump.program->kernels);
    device->options.dump(device->options.dump_user, &dump);
}
