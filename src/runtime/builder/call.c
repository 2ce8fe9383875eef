// Adding another model's graph to a draft. It is written out, not called as a function, so that its
// values can be found, returned and differentiated by name.
#include <string.h>

#include "base/text.h"
#include "runtime/arguments.h"
#include "runtime/builder/draft.h"
#include "runtime/differentiate.h"

typedef struct inlining {
    pumice_builder *b;
    const pm_model_graph *graph;
    const char *prefix;
    int *ids;         // by the graph's id: the draft's, or PM_NO_VALUE until it is defined
    pm_table by_name; // the graph's names, to their places in `ids`
} inlining;

static const char *prefixed(const inlining *in, const char *name)
{
    if (!in->prefix || !*name)
        return name;
    const char *joined = pm_arena_printf(in->b->reader.arena, "%s%s", in->prefix, name);
    return pm_allocated(&in->b->reader, joined) ? joined : "";
}

static int define(const inlining *in, int id)
{
    if (id == PM_NO_VALUE)
        return id;
    return in->ids[id] = pm_draft_define_like(in->b, prefixed(in, in->graph->value_names[id]));
}

static void bind_inputs(const inlining *in, const pumice_value *inputs, size_t count,
                        const char *const *names)
{
    pumice_builder *b = in->b;
    const pm_model_graph *graph = in->graph;
    if (!names && count > graph->input_count)
        pm_misuse(b, "the model has %zu inputs, but got %zu", graph->input_count, count);
    for (size_t i = 0; i < count && pm_draft_require(b, inputs, "inputs"); i++) {
        if (names && !pm_draft_require(b, names[i], "an input's name"))
            return;
        int *id = names ? pm_table_get(&in->by_name, pm_string_key(names[i]))
                        : &in->ids[graph->inputs[i].value];
        if (id)
            *id = pm_draft_use(b, inputs[i]);
        else
            pm_misuse(b, "the model has no input or weight named \"%.200s\"", names[i]);
    }
}

static void add_leaves(const inlining *in)
{
    const pm_model_graph *graph = in->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        const pm_declaration *input = &graph->inputs[i];
        if (in->ids[input->value] == PM_NO_VALUE)
            pm_draft_add_input(in->b, define(in, input->value), input);
    }
    for (size_t i = 0; i < graph->weight_count; i++) {
        const pm_model_weight *weight = &graph->weights[i];
        if (in->ids[weight->value] == PM_NO_VALUE)
            pm_draft_add_weight(in->b, define(in, weight->value), &weight->array);
    }
}

static const pm_model_graph *recapture(const inlining *in, const pm_attribute *attribute)
{
    pm_model_graph *graphs = PM_KEEP(&in->b->reader, pm_model_graph, attribute->count);
    for (size_t g = 0; graphs && g < attribute->count; g++) {
        graphs[g] = attribute->graphs[g];
        pm_capture *captures = PM_KEEP(&in->b->reader, pm_capture, graphs[g].capture_count);
        for (size_t i = 0; captures && i < graphs[g].capture_count; i++) {
            const pm_capture *old = &graphs[g].captures[i];
            captures[i] = (pm_capture){old->value, in->ids[old->outer]};
        }
        graphs[g].captures = captures;
    }
    return graphs;
}

static const char *const *rename_values(const inlining *in, const pm_attribute *attribute)
{
    const char **names = PM_KEEP(&in->b->reader, const char *, attribute->count);
    for (size_t i = 0; names && i < attribute->count; i++) {
        const int *id = pm_table_get(&in->by_name, pm_string_key(attribute->strings[i]));
        names[i] = id && *id != PM_NO_VALUE ? in->b->names.items[*id] : attribute->strings[i];
    }
    return names;
}

// Subgraphs refer to the graph's values by id, and ONNX's Gradient does so by name.
static void translate_attributes(const inlining *in, pm_model_node *node)
{
    bool names_values =
        strcmp(node->op_type, "Gradient") == 0 && strcmp(node->domain, PM_TRAINING_DOMAIN) == 0;
    pm_attribute *attributes = PM_KEEP(&in->b->reader, pm_attribute, node->attribute_count);
    for (size_t i = 0; attributes && i < node->attribute_count; i++) {
        pm_attribute *own = &attributes[i];
        *own = node->attributes[i];
        if (pm_graph_count(own))
            own->graphs = recapture(in, own);
        if (names_values && (own->kind == PM_ATTRIBUTE_STRING || own->kind == PM_ATTRIBUTE_STRINGS))
            own->strings = rename_values(in, own);
    }
    node->attributes = attributes;
}

static void add_node(const inlining *in, pm_model_node node)
{
    int *ids = PM_KEEP(&in->b->reader, int, node.input_count + node.output_count);
    if (!ids)
        return;
    for (size_t i = 0; i < node.input_count; i++)
        ids[i] = node.inputs[i] == PM_NO_VALUE ? PM_NO_VALUE : in->ids[node.inputs[i]];
    for (size_t i = 0; i < node.output_count; i++) {
        int id = node.outputs[i];
        if (id != PM_NO_VALUE && in->ids[id] != PM_NO_VALUE)
            pm_misuse(in->b, "\"%.200s\" is computed by the model, and is no input or weight",
                      in->graph->value_names[id]);
        ids[node.input_count + i] = define(in, id);
    }
    node.name = prefixed(in, node.name);
    node.inputs = ids;
    node.outputs = ids + node.input_count;
    pm_draft_add_node(in->b, node);
}

// Gives the draft's id for each of the graph's, or NULL after a failure.
static const int *add_graph(pumice_builder *b, pumice_model *model, const pumice_value *inputs,
                            size_t input_count, const pumice_call_options *options)
{
    pm_reader *r = &b->reader;
    const pm_model_graph *graph = &model->content.graph;
    pm_draft_include(b, model);
    inlining in = {b, graph, options->prefix, PM_SCRATCH(r, int, graph->value_count),
                   pm_table_in_arena(&r->scratch)};
    if (!in.ids)
        return NULL;
    for (size_t id = 0; id < graph->value_count && !r->status; id++) {
        in.ids[id] = PM_NO_VALUE;
        pm_allocated(r,
                     pm_table_put(&in.by_name, pm_string_key(graph->value_names[id]), &in.ids[id]));
    }
    bind_inputs(&in, inputs, input_count, options->input_names);
    if (!r->status)
        add_leaves(&in);
    size_t first_node = b->nodes.count;
    for (size_t i = 0; i < graph->node_count && !r->status; i++)
        add_node(&in, graph->nodes[i]);
    // Only now, since a Gradient may name a value that a later node makes.
    for (size_t i = first_node; i < b->nodes.count && !r->status; i++)
        translate_attributes(&in, &b->nodes.items[i]);
    for (size_t i = 0; i < graph->output_count && !r->status; i++) {
        const pm_declaration **known = &b->declared.items[in.ids[graph->outputs[i].value]];
        if (!*known)
            *known = &graph->outputs[i];
    }
    return r->status ? NULL : in.ids;
}

pumice_value pumice_builder_call(pumice_builder *builder, pumice_model *model,
                                 const pumice_value *inputs, size_t input_count,
                                 const pumice_call_options *options, pumice_value *outputs)
{
    const int *ids = NULL;
    if (pm_draft_open(builder) && pm_draft_require(builder, model, "model")) {
        pumice_call_options own;
        builder->reader.status = pm_read_options(&own, sizeof own, options, &builder->error);
        ids = add_graph(builder, model, inputs, input_count, &own);
    }
    if (!model)
        return 0;
    const pm_model_graph *graph = &model->content.graph;
    for (size_t i = 0; outputs && i < graph->output_count; i++)
        outputs[i] = ids ? ids[graph->outputs[i].value] + 1 : 0;
    return ids && graph->output_count ? ids[graph->outputs[0].value] + 1 : 0;
}
