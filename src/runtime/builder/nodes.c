// Adding operators to a draft.
#include <string.h>

#include "runtime/arguments.h"
#include "runtime/builder/draft.h"

enum {
    DEFAULT_OPSET = 29, // frozen with the API: a later one could change what a program means
};

static const void *keep_items(pumice_builder *b, const void *data, size_t count, size_t size)
{
    void *copy = pm_reader_array(&b->reader, b->reader.arena, count, size);
    return copy && count ? memcpy(copy, data, count * size) : copy;
}

static const char *const *keep_strings(pumice_builder *b, const char *const *strings, size_t count)
{
    const char **copy = PM_KEEP(&b->reader, const char *, count);
    for (size_t i = 0; copy && i < count && pm_draft_require(b, strings[i], "a string"); i++)
        copy[i] = pm_draft_text(b, strings[i]);
    return copy;
}

static pm_attribute keep_attribute(pumice_builder *b, const pumice_attribute *given)
{
    pm_attribute kept = {.kind = (pm_attribute_kind)given->kind};
    kept.count = given->kind >= PUMICE_ATTRIBUTE_FLOATS ? given->count : 1;
    if (!pm_draft_require(b, given->name, "an attribute's name") ||
        !pm_draft_require(b, given->data || kept.count == 0, "an attribute's data"))
        return kept;
    kept.name = pm_draft_text(b, given->name);

    switch (given->kind) {
    case PUMICE_ATTRIBUTE_FLOAT:
    case PUMICE_ATTRIBUTE_FLOATS:
        kept.floats = keep_items(b, given->data, kept.count, sizeof(float));
        break;
    case PUMICE_ATTRIBUTE_INT:
    case PUMICE_ATTRIBUTE_INTS:
        kept.ints = keep_items(b, given->data, kept.count, sizeof(int64_t));
        break;
    case PUMICE_ATTRIBUTE_STRING:
        kept.strings = keep_strings(b, (const char *[]){given->data}, 1);
        break;
    case PUMICE_ATTRIBUTE_STRINGS:
        kept.strings = keep_strings(b, (const char *const *)given->data, kept.count);
        break;
    case PUMICE_ATTRIBUTE_TENSOR: {
        pm_array array = pm_draft_array(b, given->data);
        kept.tensors = keep_items(b, &array, 1, sizeof array);
        break;
    }
    case PUMICE_ATTRIBUTE_GRAPH: {
        pumice_model *body = (pumice_model *)given->data;
        pm_draft_include(b, body);
        kept.graphs = &body->content.graph;
        break;
    }
    default:
        pm_misuse(b, "%d is not a kind of attribute", (int)given->kind);
    }
    return kept;
}

static void keep_arguments(pumice_builder *b, const pumice_node *given, pm_model_node *node)
{
    pm_reader *r = &b->reader;
    pm_within_limit(r, given->input_count, PM_MAX_VALUES, "inputs");
    pm_within_limit(r, given->attribute_count, PM_MAX_VALUES, "attributes");
    int *inputs = PM_KEEP(r, int, given->input_count);
    pm_attribute *attributes = PM_KEEP(r, pm_attribute, given->attribute_count);
    if (!inputs || !attributes)
        return;
    for (size_t i = 0; i < given->input_count && pm_draft_require(b, given->inputs, "inputs"); i++)
        inputs[i] = pm_draft_use(b, given->inputs[i]);
    for (size_t i = 0;
         i < given->attribute_count && pm_draft_require(b, given->attributes, "attributes"); i++)
        attributes[i] = keep_attribute(b, &given->attributes[i]);
    node->inputs = inputs;
    node->input_count = given->input_count;
    node->attributes = attributes;
    node->attribute_count = given->attribute_count;
}

static void define_outputs(pumice_builder *b, const char *const *names, pm_model_node *node)
{
    pm_within_limit(&b->reader, node->output_count, PM_MAX_VALUES, "outputs");
    int *ids = PM_KEEP(&b->reader, int, node->output_count);
    for (size_t i = 0; ids && i < node->output_count; i++) {
        ids[i] = names && names[i] ? pm_draft_define(b, pm_draft_text(b, names[i]))
                                   : pm_draft_define_like(b, node->op_type);
    }
    node->outputs = ids;
}

// Gives the ids of its outputs, or NULL after a failure.
static const int *add_node(pumice_builder *b, const pumice_node *given)
{
    pm_reader *r = &b->reader;
    if (!pm_draft_require(b, given->op_type, "op_type"))
        return NULL;
    if (given->opset < 0 || given->opset > INT32_MAX)
        pm_misuse(b, "opset %lld cannot exist", (long long)given->opset);
    bool standard = !given->domain || !*given->domain || strcmp(given->domain, "ai.onnx") == 0;
    pm_model_node node = {
        .domain = standard ? "" : pm_draft_text(b, given->domain),
        .opset = standard ? DEFAULT_OPSET : 1,
        .index = (int)b->nodes.count,
        .output_count = given->output_count,
    };
    node.name = pm_draft_text(b, given->name ? given->name : "");
    node.op_type = pm_draft_text(b, given->op_type);
    if (given->opset)
        node.opset = (int)given->opset;
    keep_arguments(b, given, &node);
    define_outputs(b, given->output_names, &node);
    pm_within_limit(r, ++r->model->expanded_nodes, r->model->max_nodes, "nodes");
    pm_draft_add_node(b, node);
    if (r->status)
        pm_fail_at(r->err, r->status, "node %d (%.80s)", node.index, given->op_type);
    return r->status ? NULL : node.outputs;
}

pumice_value pumice_builder_node(pumice_builder *builder, const pumice_node *node,
                                 pumice_value *outputs)
{
    bool open = pm_draft_open(builder) && pm_draft_require(builder, node, "node");
    pumice_node own;
    pumice_status status = pm_read_options(&own, sizeof own, node, open ? &builder->error : NULL);
    if (open)
        builder->reader.status = status;
    if (own.output_count == 0)
        own.output_count = 1;

    const int *ids = open && status == PUMICE_OK ? add_node(builder, &own) : NULL;
    for (size_t i = 0; outputs && i < own.output_count; i++)
        outputs[i] = ids ? ids[i] + 1 : 0;
    return ids ? ids[0] + 1 : 0;
}

pumice_value pumice_builder_apply(pumice_builder *builder, const char *op_type,
                                  const pumice_value *inputs, size_t input_count)
{
    pumice_node node =
        PUMICE_NODE(.op_type = op_type, .inputs = inputs, .input_count = input_count);
    return pumice_builder_node(builder, &node, NULL);
}
