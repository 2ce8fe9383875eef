#include "vulkan/selection.h"

#include <assert.h>
#include <string.h>

static const char *const record_kind = "tuning";

// A tuning result, in memory and on disk.
typedef struct result {
    pm_vk_variant variant;
    uint32_t effort; // a pumice_tuning
    float microseconds;
} result;

static bool keep_in_memory(pm_vk_device *device, pm_key key, const result *value)
{
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    result *kept = pm_table_get(&device->tunings, key);
    if (!kept) {
        kept = pm_allocate(&device->allocator, sizeof *kept);
        if (kept && !pm_table_put(&device->tunings, key, kept)) {
            pm_release(&device->allocator, kept);
            kept = NULL;
        }
    }
    if (kept)
        *kept = *value;
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    return kept != NULL;
}

static bool look_up(pm_vk_device *device, pm_arena *scratch, pm_key key, result *found)
{
    pm_mutex_lock(&device->locks[PM_VK_LOCK_TABLES]);
    const result *kept = pm_table_get(&device->tunings, key);
    if (kept)
        *found = *kept;
    pm_mutex_unlock(&device->locks[PM_VK_LOCK_TABLES]);
    if (kept)
        return true;

    size_t bytes = 0;
    const result *stored = pm_vk_cache_read(&device->cache, scratch, record_kind, key, &bytes);
    if (!stored || bytes != sizeof *stored || stored->effort > PUMICE_TUNING_FULL)
        return false;
    *found = *stored;
    return true;
}

pumice_status pm_vk_remember(pm_vk_device *device, const pm_vk_choice *choice, pumice_error *err)
{
    result value = {choice->variants[choice->chosen], choice->tuned, choice->microseconds};
    pm_arena scratch = pm_arena_make(&device->allocator);
    pm_vk_cache_write(&device->cache, &scratch, record_kind, choice->key, &value, sizeof value);
    pm_arena_release(&scratch);
    return keep_in_memory(device, choice->key, &value) ? PUMICE_OK : pm_out_of_memory(err);
}

void pm_vk_forget_all(pm_vk_device *device)
{
    size_t cursor = 0;
    for (const pm_table_entry *entry; (entry = pm_table_next(&device->tunings, &cursor));)
        pm_release(&device->allocator, entry->value);
    pm_table_release(&device->tunings);
}

static void choose(pm_vk_device *device, pm_arena *scratch, const pm_vk_context *context,
                   pm_vk_choice *choice)
{
    choice->variant_count = pm_vk_variants(context, choice->kernel, choice->variants);
    result known;
    if (!look_up(device, scratch, choice->key, &known))
        return;
    // A variant that is not on today's list may not fit this kernel at all.
    for (int v = 0; v < choice->variant_count; v++) {
        if (memcmp(&choice->variants[v], &known.variant, sizeof known.variant) == 0) {
            choice->chosen = v;
            choice->tuned = (pumice_tuning)known.effort;
            choice->microseconds = known.microseconds;
            return;
        }
    }
}

pumice_status pm_vk_select(pm_vk_selection *selection, pm_arena *arena, pm_vk_device *device,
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
            !PM_PUSH(arena, &choices, (pm_vk_choice){kernel, key}))
            return pm_out_of_memory(err);
        choose(device, arena, context, &choices.items[choice_of[k]]);
    }
    selection->choices = choices.items;
    selection->count = choices.count;
    return PUMICE_OK;
}

pm_vk_binding pm_vk_rebind(const pm_vk_choice *choice, const pm_kernel *kernel,
                           pm_vk_binding binding)
{
    const pm_kernel *first = choice->kernel;
    if (binding.buffer == first->store.buffer) {
        binding.buffer = kernel->store.buffer;
        return binding;
    }
    int s = 0;
    while (first->steps[s].kind != PM_STEP_LOAD || first->steps[s].access->buffer != binding.buffer)
        s++;
    assert(s < kernel->step_count && kernel->steps[s].kind == PM_STEP_LOAD);
    binding.buffer = kernel->steps[s].access->buffer;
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
