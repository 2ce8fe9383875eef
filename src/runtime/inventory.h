// What a model asks of the library, found once, before anything is lowered.
#ifndef PUMICE_RUNTIME_INVENTORY_H
#define PUMICE_RUNTIME_INVENTORY_H

#include "base/table.h"
#include "model/model.h"

// How a node is lowered. It has one of the two, or calls one of the model's functions.
typedef struct pm_meaning {
    const struct pm_operator *op;
    const struct pm_control *control;
    bool keep_fp32;
} pm_meaning;

typedef struct pm_inventory {
    pm_table meanings; // by graph
    uint64_t weight_bytes;
    bool has_custom_nodes;

    // What a walk must keep within.
    size_t max_nodes;
    uint64_t max_tensor_bytes;
    uint64_t max_operations; // 0 for no limit
    int max_rank;
} pm_inventory;

// Visits the main graph with the subgraphs and functions that it reaches. If they have operators
// that the library and the options lack, it fails and lists them all. The options' `fp32_nodes` go
// by pm_node_name.
pumice_status pm_take_inventory(pm_arena *arena, const pm_model *model,
                                const pumice_session_options *options, pm_inventory *inventory,
                                pumice_error *err);

// One for each of the graph's nodes.
const pm_meaning *pm_meanings(const pm_inventory *inventory, const pm_model_graph *graph);

#endif
