#include "ir/gradient/sums.h"

#include <stdlib.h>

void pm_add_gradient(pm_sums *sums, pm_value value, pm_value share)
{
    pm_sum *sum = &sums->by_id[value->id];
    if (share->type != value->type || !pm_shape_equal(&share->shape, &value->shape))
        pm_invalid(sums->b, "a gradient is %s %s, but its value is %s %s",
                   pumice_type_name(share->type), pm_shape_text(&share->shape).text,
                   pumice_type_name(value->type), pm_shape_text(&value->shape).text);
    sum->whole = sum->whole ? pm_add(sums->b, sum->whole, share) : share;
}

void pm_add_patch(pm_sums *sums, pm_value value, const pm_patch *patch)
{
    pm_builder *b = sums->b;
    if (pm_failed(b))
        return;
    if (pm_shape_equal(&patch->part->shape, &value->shape))
        pm_add_gradient(sums, value, patch->part);
    else if (!PM_PUSH(b->arena, &sums->by_id[value->id].patches, *patch))
        pm_keep_status(b, pm_out_of_memory(b->err));
}

static void add_padded(pm_sums *sums, pm_value value, const pm_patch *patch)
{
    pm_view view = {0};
    for (int axis = 0; axis < pm_rank(value); axis++) {
        view.offset[axis] = -patch->start[axis];
        view.step[axis][axis] = 1;
    }
    pm_add_gradient(sums, value, pm_apply_view(sums->b, patch->part, &value->shape, &view));
}

// A patch that covers all the axes but one.
typedef struct slab {
    pm_value part;
    int64_t start;
} slab;

// The one axis that a patch does not cover, or -1 if there are more.
static int axis_of_slab(pm_value value, const pm_patch *patch)
{
    int found = -1;
    for (int axis = 0; axis < pm_rank(value); axis++) {
        if (pm_dim(patch->part, axis) == pm_dim(value, axis))
            continue;
        if (found >= 0)
            return -1;
        found = axis;
    }
    return found;
}

static int compare_slabs(const void *first, const void *second)
{
    const slab *a = first, *b = second;
    return a->start != b->start ? (a->start < b->start ? -1 : 1) : a->part->id - b->part->id;
}

static pm_value gap(pm_builder *b, pm_value value, int axis, int64_t size)
{
    pm_shape shape = value->shape;
    shape.dims[axis] = size;
    return pm_full(b, value->type, &shape, 0);
}

// Sets the slabs side by side. Padding each to the whole would make the gradient of a tensor that
// is cut into many slices, as by a recurrent layer, cost their number squared.
static void join_slabs(pm_sums *sums, pm_value value, int axis, slab *slabs, size_t count)
{
    pm_builder *b = sums->b;
    pm_value *parts = PM_BUILDER_NEW(b, pm_value, 2 * count + 1);
    if (!parts)
        return;
    qsort(slabs, count, sizeof *slabs, compare_slabs);
    size_t used = 0;
    int64_t last_start = -1, end = 0;
    for (const slab *next = slabs; next < slabs + count; next++) {
        int64_t size = pm_dim(next->part, axis);
        if (next->start >= end) {
            parts[used++] = gap(b, value, axis, next->start - end);
            parts[used++] = next->part;
            last_start = next->start;
            end = next->start + size;
        } else if (next->start == last_start && next->start + size == end) {
            parts[used - 1] = pm_add(b, parts[used - 1], next->part);
        } else {
            pm_patch overlapping = {next->part};
            overlapping.start[axis] = next->start;
            add_padded(sums, value, &overlapping);
        }
    }
    parts[used++] = gap(b, value, axis, pm_dim(value, axis) - end);
    pm_add_gradient(sums, value, pm_concat(b, parts, used, axis));
}

pm_value pm_total(pm_sums *sums, pm_value value)
{
    pm_sum *sum = &sums->by_id[value->id];
    size_t count = sum->patches.count, slab_count = 0;
    slab *slabs = count ? PM_BUILDER_NEW(sums->b, slab, count) : NULL;
    int axis = -1;
    for (size_t k = 0; slabs && k < count; k++) {
        const pm_patch *patch = &sum->patches.items[k];
        int own = count > 1 ? axis_of_slab(value, patch) : -1;
        axis = axis < 0 ? own : axis;
        if (own >= 0 && own == axis)
            slabs[slab_count++] = (slab){patch->part, patch->start[axis]};
        else
            add_padded(sums, value, patch);
    }
    if (slab_count)
        join_slabs(sums, value, axis, slabs, slab_count);
    sum->patches.count = 0;
    return sum->whole;
}
