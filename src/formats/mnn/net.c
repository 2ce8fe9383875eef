// The Net at the root of an MNN file (formats/mnn/mnn.h).
#include "formats/expansion.h"
#include "formats/mnn/body.h"
#include "formats/mnn/mnn.h"

enum {
    NET_BIZ_CODE = 0,
    NET_DESCRIPTIONS = 1,
    NET_INFO = 2,
    NET_OPERATORS = 3,
    NET_OUTPUT_NAMES = 4,
    NET_TENSOR_NAMES = 7,
    NET_USAGE = 9,
    NET_SUBGRAPHS = 10,
    NET_UUID = 11,

    INFO_VERSION = 2,
    USAGE_STATIC = 2,
};

bool pm_starts_like_mnn(pm_bytes file)
{
    pm_reader probe = {0};
    pm_flat_file flat = pm_flat_open(&probe, file);
    pm_flat net = pm_flat_root(&flat);
    return pm_flat_int(net, NET_OPERATORS, 0) && pm_flat_int(net, NET_TENSOR_NAMES, 0);
}

static void describe_model(pm_reader *r, pm_flat root)
{
    pm_model *model = r->model;
    model->format = "mnn";
    model->producer_name = "MNN";
    model->producer_version = pm_flat_string(pm_flat_table(root, NET_INFO), INFO_VERSION);
    model->domain = model->description = model->graph_description = "";
    model->version = "0";

    const char *code = pm_flat_string(root, NET_BIZ_CODE), *uuid = pm_flat_string(root, NET_UUID);
    pm_model_entry *entries = PM_KEEP(r, pm_model_entry, 2);
    model->metadata = entries;
    if (entries && *code)
        entries[model->metadata_count++] = (pm_model_entry){"bizCode", code};
    if (entries && *uuid)
        entries[model->metadata_count++] = (pm_model_entry){"mnn_uuid", uuid};
}

static void index_subgraphs(pm_mnn_net *net, pm_flat_vector subgraphs)
{
    pm_reader *r = net->r;
    pm_flat *tables = PM_SCRATCH(r, pm_flat, subgraphs.count);
    for (size_t k = 0; k < subgraphs.count && !r->status; k++) {
        tables[k] = pm_flat_table_at(subgraphs, k);
        pm_key key = pm_string_key(pm_flat_string(tables[k], SUBGRAPH_NAME));
        pm_allocated(r, pm_table_put(&net->subgraphs, key, &tables[k]));
    }
}

// Where the file names none, the outputs are the results that nothing reads.
static void add_outputs(pm_mnn_body *body, pm_flat_vector names)
{
    pm_reader *r = body->graph->net->r;
    for (size_t k = 0; k < names.count && !r->status; k++) {
        const char *name = pm_flat_string_at(names, k);
        pm_mnn_add_output(body->graph, name,
                          pm_mnn_value_of(body, pm_mnn_tensor_named(body, name)));
    }
    for (size_t k = 0; names.count == 0 && k < body->names.count && !r->status; k++) {
        const pm_mnn_tensor *tensor = &body->tensors[k];
        if (tensor->value != PM_NO_VALUE && !tensor->consumed && !tensor->constant)
            pm_mnn_add_output(body->graph, pm_flat_string_at(body->names, k), tensor->value);
    }
}

void pm_mnn_read_model(pm_reader *r, pm_bytes file)
{
    pm_mnn_net net = {r, pm_flat_open(r, file), pm_table_in_arena(&r->scratch)};
    pm_flat root = pm_flat_root(&net.file);
    describe_model(r, root);
    index_subgraphs(&net, pm_flat_list(root, NET_SUBGRAPHS, 4));

    pm_mnn_graph graph = {&net};
    pm_mnn_body body = pm_mnn_open_body(&graph, pm_flat_list(root, NET_OPERATORS, 4),
                                        pm_flat_list(root, NET_TENSOR_NAMES, 4));
    body.takes_inputs = true;
    if (pm_flat_byte(root, NET_USAGE, 0) == USAGE_STATIC) {
        pm_flat_vector descriptions = pm_flat_list(root, NET_DESCRIPTIONS, 4);
        for (size_t k = 0; k < descriptions.count; k++) {
            pm_flat described = pm_flat_table_at(descriptions, k);
            pm_mnn_tensor_at(&body, pm_flat_int(described, DESCRIBED_INDEX, 0))->described =
                described;
        }
    }
    pm_mnn_translate_body(&body);
    add_outputs(&body, pm_flat_list(root, NET_OUTPUT_NAMES, 4));
    r->model->graph = pm_mnn_finish_graph(&graph, "");
    pm_check_expansion(r);
}
