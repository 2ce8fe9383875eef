// When each kernel runs, and where each temporary lives.
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "passes/draft.h"

static int compare_stages(const void *a, const void *b)
{
    const pm_kernel *left = *(const pm_kernel *const *)a, *right = *(const pm_kernel *const *)b;
    return left->stage != right->stage ? left->stage - right->stage
                                       : (left > right) - (left < right);
}

// Each kernel runs as early as it can. `ready` is the stage from which a buffer can be read.
static void place_kernel(pm_program *program, pm_kernel *kernel, int *ready)
{
    int stored = kernel->store.buffer;
    kernel->stage =
        kernel->kind == PM_KERNEL_SCATTER || kernel->combine != PM_OP_REPLACE ? ready[stored] : 0;
    const pm_access *loads[PM_MAX_LOADS];
    int count = pm_list_loads(kernel, loads);
    for (int i = 0; i < count; i++)
        kernel->stage = (int)pm_max(kernel->stage, ready[loads[i]->buffer]);

    pm_buffer *buffer = &program->buffers[stored];
    buffer->first_stage =
        ready[stored] ? (int)pm_min(buffer->first_stage, kernel->stage) : kernel->stage;
    buffer->last_stage = (int)pm_max(buffer->last_stage, kernel->stage);
    ready[stored] = (int)pm_max(ready[stored], kernel->stage + 1);
    for (int i = 0; i < count; i++) {
        buffer = &program->buffers[loads[i]->buffer];
        buffer->last_stage = (int)pm_max(buffer->last_stage, kernel->stage);
    }
}

static bool are_twins(const pm_kernel *a, const pm_kernel *b)
{
    bool same =
        a != b && a->stage == b->stage && a->kind == PM_KERNEL_CONTRACT && b->kind == a->kind;
    for (pm_loop_role role = 0; same && role < PM_ROLE_COUNT; role++)
        same = pm_role_size(a, role) == pm_role_size(b, role);
    return same;
}

// Such as the projections of queries, keys and values, which come close together.
static void count_twins(pm_program *program)
{
    for (int k = 0; k < program->kernel_count; k++) {
        pm_kernel *kernel = &program->kernels[k];
        for (int64_t other = pm_max(k - 4, 0); other < pm_min(k + 5, program->kernel_count);
             other++)
            kernel->twins += kernel->twins < 3 && are_twins(kernel, &program->kernels[other]);
    }
}

pumice_status pm_assign_stages(pm_work *work, pm_program *program)
{
    size_t count = work->drafts.count;
    int *ready = PM_NEW(work->scratch, int, (size_t)program->buffer_count);
    pm_kernel *kernels = PM_NEW(work->scratch, pm_kernel, count);
    const pm_kernel **order = PM_NEW(work->scratch, const pm_kernel *, count);
    program->kernels = PM_NEW(work->arena, pm_kernel, count);
    if (!ready || !kernels || !order || !program->kernels)
        return pm_out_of_memory(work->err);
    for (size_t k = 0; k < count; k++) {
        kernels[k] = work->drafts.items[count - 1 - k]->kernel;
        place_kernel(program, &kernels[k], ready);
        order[k] = &kernels[k];
    }
    qsort(order, count, sizeof(pm_kernel *), compare_stages);
    for (size_t k = 0; k < count; k++)
        program->kernels[k] = *order[k];
    program->kernel_count = (int)count;
    count_twins(program);
    return PUMICE_OK;
}

enum {
    // With more temporaries in use than this, only the gaps between the last ones are tried, and
    // those that are done with are noticed late. That keeps the time linear.
    MOST_SEARCHED = 1024,
};

typedef struct extent {
    int chunk;
    uint64_t begin, end;
    int last_stage;
} extent;

// The extents in use, by chunk and then by offset. The gaps between them are free.
typedef struct planner {
    extent *live;
    size_t live_count;
    size_t retirements_skipped;
    uint64_t chunk_limit;
    pm_memory_plan *plan;
} planner;

static void retire(planner *p, int stage)
{
    if (++p->retirements_skipped < p->live_count / MOST_SEARCHED)
        return;
    p->retirements_skipped = 0;
    size_t kept = 0;
    for (size_t i = 0; i < p->live_count; i++)
        if (p->live[i].last_stage >= stage)
            p->live[kept++] = p->live[i];
    p->live_count = kept;
}

// Takes the tightest gap; else the chunk that must grow least; else a new chunk.
static void place(planner *p, pm_buffer *buffer, uint64_t bytes)
{
    extent best = {p->plan->chunk_count, 0, bytes, buffer->last_stage};
    size_t best_at = p->live_count;
    size_t at = p->live_count > MOST_SEARCHED ? p->live_count - MOST_SEARCHED : 0;
    uint64_t least_growth = UINT64_MAX, least_waste = UINT64_MAX;
    for (int chunk = at ? p->live[at - 1].chunk : 0; chunk < p->plan->chunk_count; chunk++) {
        uint64_t begin = at && p->live[at - 1].chunk == chunk ? p->live[at - 1].end : 0;
        for (bool last = false; !last;) {
            last = at == p->live_count || p->live[at].chunk != chunk;
            uint64_t end = last ? p->plan->chunk_bytes[chunk] : p->live[at].begin;
            uint64_t growth = begin + bytes > end ? begin + bytes - end : 0;
            uint64_t waste = end + growth - begin - bytes;
            bool fits = !growth || (last && begin + bytes <= p->chunk_limit);
            if (fits &&
                (growth < least_growth || (growth == least_growth && waste < least_waste))) {
                best = (extent){chunk, begin, begin + bytes, buffer->last_stage};
                best_at = at;
                least_growth = growth;
                least_waste = waste;
            }
            if (!last)
                begin = p->live[at++].end;
        }
    }
    memmove(&p->live[best_at + 1], &p->live[best_at], (p->live_count++ - best_at) * sizeof best);
    p->live[best_at] = best;
    p->plan->chunk_count += best.chunk == p->plan->chunk_count;
    if (best.end > p->plan->chunk_bytes[best.chunk])
        p->plan->chunk_bytes[best.chunk] = best.end;
    buffer->chunk = best.chunk;
    buffer->offset = best.begin;
}

// By first stage, and the larger first.
static int compare_births(const void *a, const void *b)
{
    const pm_buffer *left = *(pm_buffer *const *)a, *right = *(pm_buffer *const *)b;
    if (left->first_stage != right->first_stage)
        return left->first_stage - right->first_stage;
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return (left > right) - (left < right);
}

pumice_status pm_plan_memory(pm_arena *arena, pm_program *program, uint64_t alignment,
                             uint64_t chunk_limit, pm_memory_plan *plan, pumice_error *err)
{
    size_t most = (size_t)program->buffer_count, count = 0;
    pm_buffer **order = PM_NEW(arena, pm_buffer *, most);
    planner p = {PM_NEW(arena, extent, most), .chunk_limit = chunk_limit, .plan = plan};
    *plan = (pm_memory_plan){0, PM_NEW(arena, uint64_t, most)};
    if (!order || !p.live || !plan->chunk_bytes)
        return pm_out_of_memory(err);
    for (size_t b = 0; b < most; b++)
        if (program->buffers[b].kind == PM_BUFFER_TEMPORARY &&
            !program->buffers[b].placed_elsewhere)
            order[count++] = &program->buffers[b];
    qsort(order, count, sizeof(pm_buffer *), compare_births);

    for (size_t i = 0; i < count; i++) {
        if (i == 0 || order[i]->first_stage != order[i - 1]->first_stage)
            retire(&p, order[i]->first_stage);
        int64_t bytes = (int64_t)pm_type_bytes(order[i]->storage, order[i]->count);
        place(&p, order[i], (uint64_t)pm_round_up(bytes, (int64_t)alignment));
    }
    return PUMICE_OK;
}
