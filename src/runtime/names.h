// Finding a graph's values by name, and naming its nodes.
#ifndef PUMICE_RUNTIME_NAMES_H
#define PUMICE_RUNTIME_NAMES_H

#include "base/table.h"
#include "model/model.h"

typedef struct pm_value_index {
    const pm_model_graph *graph;
    pm_table places; // by name: where it is among the graph's
} pm_value_index;

// False when out of memory.
bool pm_index_values(pm_arena *arena, const pm_model_graph *graph, pm_value_index *index);

// The id, or PM_NO_VALUE.
int pm_find_value(const pm_value_index *index, const char *name);

// For a name that the caller gave, which may be NULL. Fails if the graph lacks it.
pumice_status pm_require_value(const pm_value_index *index, const char *name, int *id,
                               pumice_error *err);

// The node's name, or else its first output's.
const char *pm_node_name(const pm_model_graph *graph, const pm_model_node *node);

// Puts `node 14 "stem/conv" (Conv): ` before the recorded message, and returns `status`.
pumice_status pm_fail_in_node(pumice_error *err, pumice_status status, const pm_model_node *node);

#endif
