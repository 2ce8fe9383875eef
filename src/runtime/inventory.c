#include "runtime/inventory.h"

#include "base/element.h"
#include "base/text.h"
#include "formats/reader.h"
#include "runtime/control.h"
#include "runtime/custom/custom.h"

enum {
    LONGEST_LIST = 900, // bytes, which leaves room in a pumice_error
};

typedef struct visitor {
    pm_arena *arena;
    pm_inventory *inventory;
    PM_LIST(const pm_model_graph *) graphs;
    pm_table seen;       // functions and missing operators
    pm_table fp32_nodes; // by name: a flag that says that the node was found
    pm_table custom;
    pm_text missing;
    size_t missing_count, listed_count;
} visitor;

const pm_meaning *pm_meanings(const pm_inventory *inventory, const pm_model_graph *graph)
{
    return pm_table_get(&inventory->meanings, pm_address_key(graph));
}

static void add_weights(visitor *v, const pm_array *array)
{
    v->inventory->weight_bytes += pm_type_bytes(array->type, pm_shape_count(&array->shape));
}

static bool visit_attributes(visitor *v, const pm_attribute *attributes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (attributes[i].kind == PM_ATTRIBUTE_TENSOR && attributes[i].count)
            add_weights(v, attributes[i].tensors);
        for (size_t g = 0; g < pm_graph_count(&attributes[i]); g++) {
            if (!PM_PUSH(v->arena, &v->graphs, &attributes[i].graphs[g]))
                return false;
        }
    }
    return true;
}

static bool visit_function(visitor *v, const pm_model_function *function)
{
    pm_key key = pm_address_key(function);
    return pm_table_get(&v->seen, key) || (pm_table_put(&v->seen, key, function) &&
                                           PM_PUSH(v->arena, &v->graphs, &function->body));
}

static bool list_missing(visitor *v, const pm_model_node *node)
{
    pm_key names[] = {pm_string_key(node->domain), pm_string_key(node->op_type)};
    pm_key key = pm_hash((pm_key){0}, names, sizeof names);
    if (pm_table_get(&v->seen, key))
        return true;
    v->missing_count++;
    if (v->missing.length < LONGEST_LIST) {
        pm_text_printf(&v->missing, "%s%.30s%s%.40s", v->listed_count++ ? ", " : "", node->domain,
                       node->domain[0] ? "." : "", node->op_type);
        if (pm_find_operator(node->domain, node->op_type, INT32_MAX))
            pm_text_printf(&v->missing, " (in opset %d)", node->opset);
    }
    return pm_table_put(&v->seen, key, node) && !v->missing.failed;
}

static bool visit_node(visitor *v, const pm_model_graph *graph, const pm_model_node *node,
                       pm_meaning *meaning)
{
    bool *found = pm_table_get(&v->fp32_nodes, pm_string_key(pm_node_name(graph, node)));
    if (found)
        meaning->keep_fp32 = *found = true;
    if (!visit_attributes(v, node->attributes, node->attribute_count))
        return false;
    if (node->function)
        return visit_function(v, node->function);
    meaning->op = pm_find_custom(&v->custom, node);
    v->inventory->has_custom_nodes |= meaning->op != NULL;
    if (meaning->op)
        return true;
    meaning->control = pm_find_control(node);
    meaning->op = pm_find_operator(node->domain, node->op_type, node->opset);
    return meaning->control || meaning->op || list_missing(v, node);
}

static bool visit_graph(visitor *v, const pm_model_graph *graph)
{
    for (size_t i = 0; i < graph->weight_count; i++)
        add_weights(v, &graph->weights[i].array);
    pm_meaning *meanings = PM_NEW(v->arena, pm_meaning, graph->node_count);
    bool room = meanings && pm_table_put(&v->inventory->meanings, pm_address_key(graph), meanings);
    for (size_t i = 0; room && i < graph->node_count; i++)
        room = visit_node(v, graph, &graph->nodes[i], &meanings[i]);
    return room;
}

static pumice_status refuse_missing(visitor *v, pumice_error *err)
{
    if (v->missing_count > v->listed_count)
        pm_text_printf(&v->missing, " and %zu more", v->missing_count - v->listed_count);
    if (v->missing.failed)
        return pm_out_of_memory(err);
    return pm_fail(err, PUMICE_UNSUPPORTED, "unsupported operator%s: %s",
                   v->missing_count > 1 ? "s" : "", v->missing.data);
}

pumice_status pm_take_inventory(pm_arena *arena, const pm_model *model,
                                const pumice_session_options *options, pm_inventory *inventory,
                                pumice_error *err)
{
    const char *const *fp32_nodes = options->fp32_nodes;
    size_t fp32_node_count = options->fp32_node_count;
    *inventory = (pm_inventory){
        .meanings = pm_table_in_arena(arena),
        // A walk also counts the loops that it writes out, so a lower limit is for the file alone.
        .max_nodes = model->max_nodes > PM_MAX_NODES ? model->max_nodes : PM_MAX_NODES,
        .max_tensor_bytes = options->max_tensor_bytes ? options->max_tensor_bytes : UINT64_MAX,
        .max_operations = options->max_operations,
        .max_rank = options->max_rank ? (int)options->max_rank : PM_MAX_RANK,
    };
    visitor v = {arena, inventory, .seen = pm_table_in_arena(arena),
                 .fp32_nodes = pm_table_in_arena(arena), .missing = pm_text_make(arena)};
    PM_TRY(
        pm_register_operators(arena, options->operators, options->operator_count, &v.custom, err));
    bool *found = PM_NEW(arena, bool, fp32_node_count);
    bool room = found && PM_PUSH(arena, &v.graphs, &model->graph);
    for (size_t i = 0; room && i < fp32_node_count; i++)
        room = pm_table_put(&v.fp32_nodes, pm_string_key(fp32_nodes[i]), &found[i]);
    for (size_t i = 0; room && i < v.graphs.count; i++)
        room = visit_graph(&v, v.graphs.items[i]);
    if (!room)
        return pm_out_of_memory(err);
    if (v.missing_count)
        return refuse_missing(&v, err);

    for (size_t i = 0; i < fp32_node_count; i++) {
        if (!*(bool *)pm_table_get(&v.fp32_nodes, pm_string_key(fp32_nodes[i])))
            return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the model has no node named \"%s\"",
                           fp32_nodes[i]);
    }
    return PUMICE_OK;
}
