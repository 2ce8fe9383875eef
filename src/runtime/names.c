#include "runtime/names.h"

#include "runtime/arguments.h"

bool pm_index_values(pm_arena *arena, const pm_model_graph *graph, pm_value_index *index)
{
    *index = (pm_value_index){graph, pm_table_in_arena(arena)};
    for (size_t id = 0; id < graph->value_count; id++) {
        const char *const *name = &graph->value_names[id];
        if (!pm_table_put(&index->places, pm_string_key(*name), (const void *)name))
            return false;
    }
    return true;
}

int pm_find_value(const pm_value_index *index, const char *name)
{
    const char *const *found =
        (const char *const *)pm_table_get(&index->places, pm_string_key(name));
    return found ? (int)(found - index->graph->value_names) : PM_NO_VALUE;
}

pumice_status pm_require_value(const pm_value_index *index, const char *name, int *id,
                               pumice_error *err)
{
    *id = PM_NO_VALUE;
    PM_REQUIRE(err, name, "a value's name");
    *id = pm_find_value(index, name);
    if (*id == PM_NO_VALUE)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the model has no value named \"%.200s\"",
                       name);
    return PUMICE_OK;
}

const char *pm_node_name(const pm_model_graph *graph, const pm_model_node *node)
{
    for (size_t i = 0; !node->name[0] && i < node->output_count; i++) {
        if (node->outputs[i] != PM_NO_VALUE)
            return graph->value_names[node->outputs[i]];
    }
    return node->name;
}

pumice_status pm_fail_in_node(pumice_error *err, pumice_status status, const pm_model_node *node)
{
    if (!node->name[0])
        return pm_fail_at(err, status, "node %d (%.80s)", node->index, node->op_type);
    return pm_fail_at(err, status, "node %d \"%.160s\" (%.80s)", node->index, node->name,
                      node->op_type);
}
