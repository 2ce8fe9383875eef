#include "cpu/jobs/job.h"

#include "base/integers.h"

enum {
    // Less work than this is not worth another thread's cold cache.
    TASK_CYCLES = 12000,
    // More tasks than threads even out a thread that is late or slow.
    TASKS_PER_THREAD = 8,
};

int64_t pm_task_count(const pm_job_source *source, double cycles, int64_t parts)
{
    // Elements that share a byte cannot be stored by different threads.
    pumice_type stored = source->program->buffers[source->kernel->store.buffer].storage;
    if (source->threads == 1 || pumice_type_bits(stored) < 8)
        return 1;
    int64_t tasks = source->threads * TASKS_PER_THREAD;
    if (cycles < (double)tasks * TASK_CYCLES)
        tasks = (int64_t)(cycles / TASK_CYCLES);
    if (tasks > source->threads)
        tasks -= tasks % source->threads;
    return pm_max(1, pm_min(tasks, parts));
}

pm_interval pm_task_share(size_t task, int64_t tasks, int64_t parts)
{
    if (tasks == 1)
        return (pm_interval){0, parts};
    int64_t index = (int64_t)task, each = parts / tasks, spread = parts % tasks;
    return (pm_interval){index * each + index * spread / tasks,
                         (index + 1) * each + (index + 1) * spread / tasks};
}

pm_walk pm_walk_of(const pm_kernel *kernel, uint32_t loops)
{
    pm_walk walk = {0};
    for (int l = 0; l < kernel->loop_count; l++) {
        if (loops >> l & 1)
            walk.levels[walk.count++] = (struct pm_walk_level){l, kernel->loops[l].size, 1};
    }
    return walk;
}

int64_t pm_walk_blocks(const pm_walk *walk)
{
    int64_t blocks = 1;
    for (int i = 0; i < walk->count; i++)
        blocks *= pm_ceil_div(walk->levels[i].size, walk->levels[i].block);
    return blocks;
}

void pm_walk_seek(const pm_walk *walk, int64_t block, int64_t *counters)
{
    for (int i = walk->count - 1; i >= 0; i--) {
        const struct pm_walk_level *level = &walk->levels[i];
        int64_t blocks = level->block == 1 ? level->size : pm_ceil_div(level->size, level->block);
        counters[level->loop] =
            block < blocks ? block * level->block : block % blocks * level->block;
        block = block < blocks ? 0 : block / blocks;
    }
}

void pm_walk_offsets(const pm_walk *walk, const pm_linear *linear, int64_t scale, int64_t first,
                     int64_t count, int64_t *offsets)
{
    if (walk->count == 0) {
        offsets[0] = 0;
        return;
    }
    int64_t counters[PM_MAX_LOOPS];
    pm_walk_seek(walk, first, counters);
    const struct pm_walk_level *last = &walk->levels[walk->count - 1];
    for (int64_t done = 0; done < count;) {
        int64_t at = 0, step = linear->stride[last->loop] * last->block * scale;
        for (int i = 0; i < walk->count; i++)
            at += linear->stride[walk->levels[i].loop] * counters[walk->levels[i].loop] * scale;
        for (int64_t i = counters[last->loop]; i < last->size && done < count; i += last->block) {
            offsets[done++] = at;
            at += step;
        }
        counters[last->loop] = last->size;
        pm_walk_next(walk, counters);
    }
}

bool pm_is_plain_load(const pm_job_source *source, int step, bool bounded)
{
    const pm_step *load = &source->kernel->steps[step];
    return load->kind == PM_STEP_LOAD && load->access->index_count == 0 &&
           (bounded || load->access->bound_count == 0) &&
           source->program->buffers[load->access->buffer].storage == PUMICE_FLOAT32;
}

bool pm_flat_stride(const pm_kernel *kernel, uint32_t loops, const pm_linear *linear,
                    int64_t *stride)
{
    int64_t iterations = 1;
    *stride = 0;
    for (int l = kernel->loop_count - 1; l >= 0; l--) {
        if (!(loops >> l & 1))
            continue;
        if (iterations == 1)
            *stride = linear->stride[l];
        else if (linear->stride[l] != *stride * iterations)
            return false;
        iterations *= kernel->loops[l].size;
    }
    return true;
}

void pm_list_linears(const pm_kernel *kernel, const bool *steps, pm_linears *linears)
{
    linears->count = 0;
    for (int s = 0; s < kernel->step_count; s++) {
        const pm_access *access = kernel->steps[s].access;
        if (!steps[s] || !access)
            continue;
        linears->items[linears->count++] = &access->at;
        for (int b = 0; b < access->bound_count; b++)
            linears->items[linears->count++] = &access->bounds[b].at;
    }
}

int64_t pm_walk_run(const pm_walk *walk, int64_t iteration, int64_t most, int64_t *counters)
{
    if (walk->count == 0)
        return 1;
    pm_walk_seek(walk, iteration, counters);
    const struct pm_walk_level *last = &walk->levels[walk->count - 1];
    return pm_min(most, last->size - counters[last->loop]);
}
