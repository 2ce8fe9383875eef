// ModelProto (formats/onnx/onnx.h).
#include <inttypes.h>
#include <limits.h>

#include "base/integers.h"
#include "base/text.h"
#include "formats/expansion.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/graph.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/protobuf.h"

bool pm_is_whole_onnx(pm_bytes file)
{
    pm_reader probe = {0};
    return pm_proto_bytes(&probe, file, MODEL_GRAPH).data;
}

// Writers put the fields in the order of their numbers.
bool pm_starts_like_onnx(pm_bytes file)
{
    return file.data[0] == (MODEL_IR_VERSION << 3 | PM_WIRE_VARINT);
}

// Adds the nodes in field `number`, and those of their subgraphs.
static void count_nodes(pm_reader *r, pm_bytes body, int number, size_t level, size_t *total)
{
    static const int subgraph_fields[] = {ATTRIBUTE_GRAPH, ATTRIBUTE_GRAPHS};
    pm_within_limit(r, level, r->options.max_nesting, "levels of nested graphs");
    *total += pm_proto_count(r, body, number);
    pm_within_limit(r, *total, r->options.max_nodes, "nodes");
    for (pm_bytes node; pm_proto_next(r, &body, number, &node);)
        for (pm_bytes attribute; pm_proto_next(r, &node, NODE_ATTRIBUTE, &attribute);)
            for (size_t k = 0; k < PM_COUNT(subgraph_fields); k++)
                for (pm_bytes rest = attribute, graph;
                     pm_proto_next(r, &rest, subgraph_fields[k], &graph);)
                    count_nodes(r, graph, GRAPH_NODE, level + 1, total);
}

// Counting is far quicker than reading, and takes no memory.
static void limit_nodes(pm_reader *r, pm_bytes file, pm_bytes graph)
{
    size_t total = 0;
    count_nodes(r, graph, GRAPH_NODE, 0, &total);
    for (pm_bytes function; pm_proto_next(r, &file, MODEL_FUNCTIONS, &function);)
        count_nodes(r, function, FUNCTION_NODE, 0, &total);
}

static pm_table read_opsets(pm_reader *r, pm_bytes message, int number)
{
    pm_table opsets = pm_table_in_arena(&r->scratch);
    for (pm_bytes item; pm_proto_next(r, &message, number, &item);) {
        const char *domain = pm_onnx_read_domain(r, item, OPSET_DOMAIN);
        int64_t version = pm_proto_int(r, item, OPSET_VERSION);
        if (version < 0 || version > INT_MAX)
            pm_malformed(r, "version %" PRId64 " of the operators \"%.200s\" cannot exist", version,
                         domain);
        int *kept = PM_SCRATCH(r, int, 1);
        if (kept && pm_allocated(r, pm_table_put(&opsets, pm_string_key(domain), kept)))
            *kept = (int)version;
    }
    return opsets;
}

// All are named before any is read, since they may call each other in any order.
static void read_functions(pm_reader *r, pm_bytes file, const pm_imports *model_imports,
                           pm_table *by_key)
{
    r->model->function_count = pm_proto_count(r, file, MODEL_FUNCTIONS);
    pm_within_limit(r, r->model->function_count, r->options.max_nodes, "functions");
    pm_model_function *functions = PM_KEEP(r, pm_model_function, r->model->function_count);
    r->model->functions = functions;

    pm_bytes rest = file, item;
    for (pm_model_function *f = functions; pm_proto_next(r, &rest, MODEL_FUNCTIONS, &item); f++) {
        f->name = pm_proto_string(r, item, FUNCTION_NAME);
        f->domain = pm_onnx_read_domain(r, item, FUNCTION_DOMAIN);
        pm_key key =
            pm_function_key(f->domain, f->name, pm_proto_bytes(r, item, FUNCTION_OVERLOAD));
        pm_allocated(r, pm_table_put(by_key, key, f));
    }
    rest = file;
    for (pm_model_function *f = functions; pm_proto_next(r, &rest, MODEL_FUNCTIONS, &item); f++) {
        pm_imports imports = {read_opsets(r, item, FUNCTION_OPSET_IMPORT), model_imports, by_key};
        pm_onnx_read_function(r, &imports, item, f);
        if (r->status)
            pm_fail_at(r->err, r->status, "function \"%s\"", f->name);
    }
}

static void read_description(pm_reader *r, pm_bytes file, pm_bytes graph)
{
    pm_model *model = r->model;
    model->format = "onnx";
    model->producer_name = pm_proto_string(r, file, MODEL_PRODUCER_NAME);
    model->producer_version = pm_proto_string(r, file, MODEL_PRODUCER_VERSION);
    model->domain = pm_proto_string(r, file, MODEL_DOMAIN);
    model->description = pm_proto_string(r, file, MODEL_DOC_STRING);
    model->graph_description = pm_proto_string(r, graph, GRAPH_DOC_STRING);
    model->version = pm_arena_printf(r->arena, "%" PRId64, pm_proto_int(r, file, MODEL_VERSION));
    pm_allocated(r, model->version);

    model->metadata_count = pm_proto_count(r, file, MODEL_METADATA);
    pm_model_entry *entry = PM_KEEP(r, pm_model_entry, model->metadata_count);
    model->metadata = entry;
    for (pm_bytes item; pm_proto_next(r, &file, MODEL_METADATA, &item); entry++) {
        entry->key = pm_proto_string(r, item, ENTRY_KEY);
        entry->value = pm_proto_string(r, item, ENTRY_VALUE);
    }
}

void pm_onnx_read_model(pm_reader *r, pm_bytes file)
{
    pm_bytes graph = pm_proto_bytes(r, file, MODEL_GRAPH);
    limit_nodes(r, file, graph);
    if (r->status)
        return;
    read_description(r, file, graph);

    pm_table functions = pm_table_in_arena(&r->scratch);
    pm_imports imports = {read_opsets(r, file, MODEL_OPSET_IMPORT), NULL, &functions};
    if (imports.opsets.count == 0) {
        // Imports came with version 3 of the format. They follow the graph in a file.
        static const int first_opset = 1;
        int64_t ir_version = pm_proto_int(r, file, MODEL_IR_VERSION);
        if (ir_version != 1 && ir_version != 2)
            pm_malformed(r, "the model imports no operators: the file may be truncated");
        pm_allocated(r, pm_table_put(&imports.opsets, pm_string_key(""), &first_opset));
    }
    read_functions(r, file, &imports, &functions);
    r->model->graph = pm_onnx_read_graph(r, &imports, NULL, graph);
    pm_check_expansion(r);
}
