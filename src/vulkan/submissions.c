#include "vulkan/submissions.h"

// A watchdog resets the GPU when one submission takes too long.
pumice_status pm_vk_plan_submissions(pm_executable *executable, pumice_error *err)
{
    pm_executable *e = executable;
    double room = 0;
    for (int k = 0; k < e->program->kernel_count; k++) {
        const pm_vk_dispatch *dispatch = &e->dispatches[k];
        for (uint32_t part = 0; part < dispatch->parts; part++) {
            if (e->pieces.count == 0 || dispatch->work > room) {
                if (!PM_PUSH(&e->arena, &e->starts, e->pieces.count))
                    return pm_out_of_memory(err);
                room = e->workspace->device->submission_work;
            }
            room -= dispatch->work;
            if (!PM_PUSH(&e->arena, &e->pieces, (pm_vk_piece){k, part}))
                return pm_out_of_memory(err);
        }
    }
    e->submission_count = (uint32_t)e->starts.count;
    e->submissions = PM_NEW(&e->arena, VkCommandBuffer, e->submission_count);
    if (!e->submissions || !PM_PUSH(&e->arena, &e->starts, e->pieces.count))
        return pm_out_of_memory(err);
    return PUMICE_OK;
}

static bool has_same_layouts(const pm_executable *a, const pm_executable *b)
{
    bool same = a->program->kernel_count == b->program->kernel_count &&
                a->submission_count == b->submission_count;
    for (int k = 0; same && k < a->program->kernel_count; k++)
        same = a->dispatches[k].pipeline == b->dispatches[k].pipeline;
    return same;
}

static void hand_on(pm_executable *from, pm_executable *to)
{
    for (int k = 0; k < to->program->kernel_count; k++)
        to->dispatches[k].set = from->dispatches[k].set;
    for (uint32_t i = 0; i < to->submission_count; i++)
        to->submissions[i] = from->submissions[i];
    to->descriptors = from->descriptors;
    from->descriptors = VK_NULL_HANDLE;
    from->recorded = false;
    to->workspace->run_once = NULL;
}

pumice_status pm_vk_equip(pm_executable *executable, pumice_error *err)
{
    pm_executable *e = executable;
    pm_workspace *workspace = e->workspace;
    pm_vk_device *device = workspace->device;
    if (e->descriptors || e->submission_count == 0)
        return PUMICE_OK;
    if (workspace->run_once && has_same_layouts(workspace->run_once, e)) {
        hand_on(workspace->run_once, e);
        return PUMICE_OK;
    }

    VkDescriptorPool pool = VK_NULL_HANDLE;
    pumice_status status =
        pm_vk_give_sets(device, e->dispatches, (size_t)e->program->kernel_count, &pool, err);
    if (status == PUMICE_OK)
        status =
            pm_vk_allocate_commands(&workspace->commands, e->submissions, e->submission_count, err);
    if (status == PUMICE_OK)
        e->descriptors = pool;
    else
        device->vk->DestroyDescriptorPool(device->handle, pool, NULL);
    return status;
}

void pm_vk_unequip(pm_executable *executable)
{
    pm_workspace *workspace = executable->workspace;
    const pm_vk_device *device = workspace->device;
    if (!executable->descriptors)
        return;
    if (workspace->run_once == executable)
        workspace->run_once = NULL;
    device->vk->FreeCommandBuffers(device->handle, workspace->commands.pool,
                                   executable->submission_count, executable->submissions);
    device->vk->DestroyDescriptorPool(device->handle, executable->descriptors, NULL);
}

void pm_vk_note_run(pm_executable *executable)
{
    pm_workspace *workspace = executable->workspace;
    if (!executable->recurs)
        workspace->run_once = executable;
    else if (workspace->run_once == executable)
        workspace->run_once = NULL;
    executable->recurs = true;
}
