#include "runtime/work.h"

#include "ir/procedure.h"

int64_t pm_elements_visited(pm_value value)
{
    if (pm_is_move(value))
        return 0;
    bool reduces = value->kind == PM_CONTRACT || value->kind == PM_REDUCE;
    return pm_count(reduces ? value->sources[0] : value);
}

static double operations_of(pm_value value)
{
    double elements = (double)pm_elements_visited(value);
    switch (value->kind) {
    case PM_INPUT:
    case PM_CONSTANT:
        return 0;
    case PM_SCATTER:
        return elements + (double)pm_count(value->sources[1]);
    case PM_SORT:
        return (double)pm_count(value->sources[0]);
    case PM_PROCEDURE: {
        const pm_procedure_rules *rules = pm_rules_of(value->procedure);
        pm_procedure_use use = pm_use_of(value);
        return elements + rules->part_work * (double)rules->count_parts(&use);
    }
    default:
        return elements;
    }
}

void pm_count_work(pm_plan_work *work, pm_builder *b)
{
    if (!work->limit || pm_failed(b))
        return;
    while (work->values_counted < b->graph.values.count)
        work->operations += operations_of(b->graph.values.items[work->values_counted++]);
    if (work->operations > (double)work->limit)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED,
                  "the plan comes to %.0f operations, which is past the %llu of max_operations",
                  work->operations, (unsigned long long)work->limit);
}

void pm_count_storing(pm_plan_work *work, pm_builder *b, pm_value value)
{
    if (pm_is_move(value))
        work->operations += (double)pm_count(value);
    pm_count_work(work, b);
}
