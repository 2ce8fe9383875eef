#include "runtime/control.h"

#include <string.h>

#include "runtime/differentiate.h"

static const pm_model_graph *subgraph(const pm_control_node *control, const char *name)
{
    const pm_attribute *attribute =
        pm_attr_required(&control->walk->builder, control->node, name, PM_ATTRIBUTE_GRAPH);
    return attribute ? attribute->graphs : NULL;
}

// What `graph` captures, after `room` operands that are left for the caller.
static pm_operand *gather_captures(const pm_control_node *control, const pm_model_graph *graph,
                                   size_t room)
{
    pm_operand *operands =
        PM_BUILDER_NEW(&control->walk->builder, pm_operand, room + graph->capture_count);
    for (size_t i = 0; operands && i < graph->capture_count; i++)
        operands[room + i] = control->frame->values[graph->captures[i].outer];
    return operands;
}

static bool expect_signature(pm_builder *b, const pm_model_graph *graph, size_t inputs,
                             size_t outputs)
{
    if (graph->input_count != inputs || graph->output_count < outputs)
        pm_invalid(b, "the subgraph needs %zu inputs and %zu outputs, but has %zu and %zu", inputs,
                   outputs, graph->input_count, graph->output_count);
    return !pm_failed(b);
}

static pm_value tensor_of(pm_builder *b, pm_operand operand, const char *what)
{
    return operand.kind == PM_OPERAND_TENSOR ? operand.tensor
                                             : pm_invalid(b, "%s must be a tensor", what);
}

static pm_value condition_of(pm_builder *b, pm_operand operand)
{
    pm_value condition = tensor_of(b, operand, "the condition");
    if (condition->type != PUMICE_BOOL || pm_count(condition) != 1)
        return pm_invalid(b, "the condition must be one bool, not %s %s",
                          pumice_type_name(condition->type), pm_shape_text(&condition->shape).text);
    return condition;
}

/* ---- If and SequenceMap ---- */

static void lower_if(const pm_control_node *control)
{
    pm_builder *b = &control->walk->builder;
    const pm_node *node = control->node;
    if (node->input_count != 1) {
        pm_invalid(b, "takes 1 input, got %zu", node->input_count);
        return;
    }
    bool taken = pm_read_integer(b, condition_of(b, node->inputs[0])) != 0;
    const pm_model_graph *branch = subgraph(control, taken ? "then_branch" : "else_branch");
    if (!branch || !expect_signature(b, branch, 0, node->output_count))
        return;

    pm_graph_call call = {.graph = branch,
                          .scope = control->scope,
                          .captures = gather_captures(control, branch, 0),
                          .output_count = node->output_count};
    pm_walk_graph(control->walk, &call, node->outputs);
}

// The length of the first input, which all the other sequences share.
static size_t mapped_length(pm_builder *b, const pm_node *node)
{
    if (node->input_count == 0 || node->inputs[0].kind != PM_OPERAND_SEQUENCE) {
        pm_invalid(b, "the first input must be a sequence");
        return 0;
    }
    size_t length = node->inputs[0].count;
    for (size_t i = 1; i < node->input_count; i++) {
        if (node->inputs[i].kind == PM_OPERAND_SEQUENCE && node->inputs[i].count != length)
            pm_invalid(b, "input %zu has %zu tensors, but the first has %zu", i,
                       node->inputs[i].count, length);
    }
    return length;
}

static void lower_sequence_map(const pm_control_node *control)
{
    pm_builder *b = &control->walk->builder;
    const pm_node *node = control->node;
    size_t length = mapped_length(b, node);
    const pm_model_graph *body = subgraph(control, "body");
    if (!body || !expect_signature(b, body, node->input_count, node->output_count))
        return;
    pm_operand *operands = gather_captures(control, body, node->input_count);
    pm_value *items = pm_builder_array(b, node->output_count, length * sizeof(pm_value));
    if (!operands || !items)
        return;

    pm_graph_call call = {
        body, control->scope,    operands, node->input_count, operands + node->input_count,
        NULL, node->output_count};
    for (size_t at = 0; at < length && !pm_failed(b); at++) {
        for (size_t i = 0; i < node->input_count; i++) {
            pm_operand input = node->inputs[i];
            bool mapped = input.kind == PM_OPERAND_SEQUENCE;
            operands[i] = mapped ? pm_tensor_operand(input.items[at]) : input;
        }
        pm_walk_graph(control->walk, &call, node->outputs);
        for (size_t i = 0; i < node->output_count; i++) {
            items[i * length + at] = tensor_of(b, node->outputs[i], "each output of the body");
            pm_walk_keep(control->walk, control->frame, node->outputs[i]);
        }
    }
    for (size_t i = 0; i < node->output_count; i++)
        node->outputs[i] = pm_sequence_operand(items + i * length, length);
}

/* ---- Iterations ---- */

static pm_value row_of(pm_builder *b, pm_value rows, pm_value number)
{
    if (number->constant)
        return pm_pick(b, rows, 0, pm_read_integer(b, number));
    return pm_take(b, rows, number, 0);
}

// Exporters declare the iteration number and the condition as scalars or as vectors of one.
static pm_operand as_declared(pm_builder *b, pm_value scalar, const pm_declaration *declaration)
{
    return pm_tensor_operand(declaration->info.rank == 1 ? pm_unsqueeze(b, scalar, 1) : scalar);
}

void pm_lower_iteration(pm_walk *walk, const pm_loop_body *body, pm_value number,
                        const pm_operand *carried, const pm_operand *invariants,
                        pm_operand *results)
{
    pm_builder *b = &walk->builder;
    const pm_model_graph *graph = body->graph;
    pm_operand *inputs = PM_BUILDER_NEW(b, pm_operand, graph->input_count);
    if (!inputs)
        return;

    pm_value yes = pm_integer(b, PUMICE_BOOL, 1);
    size_t count = 0;
    if (!body->is_scan) {
        inputs[count++] = as_declared(b, number, &graph->inputs[0]);
        inputs[count++] = as_declared(b, yes, &graph->inputs[1]);
    }
    for (size_t i = 0; i < body->carried_count; i++)
        inputs[count++] = carried[i];
    for (size_t i = 0; i < body->scanned_count; i++)
        inputs[count++] = pm_tensor_operand(row_of(b, invariants[i].tensor, number));

    // A scan's body gives no condition.
    results[0] = pm_tensor_operand(yes);
    pm_graph_call call = {.graph = graph,
                          .scope = body->scope,
                          .inputs = inputs,
                          .input_count = count,
                          .captures = invariants + body->scanned_count,
                          .output_count = pm_iteration_result_count(body) - body->is_scan};
    pm_walk_graph(walk, &call, results + body->is_scan);

    condition_of(b, results[0]);
    for (size_t i = 0; i < body->stack_count; i++)
        tensor_of(b, results[1 + body->carried_count + i], "each scan output");
}

typedef PM_LIST(pm_value) stack_parts;

static void add_part(pm_builder *b, stack_parts *parts, pm_value rows)
{
    if (!pm_failed(b) && !PM_PUSH(b->arena, parts, rows))
        pm_keep_status(b, pm_out_of_memory(b->err));
}

// With no rows, only the body's declaration can say what they would have been.
static pm_value join_stack(pm_builder *b, const pm_loop_body *body, size_t index,
                           const stack_parts *parts)
{
    if (parts->count)
        return pm_concat(b, parts->items, parts->count, 0);

    const pumice_value_info *row =
        &body->graph->outputs[!body->is_scan + body->carried_count + index].info;
    pm_shape shape = {.rank = 1};
    for (int axis = 0; axis < row->rank; axis++)
        pm_append_dim(b, &shape, pm_max(row->shape[axis], 0));
    return pm_full(b, row->type == PUMICE_UNDEFINED ? PUMICE_FLOAT32 : row->type, &shape, 0);
}

// Whether to write out the next iteration. An end beyond INT32_MAX stands for "until the condition
// fails", and says nothing about how many are left.
static bool should_unroll(const pm_walk *walk, const pm_iteration *loop)
{
    int64_t ahead = loop->end > INT32_MAX ? 1 : loop->end - loop->first;
    int64_t room = PM_MAX_UNROLLED_NODES - (int64_t)walk->nodes_unrolled;
    return loop->condition->constant && ahead <= room / (int64_t)(loop->body.graph->node_count + 1);
}

static void unroll_once(const pm_control_node *control, pm_iteration *loop, stack_parts *parts)
{
    pm_walk *walk = control->walk;
    pm_builder *b = &walk->builder;
    const pm_loop_body *body = &loop->body;
    pm_operand *results = PM_BUILDER_NEW(b, pm_operand, pm_iteration_result_count(body));
    if (!results)
        return;
    walk->nodes_unrolled += body->graph->node_count + 1;

    pm_value number = pm_integer(b, PUMICE_INT64, loop->first++);
    pm_lower_iteration(walk, body, number, loop->carried, loop->invariants, results);
    if (pm_failed(b))
        return;
    loop->condition = results[0].tensor;
    for (size_t i = 0; i < body->carried_count; i++)
        loop->carried[i] = results[1 + i];
    for (size_t i = 0; i < body->stack_count; i++) {
        pm_operand row = results[1 + body->carried_count + i];
        pm_walk_keep(walk, control->frame, row);
        add_part(b, &parts[i], pm_unsqueeze(b, row.tensor, 1));
    }
}

// Writes out as many iterations as can be foreseen and afforded, and leaves the rest to run time.
// `outputs` receives the carried operands, then the stacks.
static void lower_iterations(const pm_control_node *control, pm_iteration loop,
                             const pm_operand *initial, pm_operand *outputs)
{
    pm_walk *walk = control->walk;
    pm_builder *b = &walk->builder;
    stack_parts *parts = PM_BUILDER_NEW(b, stack_parts, loop.body.stack_count);
    loop.stacks = PM_BUILDER_NEW(b, pm_operand, loop.body.stack_count);
    if (!parts || !loop.stacks)
        return;
    loop.carried = memcpy(outputs, initial, loop.body.carried_count * sizeof *outputs);

    while (!pm_failed(b) && loop.first < loop.end) {
        if (loop.condition->constant && !pm_read_integer(b, loop.condition))
            break;
        if (!should_unroll(walk, &loop)) {
            pm_iterate_without_gradient(walk, &loop);
            break;
        }
        unroll_once(control, &loop, parts);
    }
    for (size_t i = 0; i < loop.body.stack_count; i++) {
        if (loop.stacks[i].kind == PM_OPERAND_TENSOR)
            add_part(b, &parts[i], loop.stacks[i].tensor);
        pm_value stack = join_stack(b, &loop.body, i, &parts[i]);
        outputs[loop.body.carried_count + i] = pm_tensor_operand(stack);
    }
}

// Completes a body whose graph and counts of inputs are known. False after a failure.
static bool describe_body(const pm_control_node *control, pm_loop_body *body)
{
    pm_builder *b = &control->walk->builder;
    size_t outputs = control->node->output_count;
    if (outputs < body->carried_count)
        pm_invalid(b, "carries %zu values, but has only %zu outputs", body->carried_count, outputs);
    body->graph = subgraph(control, "body");
    body->scope = control->scope;
    body->stack_count = outputs - body->carried_count;
    size_t inputs = body->carried_count + (body->is_scan ? body->scanned_count : 2);
    return body->graph && expect_signature(b, body->graph, inputs, outputs + !body->is_scan);
}

/* ---- Loop ---- */

static void lower_loop(const pm_control_node *control)
{
    pm_builder *b = &control->walk->builder;
    const pm_node *node = control->node;
    size_t fixed = node->input_count < 2 ? node->input_count : 2;
    pm_iteration loop = {.body.carried_count = node->input_count - fixed};
    if (!describe_body(control, &loop.body))
        return;

    pm_value limit = pm_input(node, 0);
    loop.end = limit ? pm_read_integer(b, limit) : INT64_MAX;
    bool go = !pm_input(node, 1) || pm_read_integer(b, condition_of(b, node->inputs[1]));
    loop.condition = pm_integer(b, PUMICE_BOOL, go);
    loop.invariants = gather_captures(control, loop.body.graph, 0);
    lower_iterations(control, loop, node->inputs + fixed, node->outputs);
}

/* ---- Scan ---- */

// One entry of a list attribute. Without the attribute, all are 0.
static int64_t listed(pm_builder *b, const pm_node *node, const char *name, size_t index)
{
    pm_integers list = pm_attr_ints(b, node, name);
    if (list.count && index >= list.count)
        pm_invalid(b, "%s has no entry %zu", name, index);
    return index < list.count ? list.items[index] : 0;
}

static bool is_reversed(pm_builder *b, const pm_node *node, const char *name, size_t index)
{
    int64_t direction = listed(b, node, name, index);
    if (direction != 0 && direction != 1)
        pm_invalid(b, "%s must be 0 or 1, not %lld", name, (long long)direction);
    return direction == 1;
}

// `inputs` are the initial states, then the scanned tensors.
static void scan(const pm_control_node *control, const pm_loop_body *body, const pm_operand *inputs,
                 pm_operand *outputs)
{
    pm_builder *b = &control->walk->builder;
    const pm_node *node = control->node;
    pm_operand *invariants = gather_captures(control, body->graph, body->scanned_count);
    pm_iteration loop = {
        .body = *body, .condition = pm_integer(b, PUMICE_BOOL, 1), .invariants = invariants};

    const char *directions = node->opset < 9 ? "directions" : "scan_input_directions";
    for (size_t i = 0; invariants && i < body->scanned_count; i++) {
        pm_value x = tensor_of(b, inputs[body->carried_count + i], "each scanned input");
        x = pm_move_axis(b, x, pm_axis(b, listed(b, node, "scan_input_axes", i), pm_rank(x)), 0);
        if (is_reversed(b, node, directions, i))
            x = pm_reverse(b, x, 0);
        if (i > 0 && pm_dim(x, 0) != loop.end)
            pm_invalid(b, "scanned input %zu has length %lld, but the first has %lld", i,
                       (long long)pm_dim(x, 0), (long long)loop.end);
        loop.end = pm_dim(x, 0);
        invariants[i] = pm_tensor_operand(x);
    }
    lower_iterations(control, loop, inputs, outputs);

    for (size_t i = 0; !pm_failed(b) && i < body->stack_count; i++) {
        pm_value *y = &outputs[body->carried_count + i].tensor;
        if (is_reversed(b, node, "scan_output_directions", i))
            *y = pm_reverse(b, *y, 0);
        int axis = pm_axis(b, listed(b, node, "scan_output_axes", i), pm_rank(*y));
        *y = pm_move_axis(b, *y, 0, axis);
    }
}

// Before opset 9, every input and output has a batch axis, and the first input holds lengths.
static void scan_batch(const pm_control_node *control, const pm_loop_body *body)
{
    pm_builder *b = &control->walk->builder;
    const pm_node *node = control->node;
    if (pm_input(node, 0))
        pm_unsupported(b, "sequence_lens is not supported");
    int64_t batch = pm_dim(tensor_of(b, node->inputs[1], "each input"), 0);
    if (batch < 1 || batch > PM_MAX_UNROLLED_NODES)
        pm_unsupported(b, "the batch must be from 1 to %d", PM_MAX_UNROLLED_NODES);
    pm_operand *inputs = PM_BUILDER_NEW(b, pm_operand, node->input_count);
    pm_value *rows = pm_builder_array(b, node->output_count, (size_t)batch * sizeof(pm_value));
    if (!inputs || !rows)
        return;

    for (int64_t at = 0; at < batch && !pm_failed(b); at++) {
        for (size_t i = 1; i < node->input_count; i++) {
            pm_value x = tensor_of(b, node->inputs[i], "each input");
            if (pm_rank(x) == 0 || pm_dim(x, 0) != batch)
                pm_invalid(b, "input %zu lacks the batch of %lld", i, (long long)batch);
            inputs[i - 1] = pm_tensor_operand(pm_pick(b, x, 0, at));
        }
        scan(control, body, inputs, node->outputs);
        for (size_t i = 0; i < node->output_count; i++)
            rows[(int64_t)i * batch + at] = tensor_of(b, node->outputs[i], "each output");
    }
    for (size_t i = 0; !pm_failed(b) && i < node->output_count; i++)
        node->outputs[i] =
            pm_tensor_operand(pm_stack(b, rows + (int64_t)i * batch, (size_t)batch, 0));
}

static void lower_scan(const pm_control_node *control)
{
    pm_builder *b = &control->walk->builder;
    const pm_node *node = control->node;
    bool batched = node->opset < 9;
    pm_loop_body body = {.is_scan = true};
    body.scanned_count = (size_t)pm_attr_size(b, node, "num_scan_inputs");
    if (node->input_count < body.scanned_count + batched) {
        pm_invalid(b, "has too few inputs to scan %zu", body.scanned_count);
        return;
    }
    body.carried_count = node->input_count - body.scanned_count - batched;
    if (!describe_body(control, &body))
        return;
    if (batched)
        scan_batch(control, &body);
    else
        scan(control, &body, node->inputs, node->outputs);
}

/* ---- The table ---- */

static const pm_control controls[] = {
    {"Gradient", 1, pm_lower_gradient, PM_TRAINING_DOMAIN},
    {"If", 1, lower_if, ""},
    {"Loop", 1, lower_loop, ""},
    {"Scan", 8, lower_scan, ""},
    {"SequenceMap", 17, lower_sequence_map, ""},
};

const pm_control *pm_control_at(size_t index)
{
    return index < PM_COUNT(controls) ? &controls[index] : NULL;
}

const pm_control *pm_find_control(const pm_model_node *node)
{
    for (size_t i = 0; i < PM_COUNT(controls); i++) {
        if (strcmp(node->op_type, controls[i].name) == 0 && node->opset >= controls[i].since &&
            strcmp(node->domain, controls[i].domain) == 0)
            return &controls[i];
    }
    return NULL;
}
