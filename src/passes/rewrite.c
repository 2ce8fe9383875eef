#include "passes/rewrite.h"

#include "ir/define.h"

// The program's constants may point to the new values, so those go in its arena.
pm_builder *pm_extend_graph(pm_work *work)
{
    pm_builder *b = PM_NEW(work->scratch, pm_builder, 1);
    if (!b)
        return NULL;
    *b = pm_builder_make(work->arena, work->err);
    b->graph = *work->graph;
    b->graph.values.capacity = b->graph.values.count; // so the first new value moves the list
    work->graph = &b->graph;
    return b;
}

bool pm_has_new_source(pm_value value, const pm_value *now)
{
    for (int s = 0; s < value->source_count; s++)
        if (now[value->sources[s]->id] != value->sources[s])
            return true;
    return false;
}

pm_value *pm_new_sources(pm_work *work, pm_value value, const pm_value *now)
{
    pm_value *sources = PM_NEW(work->scratch, pm_value, (size_t)value->source_count);
    for (int s = 0; sources && s < value->source_count; s++)
        sources[s] = now[value->sources[s]->id];
    return sources;
}

pm_value pm_follow_sources(pm_work *work, pm_builder *b, pm_value value, const pm_value *now)
{
    if (pm_failed(b) || !pm_has_new_source(value, now))
        return value;
    b->origin = value->origin;
    b->keep_fp32 = value->keep_fp32;
    pm_definition draft = *value;
    draft.sources = pm_new_sources(work, value, now);
    if (draft.sources)
        return pm_intern(b, &draft);
    pm_keep_status(b, pm_out_of_memory(b->err));
    return value;
}
