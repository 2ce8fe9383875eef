#include "vulkan/execution/submissions.h"

enum {
    // Mesa's lavapipe 26 maps memory for each descriptor set, and crashes once Linux refuses a
    // process its 65,531st mapping.
    MOST_SOFTWARE_SETS = 60000,
    // Recording this many dispatches takes longer than a submission. Running them takes about twice
    // as long again, so each early submission can be that much longer than the last.
    FIRST_EARLY_PIECES = 12,
    // After this many runs in a row with new plans, the next plan will likely run only once.
    TELLING_FIRST_RUNS = 3,
};

static bool make_spare(pm_executable *e)
{
    size_t ports = (size_t)e->program->input_count + (size_t)e->program->output_count;
    e->spare.sets = PM_NEW(&e->arena, VkDescriptorSet, e->program->kernel_count);
    e->spare.submissions = PM_NEW(&e->arena, VkCommandBuffer, e->submission_count);
    e->spare.ports = pm_arena_copy(&e->arena, e->ports, ports * sizeof *e->ports);
    return e->spare.sets && e->spare.submissions && e->spare.ports;
}

// A watchdog resets the GPU when one submission takes too long.
pumice_status pm_vk_plan_submissions(pm_executable *executable, pumice_error *err)
{
    pm_executable *e = executable;
    double room = 0;
    bool once = !e->recurs && e->workspace->first_runs >= TELLING_FIRST_RUNS;
    size_t early = once ? FIRST_EARLY_PIECES : SIZE_MAX;
    for (int k = 0; k < e->program->kernel_count; k++) {
        const pm_vk_dispatch *dispatch = &e->dispatches[k];
        for (uint32_t part = 0; part < dispatch->parts; part++) {
            bool due =
                e->pieces.count == early && k + FIRST_EARLY_PIECES < e->program->kernel_count;
            if (due)
                early *= 3;
            if (due || e->pieces.count == 0 || dispatch->work > room) {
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
    if (!e->submissions || !make_spare(e) || !PM_PUSH(&e->arena, &e->starts, e->pieces.count))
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

    size_t count = (size_t)e->program->kernel_count;
    if (device->caps.software && workspace->set_count + count > MOST_SOFTWARE_SETS)
        return pm_fail(err, PUMICE_LIMIT_EXCEEDED,
                       "a session's plans would have %zu kernels, and a software driver takes %d",
                       workspace->set_count + count, MOST_SOFTWARE_SETS);
    VkDescriptorPool pool = VK_NULL_HANDLE;
    pumice_status status = pm_vk_give_sets(device, e->dispatches, count, &pool, err);
    if (status == PUMICE_OK)
        status =
            pm_vk_allocate_commands(&workspace->commands, e->submissions, e->submission_count, err);
    if (status != PUMICE_OK) {
        device->vk->DestroyDescriptorPool(device->handle, pool, NULL);
        return status;
    }
    e->descriptors = pool;
    workspace->set_count += count;
    return PUMICE_OK;
}

static void destroy(const pm_executable *e, VkDescriptorPool descriptors,
                    const VkCommandBuffer *submissions)
{
    const pm_vk_device *device = e->workspace->device;
    if (!descriptors)
        return;
    e->workspace->set_count -= (size_t)e->program->kernel_count;
    device->vk->FreeCommandBuffers(device->handle, e->workspace->commands.pool, e->submission_count,
                                   submissions);
    device->vk->DestroyDescriptorPool(device->handle, descriptors, NULL);
}

void pm_vk_unequip(pm_executable *executable)
{
    if (executable->workspace->run_once == executable)
        executable->workspace->run_once = NULL;
    destroy(executable, executable->descriptors, executable->submissions);
    destroy(executable, executable->spare.descriptors, executable->spare.submissions);
}

void pm_vk_swap_recordings(pm_executable *executable)
{
    pm_executable *e = executable;
    pm_vk_spare next = e->spare;
    e->spare =
        (pm_vk_spare){e->descriptors, next.sets, e->submissions, e->ports, e->recorded, e->moves};
    for (int k = 0; k < e->program->kernel_count; k++) {
        VkDescriptorSet set = next.sets[k];
        next.sets[k] = e->dispatches[k].set;
        e->dispatches[k].set = set;
    }
    e->descriptors = next.descriptors;
    e->submissions = next.submissions;
    e->ports = next.ports;
    e->recorded = next.recorded;
    e->moves = next.moves;
    if (e->workspace->run_once == e)
        e->workspace->run_once = NULL;
}

void pm_vk_note_run(pm_executable *executable)
{
    pm_workspace *workspace = executable->workspace;
    workspace->first_runs = executable->recurs ? 0 : workspace->first_runs + 1;
    if (!executable->recurs)
        workspace->run_once = executable;
    else if (workspace->run_once == executable)
        workspace->run_once = NULL;
    executable->recurs = true;
}
