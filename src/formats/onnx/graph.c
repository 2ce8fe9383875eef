#include "formats/onnx/graph.h"

#include <string.h>

#include "formats/onnx/fields.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/protobuf.h"

// Where a graph and a function keep the same things.
typedef struct body_fields {
    int input, output, node;
    bool typed; // inputs and outputs are ValueInfoProto, not bare names
} body_fields;

const char *pm_onnx_read_domain(pm_reader *r, pm_bytes message, int number)
{
    const char *domain = pm_proto_string(r, message, number);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

pm_key pm_function_key(const char *domain, const char *name, pm_bytes overload)
{
    return pm_hash(pm_hash(pm_string_key(domain), name, strlen(name)), overload.data,
                   overload.size);
}

// Exporters often forget to import a custom domain. Its operators can still be named or run.
static int opset_of(const pm_scope *scope, const char *domain)
{
    for (const pm_imports *imports = scope->imports; imports; imports = imports->fallback) {
        const int *version = pm_table_get(&imports->opsets, pm_string_key(domain));
        if (version)
            return *version;
    }
    if (!*domain)
        pm_malformed(scope->r, "the model imports no version of ONNX's operators");
    return 1;
}

static void blame_node(pm_reader *r, const pm_model_node *node)
{
    if (r->status)
        pm_fail_at(r->err, r->status, "node %d \"%.120s\" (%s)", node->index, node->name,
                   node->op_type);
}

static void declare_node(pm_scope *scope, pm_bytes message, pm_model_node *node)
{
    pm_reader *r = scope->r;
    node->name = pm_proto_string(r, message, NODE_NAME);
    node->op_type = pm_proto_string(r, message, NODE_OP_TYPE);
    if (!*node->op_type)
        pm_malformed(r, "it names no operator");
    node->domain = pm_onnx_read_domain(r, message, NODE_DOMAIN);
    node->opset = opset_of(scope, node->domain);
    pm_bytes overload = pm_proto_bytes(r, message, NODE_OVERLOAD);
    node->function = pm_table_get(scope->imports->functions,
                                  pm_function_key(node->domain, node->op_type, overload));

    node->output_count = pm_proto_count(r, message, NODE_OUTPUT);
    int *ids = PM_KEEP(r, int, node->output_count);
    node->outputs = ids;
    for (pm_bytes name; pm_proto_next(r, &message, NODE_OUTPUT, &name);)
        *ids++ = pm_scope_define(scope, name, node->index);
    blame_node(r, node);
}

static void connect_node(pm_scope *scope, pm_bytes message, pm_model_node *node)
{
    pm_reader *r = scope->r;
    node->attributes = pm_onnx_read_attributes(r, node->function ? NULL : scope, message,
                                               NODE_ATTRIBUTE, &node->attribute_count);
    node->input_count = pm_proto_count(r, message, NODE_INPUT);
    int *ids = PM_KEEP(r, int, node->input_count);
    node->inputs = ids;
    for (pm_bytes name; pm_proto_next(r, &message, NODE_INPUT, &name);)
        *ids++ = pm_scope_use(scope, name);
    blame_node(r, node);
}

// Weights are defined first, so their ids are their places. Of two with one name the last counts,
// as in ONNX Runtime.
static void read_weights(pm_scope *scope, pm_bytes message, pm_model_graph *graph)
{
    pm_reader *r = scope->r;
    size_t most = pm_proto_count(r, message, GRAPH_INITIALIZER);
    most += pm_proto_count(r, message, GRAPH_SPARSE_INITIALIZER);
    pm_within_limit(r, most, PM_MAX_VALUES, "weights");
    pm_model_weight *weights = PM_KEEP(r, pm_model_weight, most);
    for (int sparse = 0; sparse < 2; sparse++) {
        int number = sparse ? GRAPH_SPARSE_INITIALIZER : GRAPH_INITIALIZER;
        for (pm_bytes rest = message, item; pm_proto_next(r, &rest, number, &item);) {
            pm_bytes name = (sparse ? pm_onnx_sparse_tensor_name : pm_onnx_tensor_name)(r, item);
            int id = pm_scope_find(scope, name);
            if (id == PM_NO_VALUE)
                id = pm_scope_define(scope, name, PM_NO_NODE);
            if (id == PM_NO_VALUE)
                continue; // nothing can read a weight without a name
            weights[id].value = id;
            weights[id].array =
                (sparse ? pm_onnx_read_sparse_tensor : pm_onnx_read_tensor)(r, item);
            if (r->status)
                pm_fail_at(r->err, r->status, "weight \"%s\"", scope->names.items[id]);
        }
    }
    graph->weights = weights;
    graph->weight_count = scope->names.count;
}

static const pm_declaration *read_ends(pm_scope *scope, pm_bytes message, const body_fields *fields,
                                       int number, size_t weight_count, size_t *count)
{
    pm_reader *r = scope->r;
    bool is_input = number == fields->input;
    size_t most = pm_proto_count(r, message, number);
    pm_within_limit(r, most, PM_MAX_VALUES, "inputs or outputs");
    pm_declaration *ends = PM_KEEP(r, pm_declaration, most);
    *count = 0;
    for (pm_bytes item; pm_proto_next(r, &message, number, &item);) {
        pm_bytes name = fields->typed ? pm_proto_bytes(r, item, VALUE_NAME) : item;
        if (is_input && (size_t)pm_scope_find(scope, name) < weight_count)
            continue;
        pm_declaration *end = &ends[(*count)++];
        *end = pm_onnx_read_type(r, fields->typed ? pm_proto_bytes(r, item, VALUE_TYPE)
                                                  : (pm_bytes){0});
        end->value =
            is_input ? pm_scope_define(scope, name, PM_NO_NODE) : pm_scope_use(scope, name);
        if (end->value == PM_NO_VALUE)
            pm_malformed(r, "it has no name");
        if (r->status)
            pm_fail_at(r->err, r->status, "%s %zu", is_input ? "input" : "output", *count - 1);
        else
            end->info.name = scope->names.items[end->value];
    }
    return ends;
}

// Counting is far quicker than defining, so a graph with too many values is refused before that.
static void limit_values(const pm_scope *scope, pm_bytes message, const body_fields *fields)
{
    size_t count = scope->names.count;
    for (pm_bytes item; pm_proto_next(scope->r, &message, fields->node, &item);)
        count += pm_proto_count(scope->r, item, NODE_OUTPUT);
    pm_within_limit(scope->r, count, PM_MAX_VALUES, "values");
}

static void read_body(pm_scope *scope, pm_bytes message, const body_fields *fields,
                      pm_model_graph *graph)
{
    pm_reader *r = scope->r;
    graph->inputs =
        read_ends(scope, message, fields, fields->input, graph->weight_count, &graph->input_count);

    size_t count = pm_proto_count(r, message, fields->node);
    limit_values(scope, message, fields);
    pm_model_node *nodes = PM_SCRATCH(r, pm_model_node, count);
    size_t *reads_before = PM_SCRATCH(r, size_t, count + 1);
    pm_bytes rest = message, item;
    for (int k = 0; pm_proto_next(r, &rest, fields->node, &item); k++) {
        nodes[k].index = k;
        declare_node(scope, item, &nodes[k]);
    }
    rest = message;
    for (int k = 0; pm_proto_next(r, &rest, fields->node, &item); k++) {
        connect_node(scope, item, &nodes[k]);
        reads_before[k + 1] = scope->reads.count;
    }

    graph->outputs = read_ends(scope, message, fields, fields->output, 0, &graph->output_count);
    pm_scope_finish(scope, nodes, count, reads_before, graph);
}

pm_model_graph pm_onnx_read_graph(pm_reader *r, const pm_imports *imports, pm_scope *outer,
                                  pm_bytes message)
{
    static const body_fields fields = {GRAPH_INPUT, GRAPH_OUTPUT, GRAPH_NODE, true};
    pm_scope scope = pm_scope_make(r, imports, outer);
    pm_model_graph graph = {.name = pm_proto_string(r, message, GRAPH_NAME)};
    read_weights(&scope, message, &graph);
    read_body(&scope, message, &fields, &graph);
    return graph;
}

void pm_onnx_read_function(pm_reader *r, const pm_imports *imports, pm_bytes message,
                           pm_model_function *function)
{
    static const body_fields fields = {FUNCTION_INPUT, FUNCTION_OUTPUT, FUNCTION_NODE, false};
    pm_scope scope = pm_scope_make(r, imports, NULL);
    function->body.name = function->name;
    function->defaults =
        pm_onnx_read_attributes(r, NULL, message, FUNCTION_DEFAULTS, &function->default_count);
    read_body(&scope, message, &fields, &function->body);
}
