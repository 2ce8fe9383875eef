// The application's own operators, as rows like those of the operator table.
#ifndef PUMICE_RUNTIME_CUSTOM_CUSTOM_H
#define PUMICE_RUNTIME_CUSTOM_CUSTOM_H

#include "ops/operator.h"
#include "pumice/custom.h"

typedef struct pm_custom_operator {
    pm_operator row;       // first, so that a node's `op` leads here
    pumice_operator given; // but for its strings, which were the caller's
} pm_custom_operator;

// Copies the caller's array, whose items may be from any version of the header, into `arena`.
pumice_status pm_register_operators(pm_arena *arena, const pumice_operator *operators, size_t count,
                                    pm_table *registry, pumice_error *err);

// NULL if the registry has none for the node.
const pm_operator *pm_find_custom(const pm_table *registry, const pm_model_node *node);

/* ---- For the two kinds ---- */

pm_lowering pm_lower_custom_graph, pm_lower_custom_host;

// Gives `use` these attributes in their public form.
pumice_status pm_show_attributes(pm_arena *arena, const pm_attribute *attributes, size_t count,
                                 pumice_use_info *use, pumice_error *err);

// Gives the elements in `type`, aligned. `shown` points into `array`.
pumice_status pm_show_array(pm_arena *arena, const pm_array *array, pumice_type type,
                            pumice_array *shown, pumice_error *err);

#endif
