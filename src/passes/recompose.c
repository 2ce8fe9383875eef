// Replaces the sorts, scans and scatters that would take too long in order.
#include "base/error.h"
#include "base/integers.h"
#include "ir/parallel.h"
#include "passes/rewrite.h"

enum {
    // A GPU combines this many updates in order in the time of one dispatch, or of several.
    FEW_INTEGERS = 16,
    FEW_FLOATS = 256,
    // Floats also cost several passes over the result: one update in order for so many elements.
    ELEMENTS_FOR_AN_UPDATE = 32768,
    MOST_UPDATES_IN_ORDER = 32768,
    // A CPU keeps the best few of a row in a heap, which is faster up to about this share.
    HEAP_SHARE = 16,
};

// The most updates that can go to one element.
static int64_t count_meeting(pm_value scatter)
{
    const pm_shape *updates = &scatter->sources[1]->shape;
    int64_t count = 1;
    for (int d = 0; d < updates->rank; d++)
        count *= pm_colliding_axes(scatter) >> d & 1 ? updates->dims[d] : 1;
    return count;
}

static bool is_crowded(const pm_target *target, pm_value scatter)
{
    bool combines_floats = pm_type_is_float(scatter->type) && scatter->op != PM_OP_REPLACE;
    return target->atomics && scatter->op != PM_OP_MUL &&
           count_meeting(scatter) > (combines_floats ? FEW_FLOATS : FEW_INTEGERS);
}

bool pm_scatters_atomically(const pm_target *target, pm_value scatter)
{
    size_t bits = pumice_type_bits(scatter->type);
    return is_crowded(target, scatter) && !pm_type_is_float(scatter->type) &&
           scatter->op != PM_OP_REPLACE && (bits == 32 || (bits == 64 && scatter->op == PM_OP_ADD));
}

static bool is_slow(const pm_target *target, pm_value value)
{
    bool ordered = value->kind == PM_SORT || value->kind == PM_SCAN;
    if (value->constant || (!ordered && value->kind != PM_SCATTER) ||
        value->sources[0]->type == PUMICE_FLOAT64)
        return false;
    if (!ordered && value->op == PM_OP_REPLACE)
        return is_crowded(target, value) && pm_count(value->sources[1]) <= INT32_MAX;
    if (!ordered)
        return is_crowded(target, value) && pm_type_is_float(value->type) &&
               count_meeting(value) >
                   pm_min(pm_count(value) / ELEMENTS_FOR_AN_UPDATE, MOST_UPDATES_IN_ORDER);
    int64_t length = pm_dim(value->sources[0], value->axis);
    bool keeps_many = value->kind == PM_SORT && pm_dim(value, value->axis) > length / HEAP_SHARE;
    return length > PM_LONGEST_PLAIN_ROW && (target->atomics || keeps_many) &&
           pm_count(value->sources[0]) / length <= INT32_MAX;
}

static pm_value compose(pm_builder *b, pm_value value)
{
    b->origin = value->origin;
    bool replaces = value->kind == PM_SCATTER && value->op == PM_OP_REPLACE;
    b->keep_fp32 = value->keep_fp32 || !replaces;
    if (replaces)
        return pm_parallel_replace(b, value);
    if (value->kind == PM_SCATTER)
        return pm_parallel_scatter(b, value, count_meeting(value));
    if (value->kind == PM_SCAN)
        return pm_parallel_scan(b, value->op, value->sources[0], value->axis);
    return pm_parallel_sort(b, value->sources[0], value->axis, value->descending,
                            pm_dim(value, value->axis));
}

pumice_status pm_recompose(pm_work *work, pm_value *outputs, size_t output_count)
{
    const pm_graph *old = work->graph;
    size_t count = old->values.count, first = 0;
    while (first < count && !is_slow(work->target, old->values.items[first]))
        first++;
    if (first == count)
        return PUMICE_OK;

    pm_builder *b = pm_extend_graph(work);
    pm_value *now = PM_NEW(work->scratch, pm_value, count);
    if (!b || !now)
        return pm_out_of_memory(work->err);
    for (size_t id = 0; id < count && !pm_failed(b); id++) {
        now[id] = pm_follow_sources(work, b, old->values.items[id], now);
        if (is_slow(work->target, now[id]))
            now[id] = compose(b, now[id]);
    }
    PM_TRY(b->status);
    for (size_t o = 0; o < output_count; o++)
        outputs[o] = now[outputs[o]->id];
    return PUMICE_OK;
}
