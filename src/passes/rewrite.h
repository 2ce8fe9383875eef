// What the passes that replace values share. `now` holds, by id, what stands for each old value.
#ifndef PUMICE_PASSES_REWRITE_H
#define PUMICE_PASSES_REWRITE_H

#include "ir/builder.h"
#include "passes/draft.h"

// A builder that adds to a copy of work->graph, which takes its place. NULL when out of memory.
pm_builder *pm_extend_graph(pm_work *work);

bool pm_has_new_source(pm_value value, const pm_value *now);

// What stands for each of its sources, in the scratch arena. NULL when out of memory.
pm_value *pm_new_sources(pm_work *work, pm_value value, const pm_value *now);

// The value itself, or its like over the new sources.
pm_value pm_follow_sources(pm_work *work, pm_builder *b, pm_value value, const pm_value *now);

#endif
