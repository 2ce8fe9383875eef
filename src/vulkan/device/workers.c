#include "vulkan/device/workers.h"

typedef struct loop {
    pm_vk_workers *workers;
    pm_vk_tasks first, second;
    atomic_size_t next;
    atomic_bool failed;
} loop;

pumice_status pm_vk_workers_init(pm_vk_workers *workers, const pm_vk_device *device,
                                 pm_arena *arena, pumice_error *err)
{
    size_t count = pm_pool_threads(device->options.pool);
    pm_vk_worker *items = PM_NEW(arena, pm_vk_worker, count);
    if (!items)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        items[i].arena = pm_arena_make(&device->allocator);
    items[0].is_caller = true;
    *workers = (pm_vk_workers){device->options.pool, items, count};
    return PUMICE_OK;
}

void pm_vk_workers_release(pm_vk_workers *workers)
{
    for (size_t i = 0; i < workers->count; i++)
        pm_arena_release(&workers->items[i].arena);
}

// Tasks start strictly in order, whichever index the pool gives, so the first set's long ones are
// not left for last.
static void run_next(void *context, size_t pool_index, size_t worker_index)
{
    (void)pool_index;
    loop *l = context;
    size_t index = atomic_fetch_add(&l->next, 1);
    if (atomic_load(&l->failed))
        return;
    pm_vk_worker *worker = &l->workers->items[worker_index];
    worker->error.status = index < l->first.count
                               ? l->first.run(l->first.context, index, worker)
                               : l->second.run(l->second.context, index - l->first.count, worker);
    if (worker->error.status != PUMICE_OK)
        atomic_store(&l->failed, true);
}

pumice_status pm_vk_run_tasks(pm_vk_workers *workers, pm_vk_tasks first, pm_vk_tasks second,
                              pumice_error *err)
{
    loop l = {workers, first, second};
    for (size_t i = 0; i < workers->count; i++)
        workers->items[i].error.status = PUMICE_OK;
    pm_parallel_for(workers->pool, first.count + second.count, run_next, &l);

    for (size_t i = 0; i < workers->count; i++) {
        const pumice_error *failure = &workers->items[i].error;
        if (failure->status != PUMICE_OK)
            return pm_fail(err, failure->status, "%s", failure->message);
    }
    return PUMICE_OK;
}
