// Puts a kernel's loops in the order of memory, and merges those that count as one.
#include <stdlib.h>

#include "passes/draft.h"

// Calls `visit` on every linear of the kernel, and stops when it gives false.
static bool each_linear(pm_draft *draft, bool (*visit)(pm_linear *, const void *), const void *user)
{
    for (int s = 0; s < draft->kernel.step_count; s++) {
        pm_access *access = draft->accesses[s];
        if (access && !visit(&access->at, user))
            return false;
        for (int b = 0; access && b < access->bound_count; b++)
            if (!visit(&access->bounds[b].at, user))
                return false;
    }
    return visit(&draft->kernel.store.at, user);
}

void pm_find_dependences(pm_draft *draft)
{
    uint32_t inner = pm_role_loops(&draft->kernel, PM_LOOP_INNER);
    for (int s = 0; s < draft->kernel.step_count; s++) {
        pm_step *step = &draft->linked[s];
        step->loops = step->access ? pm_linear_loops(&step->access->at) : 0;
        for (int b = 0; step->access && b < step->access->bound_count; b++)
            step->loops |= pm_linear_loops(&step->access->bounds[b].at);
        for (int a = 0; a < step->arg_count; a++)
            step->loops |= draft->linked[step->args[a]].loops;
        if (step->kind == PM_STEP_REDUCE || step->kind == PM_STEP_CONTRACT)
            step->loops &= ~inner;
        else if (step->kind > PM_STEP_CONTRACT)
            step->loops |= inner;
    }
}

// The new loop l is the old loop from[l]; -1 past the end.
static bool permute(pm_linear *linear, const void *user)
{
    const int *from = user;
    pm_linear old = *linear;
    for (int l = 0; l < PM_MAX_LOOPS; l++)
        linear->stride[l] = from[l] < 0 ? 0 : old.stride[from[l]];
    return true;
}

static void keep_loops(pm_draft *draft, int *from, int count)
{
    pm_kernel old = draft->kernel;
    for (int l = 0; l < PM_MAX_LOOPS; l++) {
        from[l] = l < count ? from[l] : -1;
        draft->kernel.loops[l] = l < count ? old.loops[from[l]] : (pm_loop){0};
    }
    draft->kernel.loop_count = count;
    each_linear(draft, permute, from);
    pm_find_dependences(draft);
}

// The access whose strides order the loops of this role; NULL to keep their order.
static const pm_access *guide(const pm_kernel *kernel, pm_loop_role role)
{
    if (role == PM_LOOP_INNER && kernel->kind == PM_KERNEL_SCATTER)
        return NULL;
    bool reads_more =
        kernel->kind == PM_KERNEL_ROWS || (kernel->kind == PM_KERNEL_CONTRACT && role != PM_LOOP_N);
    const pm_access *load =
        reads_more ? pm_main_load(kernel, kernel->steps[kernel->anchor].args[0]) : NULL;
    return load ? load : &kernel->store;
}

void pm_order_loops(pm_draft *draft)
{
    const pm_kernel *kernel = &draft->kernel;
    int from[PM_MAX_LOOPS], count = 0;
    for (pm_loop_role role = 0; role < PM_ROLE_COUNT; role++) {
        const pm_access *access = guide(kernel, role);
        // An insertion sort by falling stride. A loop that does not move the access goes first.
        uint64_t keys[PM_MAX_LOOPS];
        int first = count;
        for (int l = 0; l < kernel->loop_count; l++) {
            if (kernel->loops[l].role != role)
                continue;
            uint64_t key = access ? (uint64_t)llabs(access->at.stride[l]) - 1 : 0;
            int at = count++;
            for (; at > first && keys[at - 1] < key; at--) {
                keys[at] = keys[at - 1];
                from[at] = from[at - 1];
            }
            keys[at] = key;
            from[at] = l;
        }
    }
    keep_loops(draft, from, count);
}

typedef struct pair {
    int outer;
    int64_t inner_size;
} pair;

static bool counts_on(pm_linear *linear, const void *user)
{
    const pair *loops = user;
    return linear->stride[loops->outer] == linear->stride[loops->outer + 1] * loops->inner_size;
}

void pm_merge_loops(pm_draft *draft)
{
    pm_kernel *kernel = &draft->kernel;
    int from[PM_MAX_LOOPS], count = 0;
    int64_t sizes[PM_MAX_LOOPS], merged = 1;
    for (int l = 0; l < kernel->loop_count; l++) {
        merged *= kernel->loops[l].size;
        if (l + 1 < kernel->loop_count && kernel->loops[l].role == kernel->loops[l + 1].role &&
            each_linear(draft, counts_on, &(pair){l, kernel->loops[l + 1].size}))
            continue;
        sizes[count] = merged;
        from[count++] = l;
        merged = 1;
    }
    keep_loops(draft, from, count);
    for (int l = 0; l < count; l++)
        kernel->loops[l].size = sizes[l];
}

typedef struct cut {
    int loop, parts_loop;
    int64_t length;
} cut;

static bool step_by_parts(pm_linear *linear, const void *user)
{
    const cut *c = user;
    linear->stride[c->parts_loop] = linear->stride[c->loop] * c->length;
    return true;
}

void pm_cut_loop(pm_draft *draft, int loop, int64_t parts)
{
    pm_kernel *kernel = &draft->kernel;
    int count = ++kernel->loop_count, from[PM_MAX_LOOPS];
    kernel->loops[loop].size /= parts;
    kernel->loops[count - 1] = (pm_loop){parts, PM_LOOP_OUTER};
    each_linear(draft, step_by_parts, &(cut){loop, count - 1, kernel->loops[loop].size});
    for (int l = 0; l < count; l++)
        from[l] = (l + count - 1) % count;
    keep_loops(draft, from, count);
}
