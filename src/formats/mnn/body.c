#include "formats/mnn/body.h"

#include "formats/mnn/operators.h"

enum {
    INPUT_DIMS = 0,
    INPUT_TYPE = 1,
    INPUT_LAYOUT = 2,
};

pm_mnn_body pm_mnn_open_body(pm_mnn_graph *graph, pm_flat_vector operators, pm_flat_vector names)
{
    pm_reader *r = graph->net->r;
    pm_mnn_body body = {graph, operators, names, .by_name = pm_table_in_arena(&r->scratch)};
    graph->net->operators += operators.count;
    pm_within_limit(r, graph->net->operators, r->options.max_nodes, "nodes");
    pm_flat_spend(&graph->net->file, (uint64_t)names.count * sizeof(pm_mnn_tensor));
    body.tensors = PM_SCRATCH(r, pm_mnn_tensor, names.count);
    for (size_t k = 0; k < names.count && !r->status; k++) {
        body.tensors[k] = (pm_mnn_tensor){PM_NO_VALUE, .described = {names.file}};
        pm_key key = pm_string_key(pm_flat_string_at(names, k));
        pm_allocated(r, pm_table_put(&body.by_name, key, &body.tensors[k]));
    }
    return body;
}

pm_mnn_tensor *pm_mnn_tensor_at(pm_mnn_body *body, int32_t index)
{
    pm_reader *r = body->graph->net->r;
    if ((size_t)index >= body->names.count)
        pm_malformed(r, "there is no tensor %d among %zu", index, body->names.count);
    return r->status ? &body->stand_in : &body->tensors[index];
}

pm_mnn_tensor *pm_mnn_tensor_named(pm_mnn_body *body, const char *name)
{
    pm_mnn_tensor *tensor = pm_table_get(&body->by_name, pm_string_key(name));
    if (!tensor)
        pm_malformed(body->graph->net->r, "there is no tensor \"%.200s\"", name);
    return tensor ? tensor : &body->stand_in;
}

int pm_mnn_value_of(pm_mnn_body *body, const pm_mnn_tensor *tensor)
{
    pm_reader *r = body->graph->net->r;
    if (!r->status && tensor->value == PM_NO_VALUE)
        pm_malformed(r, "nothing has produced the tensor \"%.200s\"",
                     pm_flat_string_at(body->names, (size_t)(tensor - body->tensors)));
    return tensor->value;
}

static pm_declaration declare(const char *name, int value)
{
    return (pm_declaration){.info = {.name = name, .rank = -1}, .value = value};
}

int pm_mnn_add_input(pm_mnn_graph *graph, const char *name)
{
    pm_reader *r = graph->net->r;
    int value = pm_mnn_new_value(graph, name);
    pm_allocated(r, PM_PUSH(r->arena, &graph->inputs, declare(name, value)));
    return value;
}

void pm_mnn_add_output(pm_mnn_graph *graph, const char *name, int value)
{
    pm_reader *r = graph->net->r;
    pm_allocated(r, PM_PUSH(r->arena, &graph->outputs, declare(name, value)));
}

static void declare_input(pm_mnn_body *body, pm_flat input, int32_t index)
{
    pm_mnn_graph *graph = body->graph;
    pm_reader *r = graph->net->r;
    pm_mnn_tensor *tensor = pm_mnn_tensor_at(body, index);
    if (tensor->value != PM_NO_VALUE || !body->takes_inputs)
        return;
    pm_shape shape = pm_mnn_shape(pm_flat_list(input, INPUT_DIMS, 4));
    tensor->value = pm_mnn_add_input(graph, pm_flat_string_at(body->names, (size_t)index));
    tensor->layout = pm_mnn_layout_of(r, pm_flat_byte(input, INPUT_LAYOUT, PM_NC4HW4));
    int64_t *dims = PM_KEEP(r, int64_t, (size_t)shape.rank);
    const char **dim_names = PM_KEEP(r, const char *, (size_t)shape.rank);
    if (r->status)
        return;
    for (int axis = 0; axis < shape.rank; axis++)
        dims[axis] = pm_max(shape.dims[axis], -1);
    pm_declaration *declared = &graph->inputs.items[graph->inputs.count - 1];
    declared->resizable = !tensor->described.at;
    pumice_value_info *info = &declared->info;
    *info = (pumice_value_info){info->name, dims, dim_names, shape.rank,
                                pm_mnn_type(r, pm_flat_int(input, INPUT_TYPE, ELEMENT_FLOAT))};
}

static void bind(pm_mnn_body *body, pm_mnn_op *op, pm_flat_vector inputs, size_t output_count)
{
    pm_reader *r = op->r;
    op->in_count = inputs.count;
    op->out_count = output_count;
    op->in = PM_SCRATCH(r, int, op->in_count);
    op->in_layouts = PM_SCRATCH(r, pm_mnn_layout, op->in_count);
    op->in_constant = PM_SCRATCH(r, bool, op->in_count);
    op->producers = PM_SCRATCH(r, const pm_mnn_op *, op->in_count);
    op->out = PM_SCRATCH(r, int, op->out_count);
    op->out_layouts = PM_SCRATCH(r, pm_mnn_layout, op->out_count);
    for (size_t k = 0; k < op->in_count && !r->status; k++) {
        pm_mnn_tensor *tensor = pm_mnn_tensor_at(body, pm_flat_int_at(inputs, k));
        tensor->consumed = true;
        op->in[k] = pm_mnn_value_of(body, tensor);
        op->in_layouts[k] = tensor->layout;
        op->in_constant[k] = tensor->constant;
        op->producers[k] = tensor->producer;
    }
    for (size_t k = 0; k < op->out_count && !r->status; k++) {
        op->out[k] = PM_NO_VALUE;
        op->out_layouts[k] = op->in_count ? op->in_layouts[0] : PM_NCHW;
    }
}

// A static model's operators rely on the shapes that it lists, not on their own rules.
static int reshape_as_described(pm_mnn_op *op, int value, pm_flat described)
{
    if (!described.at || value == PM_NO_VALUE)
        return value;
    pm_shape shape =
        pm_mnn_shape(pm_flat_list(pm_flat_table(described, DESCRIBED_BLOB), BLOB_DIMS, 4));
    return pm_mnn_reshape(op, value, &shape);
}

static void translate_operator(pm_mnn_body *body, pm_mnn_op *op)
{
    pm_flat_vector outputs = pm_flat_list(op->table, OP_OUTPUTS, 4);
    if (outputs.count == 0)
        return;
    if (op->row->type == TYPE_INPUT) {
        declare_input(body, op->parameter, pm_flat_int_at(outputs, 0));
        return;
    }
    bind(body, op, pm_flat_list(op->table, OP_INPUTS, 4), outputs.count);
    op->described = PM_SCRATCH(op->r, pm_flat, outputs.count);
    for (size_t k = 0; k < outputs.count && !op->r->status; k++)
        op->described[k] = pm_mnn_tensor_at(body, pm_flat_int_at(outputs, k))->described;
    pm_mnn_translate(op);
    for (size_t k = 0; k < outputs.count && !op->r->status; k++) {
        pm_mnn_tensor *tensor = pm_mnn_tensor_at(body, pm_flat_int_at(outputs, k));
        *tensor = (pm_mnn_tensor){reshape_as_described(op, op->out[k], op->described[k]),
                                  op->out_layouts[k],
                                  op->in_count == 0,
                                  false,
                                  op->described[k],
                                  op};
    }
}

void pm_mnn_translate_body(pm_mnn_body *body)
{
    pm_reader *r = body->graph->net->r;
    for (size_t k = 0; k < body->operators.count && !r->status; k++) {
        pm_mnn_op *op = PM_SCRATCH(r, pm_mnn_op, 1);
        if (!op)
            return;
        *op = (pm_mnn_op){.r = r, .graph = body->graph, .index = (int)k};
        op->table = pm_flat_table_at(body->operators, k);
        op->name = pm_flat_string(op->table, OP_NAME);
        pm_mnn_identify(op);
        translate_operator(body, op);
        if (r->status)
            pm_fail_at(r->err, r->status, "node %d \"%.120s\" (%s)", op->index, op->name,
                       op->row->name);
    }
}
