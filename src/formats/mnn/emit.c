#include "formats/mnn/emit.h"

#include <string.h>

enum {
    ONNX_OPSET = 29,
    NODE_COST = 256, // of the file's allowance
};

int pm_mnn_new_value(pm_mnn_graph *graph, const char *name)
{
    pm_reader *r = graph->net->r;
    bool added = pm_within_limit(r, graph->names.count + 1, PM_MAX_VALUES, "values") &&
                 pm_allocated(r, PM_PUSH(r->arena, &graph->names, name));
    return added ? (int)graph->names.count - 1 : PM_NO_VALUE;
}

pm_model_graph pm_mnn_finish_graph(const pm_mnn_graph *graph, const char *name)
{
    return (pm_model_graph){
        .name = name,
        .value_names = graph->names.items,
        .value_count = graph->names.count,
        .inputs = graph->inputs.items,
        .input_count = graph->inputs.count,
        .outputs = graph->outputs.items,
        .output_count = graph->outputs.count,
        .weights = graph->weights.items,
        .weight_count = graph->weights.count,
        .captures = graph->captures.items,
        .capture_count = graph->captures.count,
        .nodes = graph->nodes.items,
        .node_count = graph->nodes.count,
    };
}

static const void *keep(pm_reader *r, const void *data, size_t count, size_t size)
{
    void *copy = pm_reader_array(r, r->arena, count, size);
    return copy && count ? memcpy(copy, data, count * size) : copy;
}

int pm_mnn_weight(pm_mnn_op *op, pm_array array)
{
    pm_model_weight weight = {pm_mnn_new_value(op->graph, op->name), array};
    if (!array.data)
        weight.array.data = "";
    pm_flat_spend(&op->graph->net->file, NODE_COST);
    pm_allocated(op->r, op->r->status || PM_PUSH(op->r->arena, &op->graph->weights, weight));
    // MNN holds halves in files only.
    return array.type == PUMICE_FLOAT16 || array.type == PUMICE_BFLOAT16
               ? pm_mnn_cast(op, weight.value, PUMICE_FLOAT32)
               : weight.value;
}

int pm_mnn_number(pm_mnn_op *op, float value)
{
    return pm_mnn_weight(op, (pm_array){PUMICE_FLOAT32, {0}, keep(op->r, &value, 1, sizeof value)});
}

int pm_mnn_integer(pm_mnn_op *op, int32_t value)
{
    return pm_mnn_weight(op, (pm_array){PUMICE_INT32, {0}, keep(op->r, &value, 1, sizeof value)});
}

int pm_mnn_integers(pm_mnn_op *op, const int64_t *values, size_t count)
{
    const void *data = keep(op->r, values, count, sizeof *values);
    return pm_mnn_weight(op, (pm_array){PUMICE_INT64, {1, {(int64_t)count}}, data});
}

int pm_mnn_vector(pm_mnn_op *op, pumice_type type, pm_flat_vector vector)
{
    return pm_mnn_weight(op, (pm_array){type, {1, {(int64_t)vector.count}}, vector.data});
}

static void set(pm_mnn_op *op, const char *name, pm_attribute_kind kind, const void *items,
                size_t count, size_t size)
{
    pm_attribute attribute = {name, NULL, kind, count, {keep(op->r, items, count, size)}};
    pm_allocated(op->r, op->r->status || PM_PUSH(op->r->arena, &op->attributes, attribute));
}

void pm_mnn_set_int(pm_mnn_op *op, const char *name, int64_t value)
{
    set(op, name, PM_ATTRIBUTE_INT, &value, 1, sizeof value);
}

void pm_mnn_set_ints(pm_mnn_op *op, const char *name, const int64_t *values, size_t count)
{
    set(op, name, PM_ATTRIBUTE_INTS, values, count, sizeof *values);
}

void pm_mnn_set_list(pm_mnn_op *op, const char *name, pm_flat_vector ints)
{
    int64_t *values = ints.count ? PM_SCRATCH(op->r, int64_t, ints.count) : NULL;
    if (!values)
        return;
    for (size_t i = 0; i < ints.count; i++)
        values[i] = pm_flat_int_at(ints, i);
    pm_mnn_set_ints(op, name, values, ints.count);
}

void pm_mnn_set_float(pm_mnn_op *op, const char *name, float value)
{
    set(op, name, PM_ATTRIBUTE_FLOAT, &value, 1, sizeof value);
}

void pm_mnn_set_string(pm_mnn_op *op, const char *name, const char *value)
{
    set(op, name, PM_ATTRIBUTE_STRING, &value, 1, sizeof value);
}

void pm_mnn_set_graph(pm_mnn_op *op, const char *name, pm_model_graph graph)
{
    set(op, name, PM_ATTRIBUTE_GRAPH, &graph, 1, sizeof graph);
}

const char *pm_mnn_choose(pm_mnn_op *op, const char *what, int code, const char *const *names)
{
    for (int k = 0; names[k]; k++)
        if (k == code && *names[k])
            return names[k];
    pm_cannot_read(op->r, "%s %d is not supported", what, code);
    return "";
}

void pm_mnn_emit_many(pm_mnn_op *op, const char *type, const int *inputs, size_t input_count,
                      int *outputs, size_t output_count)
{
    pm_reader *r = op->r;
    const char *dot = strchr(type, '.');
    pm_model_node node = {
        .name = op->name,
        .op_type = dot ? dot + 1 : type,
        .domain = pm_keep_string(r, (pm_bytes){(const uint8_t *)type, dot ? dot - type : 0}),
        .opset = dot ? 1 : ONNX_OPSET,
        .index = op->index,
        .inputs = keep(r, inputs, input_count, sizeof *inputs),
        .input_count = input_count,
        .output_count = output_count,
        .attributes = op->attributes.items,
        .attribute_count = op->attributes.count,
    };
    for (size_t k = 0; k < output_count; k++)
        outputs[k] = pm_mnn_new_value(op->graph, op->name);
    node.outputs = keep(r, outputs, output_count, sizeof *outputs);
    memset(&op->attributes, 0, sizeof op->attributes);
    pm_mnn_net *net = op->graph->net;
    pm_within_limit(r, ++net->nodes, r->options.max_nodes, "nodes");
    if (pm_flat_spend(&net->file, NODE_COST))
        pm_allocated(r, PM_PUSH(r->arena, &op->graph->nodes, node));
}

int pm_mnn_emit(pm_mnn_op *op, const char *type, const int *inputs, size_t input_count)
{
    int output;
    pm_mnn_emit_many(op, type, inputs, input_count, &output, 1);
    return output;
}

int pm_mnn_cast(pm_mnn_op *op, int value, pumice_type type)
{
    pm_mnn_set_int(op, "to", type);
    return PM_EMIT(op, "Cast", value);
}

int pm_mnn_reshape(pm_mnn_op *op, int value, const pm_shape *shape)
{
    pm_mnn_set_int(op, "allowzero", 1);
    return PM_EMIT(op, "Reshape", value, pm_mnn_integers(op, shape->dims, (size_t)shape->rank));
}

int pm_mnn_clamp(pm_mnn_op *op, int value, float low, float high)
{
    int least = PM_EMIT(op, "CastLike", pm_mnn_number(op, low), value);
    int most = PM_EMIT(op, "CastLike", pm_mnn_number(op, high), value);
    return PM_EMIT(op, "Clip", value, least, most);
}

int pm_mnn_relayout(pm_mnn_op *op, int value, pm_mnn_layout from, pm_mnn_layout to)
{
    if ((from == PM_NHWC) == (to == PM_NHWC))
        return value;
    return PM_EMIT(op, to == PM_NHWC ? "mnn.ChannelsLast" : "mnn.ChannelsFirst", value);
}

int pm_mnn_per_channel(pm_mnn_op *op, int vector, int x, pm_mnn_layout layout)
{
    return layout == PM_NHWC ? vector : PM_EMIT(op, "mnn.PerChannel", vector, x);
}
