#include "runtime/walk.h"

#include "base/element.h"
#include "formats/reader.h"
#include "ir/gradient.h"
#include "runtime/differentiate.h"

enum {
    VALUES_PER_NODE = PM_MAX_VALUES / PM_MAX_NODES,
};

/* ---- Which values are needed, and for how long ---- */

static int output_id(const pm_graph_call *call, size_t index)
{
    return call->output_ids ? call->output_ids[index] : call->graph->outputs[index].value;
}

static void note_use(size_t *needed_until, int id, size_t position)
{
    if (id != PM_NO_VALUE && needed_until[id] == 0)
        needed_until[id] = position + 1;
}

static bool is_given(const pm_operand *given, int id)
{
    return given && given[id].kind != PM_OPERAND_ABSENT;
}

bool pm_is_needed(const size_t *needed_until, const pm_operand *given, const pm_model_node *node)
{
    for (size_t i = 0; i < node->output_count; i++) {
        int id = node->outputs[i];
        if (id != PM_NO_VALUE && needed_until[id] && !is_given(given, id))
            return true;
    }
    return false;
}

static void note_captures(size_t *needed_until, const pm_attribute *attribute, size_t position)
{
    for (size_t g = 0; g < pm_graph_count(attribute); g++) {
        const pm_model_graph *subgraph = &attribute->graphs[g];
        for (size_t i = 0; i < subgraph->capture_count; i++)
            note_use(needed_until, subgraph->captures[i].outer, position);
    }
}

void pm_find_uses(const pm_graph_call *call, size_t *needed_until)
{
    const pm_model_graph *graph = call->graph;
    for (size_t i = 0; i < call->output_count; i++)
        note_use(needed_until, output_id(call, i), graph->node_count);

    for (size_t position = graph->node_count; position-- > 0;) {
        const pm_model_node *node = &graph->nodes[position];
        if (!pm_is_needed(needed_until, call->given, node))
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            note_use(needed_until, node->inputs[i], position);
        for (size_t i = 0; i < node->attribute_count; i++)
            note_captures(needed_until, &node->attributes[i], position);
    }
}

static void add_binding(pm_walk *walk, const pm_frame *frame, pm_operand operand, size_t until)
{
    pm_builder *b = &walk->builder;
    if (pm_failed(b) || (operand.kind == PM_OPERAND_TENSOR && operand.tensor->constant))
        return;
    if (!PM_PUSH(b->arena, &walk->bindings, (pm_binding){operand, frame, until}))
        pm_keep_status(b, pm_out_of_memory(b->err));
}

void pm_walk_keep(pm_walk *walk, const pm_frame *frame, pm_operand operand)
{
    add_binding(walk, frame, operand, frame->position + 1);
}

static void check_limits(pm_walk *walk, const char *name, pm_value x)
{
    const pm_inventory *limits = walk->inventory;
    if (pm_rank(x) > limits->max_rank)
        pm_refuse(&walk->builder, PUMICE_LIMIT_EXCEEDED,
                  "\"%.200s\" has %d dimensions, which is past the limit of %d", name, pm_rank(x),
                  limits->max_rank);
    if (pm_type_bytes(x->type, pm_count(x)) > limits->max_tensor_bytes)
        pm_refuse(&walk->builder, PUMICE_LIMIT_EXCEEDED,
                  "\"%.200s\" has shape %s, which is past the limit of %llu bytes", name,
                  pm_shape_text(&x->shape).text, (unsigned long long)limits->max_tensor_bytes);
}

static void bind(pm_walk *walk, pm_frame *frame, int id, pm_operand operand)
{
    if (id == PM_NO_VALUE || frame->values[id].kind != PM_OPERAND_ABSENT)
        return; // left out, or given
    if (operand.kind == PM_OPERAND_TENSOR)
        check_limits(walk, frame->graph->value_names[id], operand.tensor);
    if (frame->variables && frame->variables[id] && operand.kind == PM_OPERAND_TENSOR) {
        // Outside any node, each input is a value of its own already.
        if (walk->node || operand.tensor->kind != PM_INPUT)
            operand.tensor = pm_variable(&walk->builder, operand.tensor);
    }
    frame->values[id] = operand;
    add_binding(walk, frame, operand, frame->needed_until[id]);
}

/* ---- One node ---- */

// Puts the values of the scope's attributes in place of references to them.
static void resolve_attributes(pm_builder *b, const pm_scope *scope, pm_node *node)
{
    bool refers = false;
    for (size_t i = 0; i < node->attribute_count; i++)
        refers |= node->attributes[i].reference != NULL;
    pm_attribute *resolved = refers ? PM_BUILDER_NEW(b, pm_attribute, node->attribute_count) : NULL;
    if (!resolved)
        return;

    size_t count = 0;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const pm_attribute *own = &node->attributes[i];
        const pm_attribute *value =
            own->reference
                ? pm_find_attribute(scope->attributes, scope->attribute_count, own->reference)
                : own;
        if (!value)
            continue;
        resolved[count] = *value;
        resolved[count++].name = own->name;
    }
    node->attributes = resolved;
    node->attribute_count = count;
}

static void call_function(pm_walk *walk, const pm_model_function *function, pm_scope scope,
                          const pm_node *node)
{
    pm_builder *b = &walk->builder;
    scope.attribute_count = node->attribute_count + function->default_count;
    pm_attribute *attributes = PM_BUILDER_NEW(b, pm_attribute, scope.attribute_count);
    if (!attributes)
        return;
    for (size_t i = 0; i < scope.attribute_count; i++) {
        attributes[i] = i < node->attribute_count ? node->attributes[i]
                                                  : function->defaults[i - node->attribute_count];
    }
    scope.attributes = attributes;

    pm_graph_call call = {.graph = &function->body,
                          .scope = scope,
                          .inputs = node->inputs,
                          .input_count = node->input_count,
                          .output_count = node->output_count};
    pm_walk_graph(walk, &call, node->outputs);
}

pm_node pm_bind_node(pm_builder *b, const pm_model_node *source, const pm_operand *values,
                     const pm_scope *scope)
{
    pm_operand *operands =
        PM_BUILDER_NEW(b, pm_operand, source->input_count + source->output_count);
    if (!operands)
        return (pm_node){0};
    for (size_t i = 0; i < source->input_count; i++) {
        if (source->inputs[i] != PM_NO_VALUE)
            operands[i] = values[source->inputs[i]];
    }
    pm_node node = {
        .opset = source->opset,
        .attributes = source->attributes,
        .attribute_count = source->attribute_count,
        .inputs = operands,
        .input_count = source->input_count,
        .outputs = operands + source->input_count,
        .output_count = source->output_count,
        .output_ids = source->outputs,
    };
    resolve_attributes(b, scope, &node);
    return node;
}

static void lower_node(pm_walk *walk, pm_frame *frame, const pm_model_node *source,
                       const pm_meaning *meaning)
{
    pm_builder *b = &walk->builder;
    if (++walk->nodes_lowered > walk->inventory->max_nodes)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "the model expands to more than %zu nodes",
                  walk->inventory->max_nodes);
    pm_node node = pm_bind_node(b, source, frame->values, &frame->scope);
    if (pm_failed(b))
        return;

    pm_scope inner = frame->scope;
    inner.keep_fp32 |= meaning->keep_fp32;
    pm_begin_origin(b, pm_node_name(frame->graph, source), source->op_type);
    b->keep_fp32 = inner.keep_fp32;
    walk->node = source;

    node.op = meaning->op;
    if (source->function)
        call_function(walk, source->function, inner, &node);
    else if (meaning->control)
        meaning->control->lower(&(pm_control_node){walk, frame, inner, &node});
    else
        pm_lower_node(b, &node);
    for (size_t i = 0; i < node.output_count; i++)
        bind(walk, frame, source->outputs[i], node.outputs[i]);
    pm_count_work(&walk->work, b);
}

/* ---- One graph ---- */

static pm_frame *open_frame(pm_walk *walk, const pm_graph_call *call)
{
    pm_builder *b = &walk->builder;
    const pm_model_graph *graph = call->graph;
    // A graph costs its size each time, however few of its nodes are lowered.
    walk->values_framed +=
        (uint64_t)pm_max((int64_t)graph->value_count, (int64_t)graph->node_count);
    if (walk->values_framed / VALUES_PER_NODE > walk->inventory->max_nodes)
        pm_refuse(
            b, PUMICE_LIMIT_EXCEEDED,
            "the model expands to more than %d values for each of the %zu nodes that it may have",
            VALUES_PER_NODE, walk->inventory->max_nodes);
    pm_frame *frame = PM_BUILDER_NEW(b, pm_frame, 1);
    pm_operand *values = PM_BUILDER_NEW(b, pm_operand, graph->value_count);
    size_t *needed_until = PM_BUILDER_NEW(b, size_t, graph->value_count);
    if (!frame || !values || !needed_until)
        return NULL;
    *frame = (pm_frame){graph, call->scope, values, needed_until, 0, call->given};
    pm_find_uses(call, needed_until);
    pm_find_variables(walk, frame);

    for (size_t id = 0; call->given && id < graph->value_count; id++)
        bind(walk, frame, (int)id, call->given[id]);
    for (size_t i = 0; i < call->input_count; i++)
        bind(walk, frame, graph->inputs[i].value, call->inputs[i]);
    for (size_t i = 0; call->captures && i < graph->capture_count; i++)
        bind(walk, frame, graph->captures[i].value, call->captures[i]);
    for (size_t i = 0; i < graph->weight_count; i++) {
        const pm_model_weight *weight = &graph->weights[i];
        if (needed_until[weight->value])
            bind(walk, frame, weight->value, pm_tensor_operand(pm_weights(b, &weight->array)));
    }
    return pm_failed(b) ? NULL : frame;
}

void pm_walk_graph(pm_walk *walk, const pm_graph_call *call, pm_operand *outputs)
{
    pm_builder *b = &walk->builder;
    const pm_model_node *caller = walk->node;
    int origin = b->origin;
    bool keep_fp32 = b->keep_fp32;
    pm_frame *frame = open_frame(walk, call);
    if (!frame)
        return;

    const pm_meaning *meanings = pm_meanings(walk->inventory, call->graph);
    for (; frame->position < frame->graph->node_count; frame->position++) {
        const pm_model_node *node = &frame->graph->nodes[frame->position];
        if (pm_is_needed(frame->needed_until, frame->given, node))
            lower_node(walk, frame, node, &meanings[frame->position]);
        if (pm_failed(b)) {
            pm_fail_in_node(b->err, b->status, node);
            return;
        }
    }
    frame->position = SIZE_MAX;
    for (size_t i = 0; i < call->output_count; i++) {
        int id = output_id(call, i);
        outputs[i] = id == PM_NO_VALUE ? (pm_operand){0} : frame->values[id];
    }
    walk->node = caller;
    b->origin = origin;
    b->keep_fp32 = keep_fp32;
}
