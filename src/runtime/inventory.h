// What a model asks of the library, found before anything is lowered.
#ifndef PUMICE_RUNTIME_INVENTORY_H
#define PUMICE_RUNTIME_INVENTORY_H

#include "base/table.h"
#include "model/model.h"

typedef struct pm_inventory {
    uint64_t weight_bytes;
    pm_table node_names; // by pm_string_key of pm_node_name; filled only on request
} pm_inventory;

// Visits the main graph with the subgraphs and functions that it reaches. If they have operators
// that the library lacks, it fails and lists them all.
pumice_status pm_take_inventory(pm_arena *arena, const pm_model *model, bool with_names,
                                pm_inventory *inventory, pumice_error *err);

#endif
