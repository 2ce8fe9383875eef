// What fusion needs to know of a value before it has seen its sources.
#include "base/error.h"
#include "base/integers.h"
#include "passes/draft.h"

enum {
    // Constants up to this many elements are folded even when that enlarges them.
    SMALL_CONSTANT = 16384,
};

int64_t pm_reduced_count(pm_value value)
{
    const pm_shape *source = &value->sources[0]->shape;
    int64_t count = 1;
    for (int d = 0; d < source->rank; d++)
        count *= value->axes >> d & 1 ? source->dims[d] : 1;
    return count;
}

// Widening float16 does not count as enlarging: storage is chosen later either way.
static double folded_bytes(pm_value value, int64_t count)
{
    size_t bits = pumice_type_bits(value->type);
    return (double)count * (double)(pm_type_is_float(value->type) && bits == 16 ? 32 : bits) / 8;
}

bool pm_stays_unfolded(const pm_work *work, pm_value constant)
{
    const pm_facts *facts = &work->facts[constant->id];
    switch (constant->kind) {
    case PM_VIEW:
    case PM_RESHAPE:
    case PM_INDEX:
        return true;
    case PM_MAP:
        return facts->count > SMALL_CONSTANT &&
               folded_bytes(constant, facts->count) > 1.5 * facts->leaf_bytes;
    default:
        return false;
    }
}

static bool decodes(const pm_work *work, pm_value value)
{
    if (value->kind != PM_MAP && !pm_is_move(value))
        return false;
    pm_value first = value->sources[0];
    if (pm_is_move(value))
        return work->facts[first->id].decodes;
    if (value->op == PM_OP_CAST)
        return !pm_type_is_float(first->type) && pumice_type_bits(first->type) <= 16 &&
               value->type == PUMICE_INT32;
    if (value->op != PM_OP_SUB)
        return false;
    pm_value parameter = value->sources[1];
    return work->facts[first->id].decodes && parameter->kind == PM_VIEW &&
           work->facts[parameter->sources[0]->id].count < work->facts[value->id].count;
}

static void survey_value(pm_work *work, pm_value value)
{
    pm_facts *facts = &work->facts[value->id];
    bool simple = pm_is_move(value) || value->kind == PM_MAP || !value->source_count;
    facts->count = pm_shape_count(&value->shape);
    facts->tree_size = !simple ? PM_COSTLY : value->kind == PM_MAP;
    facts->row_reduce = value->kind == PM_REDUCE && !value->constant ? value : NULL;
    for (int s = 0; s < value->source_count; s++) {
        pm_facts *source = &work->facts[value->sources[s]->id];
        source->uses++;
        facts->depth = (int)pm_max(facts->depth, source->depth + !simple);
        facts->tree_size = (int)pm_min(facts->tree_size + source->tree_size, PM_COSTLY);
        facts->leaf_bytes += source->leaf_bytes;
        if (simple && source->row_reduce && source->count == facts->count)
            facts->row_reduce = source->row_reduce;
    }
    facts->decodes = decodes(work, value);
    if (!value->constant)
        return;
    facts->depth = 0;
    facts->weightless = facts->count == 1 || value->kind == PM_INDEX ||
                        (value->kind == PM_VIEW && work->facts[value->sources[0]->id].weightless);
    if (!pm_stays_unfolded(work, value)) {
        facts->tree_size = 0;
        facts->leaf_bytes = folded_bytes(value, facts->count);
    }
}

// Needs the counts of uses.
static void find_product(pm_work *work, pm_value value)
{
    pm_facts *facts = &work->facts[value->id];
    facts->after_product = value->kind == PM_CONTRACT && !value->constant;
    for (int s = 0; (value->kind == PM_MAP || pm_is_move(value)) && s < value->source_count; s++) {
        const pm_facts *source = &work->facts[value->sources[s]->id];
        facts->after_product |=
            source->after_product && source->uses == 1 && source->count == facts->count;
    }
}

// A stable counting sort. Fusion walks the result backwards, so where two anchors meet it fuses the
// one with the longer path, and the other runs beside that path.
static pumice_status sort_by_depth(pm_work *work)
{
    size_t count = work->values.count;
    size_t *starts = PM_NEW(work->scratch, size_t, count + 2);
    pm_value *sorted = PM_NEW(work->scratch, pm_value, count);
    if (!starts || !sorted)
        return pm_out_of_memory(work->err);
    for (size_t i = 0; i < count; i++)
        starts[work->facts[work->values.items[i]->id].depth + 1]++;
    for (size_t depth = 0; depth < count; depth++)
        starts[depth + 1] += starts[depth];
    for (size_t i = 0; i < count; i++)
        sorted[starts[work->facts[work->values.items[i]->id].depth]++] = work->values.items[i];
    work->values.items = sorted;
    work->values.capacity = count;
    return PUMICE_OK;
}

pumice_status pm_survey(pm_work *work, int id_end)
{
    work->facts = PM_NEW(work->scratch, pm_facts, (size_t)id_end);
    if (!work->facts)
        return pm_out_of_memory(work->err);
    for (int id = 0; id < id_end; id++)
        work->facts[id] = (pm_facts){.port = -1, .buffer = -1, .inner_axis = -1};
    for (size_t i = 0; i < work->values.count; i++)
        survey_value(work, work->values.items[i]);
    for (size_t i = 0; i < work->values.count; i++)
        find_product(work, work->values.items[i]);
    return sort_by_depth(work);
}
