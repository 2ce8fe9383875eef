#include "passes/coordinates.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "ir/define.h"

static bool track(pm_arena *arena, pm_draft *draft, pm_linear *first, int count)
{
    return first && PM_PUSH(arena, &draft->linears, (pm_linear_run){first, count});
}

pm_linear *pm_new_linears(pm_arena *arena, pm_draft *draft, int count)
{
    pm_linear *linears = PM_NEW(arena, pm_linear, (size_t)count);
    return track(arena, draft, linears, count) ? linears : NULL;
}

void pm_linear_add(pm_linear *to, const pm_linear *from, int64_t factor)
{
    to->offset += factor * from->offset;
    for (int l = 0; l < PM_MAX_LOOPS; l++)
        to->stride[l] += factor * from->stride[l];
}

void pm_add_loop(pm_draft *draft, int64_t size, pm_loop_role role, pm_linear *coordinate)
{
    if (size == 1)
        return;
    int l = draft->kernel.loop_count++;
    draft->kernel.loops[l] = (pm_loop){size, role};
    coordinate->stride[l] = 1;
}

int pm_last_axis(const pm_shape *shape)
{
    int last = shape->rank - 1;
    while (last > 0 && shape->dims[last] == 1)
        last--;
    return last;
}

uint32_t pm_place_loops(const pm_place *place, int rank)
{
    uint32_t loops = 0;
    for (int d = 0; d < (place->flat ? 1 : rank); d++)
        loops |= pm_linear_loops(&place->at[d]);
    for (const pm_guard *guard = place->guard; guard; guard = guard->outer)
        loops |= pm_linear_loops(&guard->bound.at);
    return loops;
}

typedef struct span {
    int64_t low, high;
} span;

static void widen(span *range, int64_t stride, int64_t size)
{
    *(stride < 0 ? &range->low : &range->high) += stride * (size - 1);
}

static span span_of(const pm_kernel *kernel, const pm_linear *linear)
{
    span range = {linear->offset, linear->offset};
    for (int l = 0; l < kernel->loop_count; l++)
        widen(&range, linear->stride[l], kernel->loops[l].size);
    return range;
}

static bool leaves(span range, int64_t limit)
{
    return range.low < 0 || range.high >= limit;
}

// Without a guard the place lies within the view, whose reach the builder has checked.
bool pm_can_follow_view(const pm_draft *draft, pm_value view, const pm_place *place)
{
    if (!place->guard)
        return true;
    int64_t farthest[PM_MAX_RANK];
    for (int r = 0; r < view->shape.rank; r++) {
        span range = span_of(&draft->kernel, &place->at[r]);
        farthest[r] = pm_max(-range.low, range.high);
    }
    const pm_shape *source = &view->sources[0]->shape;
    return pm_view_stays_near(view->view, view->shape.rank, farthest, source) &&
           (!pm_view_is_padded(view) || place->guard->depth + source->rank <= PM_MAX_BOUNDS);
}

bool pm_through_view(pm_arena *arena, pm_draft *draft, pm_value view, pm_place *place)
{
    const pm_shape *source = &view->sources[0]->shape;
    pm_linear *at = pm_new_linears(arena, draft, source->rank);
    if (!at)
        return false;
    for (int s = 0; s < source->rank; s++) {
        at[s].offset = view->view->offset[s];
        span own = {at[s].offset, at[s].offset};
        for (int r = 0; r < view->shape.rank; r++) {
            int64_t step = view->view->step[s][r];
            if (step && view->shape.dims[r] > 1) {
                pm_linear_add(&at[s], &place->at[r], step);
                widen(&own, step, view->shape.dims[r]);
            }
        }
        // Under an outer guard the loops alone overstate the range, and under a slice the view
        // does.
        if (!leaves(own, source->dims[s]) ||
            !leaves(span_of(&draft->kernel, &at[s]), source->dims[s]))
            continue;
        pm_guard *guard = PM_NEW(arena, pm_guard, 1);
        if (!guard || !track(arena, draft, &guard->bound.at, 1))
            return false;
        int depth = place->guard ? place->guard->depth + 1 : 1;
        *guard = (pm_guard){{at[s], source->dims[s]}, place->guard, depth};
        place->guard = guard;
    }
    place->at = at;
    return true;
}

// Loop l becomes two: l counts groups of `inner` iterations, and l + 1 counts within a group.
static bool split_loop(pm_draft *draft, int l, int64_t inner)
{
    pm_kernel *kernel = &draft->kernel;
    bool in_order = kernel->kind == PM_KERNEL_SCAN || kernel->kind == PM_KERNEL_SORT;
    if (kernel->loop_count == PM_MAX_LOOPS || (in_order && kernel->loops[l].role == PM_LOOP_INNER))
        return false;
    size_t moved = (size_t)(kernel->loop_count++ - l);
    memmove(&kernel->loops[l + 1], &kernel->loops[l], moved * sizeof(pm_loop));
    kernel->loops[l].size /= inner;
    kernel->loops[l + 1].size = inner;
    for (size_t r = 0; r < draft->linears.count; r++) {
        for (int i = 0; i < draft->linears.items[r].count; i++) {
            int64_t *stride = draft->linears.items[r].first[i].stride;
            memmove(&stride[l + 1], &stride[l], moved * sizeof *stride);
            stride[l] *= inner;
        }
    }
    return true;
}

// Replaces `position` by position / divisor, and gives position % divisor. Each loop must move only
// one of the two, and those that move the remainder must never carry.
static bool divide(pm_draft *draft, pm_linear *position, int64_t divisor, pm_linear *remainder)
{
    const pm_kernel *kernel = &draft->kernel;
    for (int l = 0; l < kernel->loop_count; l++) {
        int64_t stride = llabs(position->stride[l]), size = kernel->loops[l].size;
        if (stride % divisor == 0 || stride * (size - 1) < divisor)
            continue;
        if (divisor % stride || size % (divisor / stride) ||
            !split_loop(draft, l, divisor / stride))
            return false;
    }
    *remainder = (pm_linear){0};
    for (int l = 0; l < kernel->loop_count; l++) {
        bool whole = position->stride[l] % divisor == 0;
        remainder->stride[l] = whole ? 0 : position->stride[l];
        position->stride[l] = whole ? position->stride[l] / divisor : 0;
    }
    span range = span_of(kernel, remainder);
    remainder->offset = ((position->offset + range.low) % divisor + divisor) % divisor - range.low;
    position->offset = (position->offset - remainder->offset) / divisor;
    return remainder->offset + range.high < divisor;
}

bool pm_unravel(pm_draft *draft, const pm_shape *shape, uint32_t axes, int first,
                pm_linear *coordinates)
{
    for (int d = shape->rank - 1; d > first; d--)
        if (axes >> d & 1 && shape->dims[d] > 1 &&
            !divide(draft, &coordinates[first], shape->dims[d], &coordinates[d]))
            return false;
    return true;
}

static pm_linear ravel(const pm_shape *shape, int begin, int end, const pm_linear *coordinates)
{
    pm_linear position = {0};
    int64_t stride = 1;
    for (int d = end - 1; d >= begin; stride *= shape->dims[d--])
        if (shape->dims[d] > 1)
            pm_linear_add(&position, &coordinates[d], stride);
    return position;
}

// Pairs off the shortest runs of axes that hold equally many elements, and converts each run alone.
static bool reshape_coordinates(pm_draft *draft, const pm_shape *result, const pm_linear *from,
                                const pm_shape *source, pm_linear *to)
{
    for (int s = 0, r = 0; s < source->rank;) {
        if (source->dims[s] == 1) {
            s++;
            continue;
        }
        int first = s, begin = r;
        int64_t source_count = source->dims[s++], result_count = 1;
        while (source_count != result_count) {
            if (result_count < source_count)
                result_count *= result->dims[r++];
            else
                source_count *= source->dims[s++];
        }
        to[first] = ravel(result, begin, r, from);
        if (!pm_unravel(draft, source, (1U << s) - (1U << first), first, to))
            return false;
    }
    return true;
}

bool pm_through_reshape(pm_arena *arena, pm_draft *draft, pm_value reshape, pm_place *place)
{
    const pm_shape *source = &reshape->sources[0]->shape;
    pm_linear *at = pm_new_linears(arena, draft, source->rank);
    if (!at)
        return false;
    if (!reshape_coordinates(draft, &reshape->shape, place->at, source, at)) {
        at[0] = ravel(&reshape->shape, 0, reshape->shape.rank, place->at);
        place->flat = true;
    }
    place->at = at;
    return true;
}
