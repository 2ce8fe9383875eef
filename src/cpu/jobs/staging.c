#include "cpu/jobs/staging.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/integers.h"

// The position along it is stride * (loop's counter) + dilation * (tap_loop's counter) + shift.
typedef struct axis {
    int loop, tap_loop; // the second may be -1
    int64_t size, stride, dilation, shift;
} axis;

typedef struct box {
    int rank;
    axis axes[PM_MAX_LOOPS];
} box;

// False unless the two loops move every address and bound in the same proportion.
static bool share_axis(const pm_kernel *kernel, const pm_linears *linears, int loop, int tap_loop,
                       axis *shared)
{
    int64_t stride = 0, dilation = 0;
    for (int i = 0; i < linears->count; i++) {
        int64_t slide = linears->items[i]->stride[loop], tap = linears->items[i]->stride[tap_loop];
        if (slide == 0 && tap == 0)
            continue;
        if (slide == 0 || tap == 0)
            return false;
        int64_t unit = pm_common_divisor(llabs(slide), llabs(tap)) * (slide < 0 ? -1 : 1);
        if (stride != 0 && (slide / unit != stride || tap / unit != dilation))
            return false;
        stride = slide / unit;
        dilation = tap / unit;
    }
    int64_t reach = (kernel->loops[tap_loop].size - 1) * llabs(dilation);
    int64_t size = (kernel->loops[loop].size - 1) * stride + reach + 1;
    *shared = (axis){loop, tap_loop, size, stride, dilation, dilation < 0 ? reach : 0};
    return stride != 0;
}

// Joins the tap loop to the axis where that saves most. False if it saves nothing.
static bool join_axis(const pm_kernel *kernel, const pm_linears *linears, int tap_loop,
                      int last_loop, box *found)
{
    axis *best = NULL, joined = {0};
    double least = 1;
    for (axis *alone = found->axes; alone < found->axes + found->rank; alone++) {
        axis shared;
        if (alone->tap_loop >= 0 || kernel->loops[alone->loop].role == PM_LOOP_INNER ||
            !share_axis(kernel, linears, alone->loop, tap_loop, &shared) ||
            (tap_loop == last_loop && shared.dilation != 1) ||
            (alone->loop == last_loop && shared.stride != 1))
            continue;
        double part =
            (double)shared.size / (double)alone->size / (double)kernel->loops[tap_loop].size;
        if (part < least) {
            least = part;
            best = alone;
            joined = shared;
        }
    }
    if (best)
        *best = joined;
    return best != NULL;
}

static box find_box(const pm_kernel *kernel, int step, const bool *needed, int last_loop)
{
    pm_linears linears;
    pm_list_linears(kernel, needed, &linears);
    box found = {0};
    for (int l = 0; l < kernel->loop_count; l++) {
        if (!(kernel->steps[step].loops >> l & 1) && l != last_loop)
            continue;
        if (kernel->loops[l].role != PM_LOOP_INNER ||
            !join_axis(kernel, &linears, l, last_loop, &found))
            found.axes[found.rank++] = (axis){l, -1, kernel->loops[l].size, 1, 0, 0};
    }
    for (int a = 0; last_loop >= 0 && a + 1 < found.rank; a++) {
        axis moved = found.axes[a];
        if (moved.loop == last_loop || moved.tap_loop == last_loop) {
            found.axes[a] = found.axes[a + 1];
            found.axes[a + 1] = moved;
        }
    }
    return found;
}

static double box_count(const box *found)
{
    double count = 1;
    for (int a = 0; a < found->rank; a++)
        count *= (double)found->axes[a].size;
    return count;
}

double pm_staged_count(const pm_kernel *kernel, int step, int last_loop)
{
    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, step, -1, needed);
    box found = find_box(kernel, step, needed, last_loop);
    return box_count(&found);
}

// The same function of position, with a loop for each axis.
static pm_linear along_axes(const pm_linear *linear, const box *found)
{
    pm_linear moved = {.offset = linear->offset};
    for (int a = 0; a < found->rank; a++) {
        moved.stride[a] = linear->stride[found->axes[a].loop] / found->axes[a].stride;
        moved.offset -= moved.stride[a] * found->axes[a].shift;
    }
    return moved;
}

static bool move_step(pm_arena *arena, pm_step *step, const int *numbers, const box *found)
{
    uint32_t loops = step->loops;
    step->loops = 0;
    for (int a = 0; a < found->rank; a++)
        step->loops |= (loops >> found->axes[a].loop & 1) << a;
    for (int i = 0; i < step->arg_count; i++)
        step->args[i] = numbers[step->args[i]];
    if (!step->access)
        return true;
    pm_access *access = pm_arena_copy(arena, step->access, sizeof(pm_access));
    pm_bound *bounds = PM_NEW(arena, pm_bound, (size_t)step->access->bound_count);
    if (!access || !bounds)
        return false;
    access->at = along_axes(&access->at, found);
    for (int k = 0; k < access->index_count; k++)
        access->index[k] = numbers[access->index[k]];
    for (int b = 0; b < access->bound_count; b++)
        bounds[b] = (pm_bound){along_axes(&access->bounds[b].at, found), access->bounds[b].limit};
    access->bounds = bounds;
    step->access = access;
    return true;
}

static bool moves_as_one(const pm_access *access, int outer, int64_t inner_size)
{
    for (int b = 0; b < access->bound_count; b++) {
        const int64_t *stride = access->bounds[b].at.stride + outer;
        if ((stride[0] != 0 && stride[0] != 1) || stride[1] != 0)
            return false;
    }
    return access->at.stride[outer] == access->at.stride[outer + 1] * inner_size;
}

static void drop_last_loop(pm_access *access, int outer, int64_t inner_size)
{
    access->at.stride[outer] = access->at.stride[outer + 1];
    access->at.stride[outer + 1] = 0;
    for (int b = 0; b < access->bound_count; b++) {
        pm_bound *bound = &access->bounds[b];
        if (bound->at.stride[outer] == 0)
            continue;
        for (int l = 0; l < outer; l++)
            bound->at.stride[l] *= inner_size;
        bound->at.offset *= inner_size;
        bound->limit *= inner_size;
    }
}

// Makes a line's pixels and their channels one loop, if only the pixels have bounds. The map owns
// its steps and their accesses.
static void merge_last_loops(pm_kernel *map)
{
    const int outer = map->loop_count - 2;
    if (outer < 0)
        return;
    const int64_t inner_size = map->loops[outer + 1].size;
    for (int s = 0; s < map->step_count; s++) {
        if (map->steps[s].access && !moves_as_one(map->steps[s].access, outer, inner_size))
            return;
    }
    for (int s = 0; s < map->step_count; s++) {
        pm_step *step = (pm_step *)&map->steps[s];
        step->loops &= ~(UINT32_C(2) << outer);
        if (step->access)
            drop_last_loop((pm_access *)step->access, outer, inner_size);
    }
    drop_last_loop(&map->store, outer, inner_size);
    map->loops[outer].size *= inner_size;
    map->loop_count--;
}

// A map that computes the needed steps over the box. NULL when out of memory.
static pm_kernel *make_map(pm_arena *arena, const pm_kernel *kernel, int result, const bool *needed,
                           const box *found)
{
    pm_kernel *map = PM_NEW(arena, pm_kernel, 1);
    pm_step *steps = PM_NEW(arena, pm_step, (size_t)result + 1);
    if (!map || !steps)
        return NULL;
    *map =
        (pm_kernel){.kind = PM_KERNEL_MAP, .loop_count = found->rank, .steps = steps, .anchor = -1};
    int numbers[PM_MAX_STEPS];
    for (int s = 0; s <= result; s++) {
        if (!needed[s])
            continue;
        map->result = numbers[s] = map->step_count++;
        steps[map->result] = kernel->steps[s];
        if (!move_step(arena, &steps[map->result], numbers, found))
            return NULL;
    }
    int64_t stride = 1;
    for (int a = found->rank - 1; a >= 0; stride *= found->axes[a--].size) {
        map->loops[a] = (pm_loop){found->axes[a].size, PM_LOOP_OUTER};
        map->store.at.stride[a] = stride;
    }
    return map;
}

pumice_status pm_stage(const pm_job_source *source, int step, int form, int last_loop, bool *live,
                       pm_staged *staged)
{
    const pm_kernel *kernel = source->kernel;
    pm_mark_needed(kernel, step, -1, live);
    const pm_access *load = kernel->steps[step].access;
    if (form == PM_STAGED_FLOATS && pm_is_plain_load(source, step, false) &&
        (last_loop < 0 || load->at.stride[last_loop] == 1)) {
        *staged = (pm_staged){load->buffer, load->at};
        return PUMICE_OK;
    }

    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, step, -1, needed);
    box found = find_box(kernel, step, needed, last_loop);
    double count = box_count(&found);
    pm_kernel *map = NULL;
    if (count < (double)(SIZE_MAX / 64))
        map = make_map(source->arena, kernel, step, needed, &found);
    if (!map)
        return pm_out_of_memory(source->err);
    map->store.buffer = source->program->buffer_count + form;

    const pumice_type stored = source->program->buffers[map->store.buffer].storage;
    int64_t bytes = (int64_t)pm_type_bytes(stored, (int64_t)count - 1) + 4;
    *staged = (pm_staged){.buffer = map->store.buffer, .bytes = (size_t)pm_round_up(bytes, 64)};
    for (int a = 0; a < found.rank; a++) {
        const axis *along = &found.axes[a];
        int64_t unit = map->store.at.stride[a];
        staged->at.offset += unit * along->shift;
        staged->at.stride[along->loop] = unit * along->stride;
        if (along->tap_loop >= 0)
            staged->at.stride[along->tap_loop] = unit * along->dilation;
    }
    merge_last_loops(map);
    pm_job_source of_map = *source;
    of_map.kernel = map;
    pm_job *job = NULL;
    PM_TRY(pm_compile_nest(&of_map, &job));
    staged->job = job;
    return PUMICE_OK;
}
