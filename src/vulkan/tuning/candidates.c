#include "vulkan/tuning/candidates.h"

#include <string.h>

static pumice_status generate(void *context, size_t index, pm_vk_worker *worker)
{
    const pm_vk_candidates *candidates = context;
    pm_vk_candidate *c = &candidates->items[index];
    if (c->pipeline)
        return PUMICE_OK;
    c->shader = (pm_vk_shader){0};
    // A general shader may meet any size.
    pm_vk_context generation = *candidates->context;
    generation.divisible =
        !generation.specialise || c->choice->work > candidates->device->submission_work;
    PM_TRY(pm_vk_generate(&worker->arena, &generation, c->choice->kernel,
                          &c->choice->variants[c->variant], &c->shader, &worker->error));
    PM_TRY(pm_vk_pipeline_find(candidates->device, &c->shader, candidates->trial, &c->pipeline,
                               &c->fresh, &worker->error));
    c->dispatch =
        pm_vk_dispatch_make(candidates->device, c->pipeline, c->shader.groups, c->choice->work);
    return PUMICE_OK;
}

pumice_status pm_vk_generate_candidates(pm_vk_candidates *candidates, pm_vk_workers *workers,
                                        pumice_error *err)
{
    pm_vk_tasks tasks = {generate, candidates, candidates->count};
    return pm_vk_run_tasks(workers, tasks, (pm_vk_tasks){0}, err);
}

static pumice_status build(void *context, size_t index, pm_vk_worker *worker)
{
    pm_vk_candidates *candidates = context;
    pm_vk_candidate *c = &candidates->items[index];
    if (c->fresh)
        (void)pm_vk_pipeline_build(candidates->device, c->pipeline, &c->shader, NULL);
    size_t done = atomic_fetch_add(&candidates->done, 1) + 1;
    if (worker->is_caller && candidates->progress)
        candidates->progress(candidates->progress_user, done);
    return PUMICE_OK;
}

pm_vk_tasks pm_vk_building_tasks(pm_vk_candidates *candidates)
{
    bool any = false;
    for (size_t i = 0; i < candidates->count; i++)
        any |= candidates->items[i].fresh;
    return (pm_vk_tasks){build, candidates, any ? candidates->count : 0};
}

static size_t parameter_bytes(const pm_vk_candidate *candidate)
{
    return candidate->shader.parameter_count * sizeof(uint32_t);
}

// In memory that the host writes, so that they cost no submission.
pumice_status pm_vk_write_parameters(pm_vk_device *device, pm_vk_candidate *items, size_t count,
                                     pm_vk_slice **slice, pumice_error *err)
{
    uint64_t total = 0, offset = 0;
    for (size_t i = 0; i < count; i++)
        total += pm_vk_align(parameter_bytes(&items[i]));
    if (total == 0)
        return PUMICE_OK;
    PM_TRY(pm_vk_allocate(device, PM_VK_DEVICE_MAPPED, total, slice, err));

    for (pm_vk_candidate *c = items; c < items + count; c++) {
        size_t bytes = parameter_bytes(c);
        if (bytes == 0)
            continue;
        c->parameters = pm_vk_place_in(*slice, offset, bytes);
        memcpy((*slice)->mapped + offset, c->shader.parameters, bytes);
        offset += pm_vk_align(bytes);
    }
    return pm_vk_flush(device, *slice, total, err);
}

void pm_vk_release_candidates(pm_vk_candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        pm_vk_pipeline_release(candidates->device, candidates->items[i].pipeline);
    candidates->count = 0;
}
