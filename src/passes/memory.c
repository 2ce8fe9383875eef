// Where each temporary lives.
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "passes/schedule.h"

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
