#include "runtime/differentiate.h"

#include "ir/derivatives.h"
#include "ir/gradient.h"

enum {
    MOST_LEVELS = 8, // of Gradient nodes that lower each other again
};

void pm_find_variables(pm_walk *walk, pm_frame *frame)
{
    pm_builder *b = &walk->builder;
    const pm_model_graph *graph = frame->graph;
    const pm_meaning *meanings = pm_meanings(walk->inventory, graph);
    bool *variables = NULL;
    for (size_t i = 0; i < graph->node_count; i++) {
        const pm_model_node *node = &graph->nodes[i];
        if (!meanings[i].control || meanings[i].control->lower != pm_lower_gradient ||
            !pm_is_needed(frame->needed_until, frame->given, node))
            continue;
        if (!variables) {
            frame->variables = variables = PM_BUILDER_NEW(b, bool, graph->value_count);
            if (!variables)
                return;
            if (!pm_index_values(b->arena, graph, &frame->names))
                pm_keep_status(b, pm_out_of_memory(b->err));
        }
        const pm_attribute *xs = pm_find_attribute(node->attributes, node->attribute_count, "xs");
        for (size_t k = 0; xs && xs->kind == PM_ATTRIBUTE_STRINGS && k < xs->count; k++) {
            int id = pm_find_value(&frame->names, xs->strings[k]);
            if (id != PM_NO_VALUE)
                variables[id] = true;
        }
    }
}

/* ---- One node ---- */

// The node's inputs stand for the values named in `xs`, then for those in `zs`.
typedef struct request {
    const pm_control_node *control;
    const int *sources; // the inputs' own ids
    int *named;         // the ids that they stand for
    int result;
    size_t x_count;
} request;

static int require_id(pm_builder *b, const pm_value_index *names, const char *name)
{
    int id = pm_find_value(names, name);
    if (id == PM_NO_VALUE)
        pm_invalid(b, "the graph has no value named \"%.200s\"", name);
    return id;
}

static bool read_request(request *r)
{
    pm_builder *b = &r->control->walk->builder;
    const pm_node *node = r->control->node;
    const pm_value_index *names = &r->control->frame->names;
    const pm_attribute *xs = pm_attr_required(b, node, "xs", PM_ATTRIBUTE_STRINGS);
    const pm_attribute *zs = pm_attr(b, node, "zs", PM_ATTRIBUTE_STRINGS);
    const pm_attribute *y = pm_attr_required(b, node, "y", PM_ATTRIBUTE_STRING);
    r->named = PM_BUILDER_NEW(b, int, node->input_count);
    if (!xs || !y || !r->named)
        return false;
    r->x_count = xs->count;
    if (node->input_count != xs->count + (zs ? zs->count : 0) || node->output_count > xs->count) {
        pm_invalid(b, "needs an input for each of xs and zs, and at most an output for each of xs");
        return false;
    }
    r->result = require_id(b, names, y->strings[0]);
    for (size_t i = 0; i < node->input_count; i++) {
        const char *name = zs && i >= xs->count ? zs->strings[i - xs->count] : xs->strings[i];
        r->named[i] = require_id(b, names, name);
        pm_value given = pm_input(node, i);
        if (!given || (i < xs->count && !pm_type_is_float(given->type)))
            pm_invalid(b, "\"%.200s\" must be a tensor%s", name, given ? " of floats" : "");
    }
    return !pm_failed(b);
}

// Input i as the result sees it: a variable, or a value that no gradient passes through.
static pm_value independent(const request *r, size_t i)
{
    pm_builder *b = &r->control->walk->builder;
    pm_value x = pm_input(r->control->node, i);
    const bool *variables = r->control->frame->variables;
    if (i < r->x_count) {
        bool is_variable = r->sources[i] == r->named[i] && variables && variables[r->named[i]];
        return is_variable ? x : pm_variable(b, x);
    }
    bool is_leaf = x->constant || (x->kind == PM_INPUT && !pm_derivative_of(b, x));
    return is_leaf ? x : pm_stop_gradient(b, x);
}

// Lowers what the result needs once more, from other values.
static pm_operand lower_again(const request *r, const pm_value *values)
{
    const pm_control_node *control = r->control;
    pm_builder *b = &control->walk->builder;
    const pm_frame *frame = control->frame;
    const pm_model_graph *graph = frame->graph;
    pm_operand *given = PM_BUILDER_NEW(b, pm_operand, graph->value_count), result = {0};
    pm_graph_call call = {graph, control->scope, .output_ids = &r->result, .output_count = 1,
                          .given = given};
    if (++call.scope.gradient_levels > MOST_LEVELS)
        pm_invalid(b, "y depends on its own gradient, or on more than %d levels of gradients",
                   MOST_LEVELS);
    if (!given || pm_failed(b))
        return result;

    // What the node leaves unnamed is as the graph was given it.
    for (size_t id = 0; frame->given && id < graph->value_count; id++)
        if (frame->given[id].kind != PM_OPERAND_ABSENT)
            given[id] = frame->values[id];
    for (size_t i = 0; i < graph->input_count; i++)
        given[graph->inputs[i].value] = frame->values[graph->inputs[i].value];
    for (size_t i = 0; i < graph->capture_count; i++)
        given[graph->captures[i].value] = frame->values[graph->captures[i].value];
    for (size_t i = 0; i < control->node->input_count; i++)
        given[r->named[i]] = pm_tensor_operand(values[i]);
    pm_walk_graph(control->walk, &call, &result);
    return result;
}

void pm_lower_gradient(const pm_control_node *control)
{
    pm_builder *b = &control->walk->builder;
    const pm_node *node = control->node;
    request r = {control, control->walk->node->inputs};
    pm_value *values = PM_BUILDER_NEW(b, pm_value, 2 * node->input_count);
    if (!values || !read_request(&r))
        return;

    // The graph's own result serves if it has one, so both share their work and their random
    // numbers.
    pm_operand result = control->frame->values[r.result];
    for (size_t i = 0; i < node->input_count; i++) {
        values[i] = independent(&r, i);
        if (values[i] != control->frame->values[r.named[i]].tensor)
            result = (pm_operand){0};
    }
    if (result.kind == PM_OPERAND_ABSENT)
        result = lower_again(&r, values);
    if (result.kind != PM_OPERAND_TENSOR) {
        pm_invalid(b, "y must be a tensor");
        return;
    }
    pm_value *gradients = values + node->input_count;
    pm_differentiate(b, result.tensor, NULL, values, r.x_count, gradients);
    for (size_t i = 0; i < r.x_count; i++)
        pm_set_output(node, i, gradients[i]);
}

/* ---- Loops that are not written out ---- */

typedef PM_LIST(pm_value) tensor_list;

static void list_tensors(pm_builder *b, tensor_list *list, const pm_operand *operands, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        const pm_operand *operand = &operands[at];
        bool single = operand->kind == PM_OPERAND_TENSOR;
        for (size_t k = 0; k < (single ? 1 : operand->count) && !pm_failed(b); k++)
            if (!PM_PUSH(b->arena, list, single ? operand->tensor : operand->items[k]))
                pm_keep_status(b, pm_out_of_memory(b->err));
    }
}

void pm_iterate_without_gradient(pm_walk *walk, const pm_iteration *loop)
{
    pm_builder *b = &walk->builder;
    tensor_list before = {0}, after = {0};
    list_tensors(b, &before, loop->carried, loop->body.carried_count);
    list_tensors(b, &before, loop->invariants, pm_invariant_count(&loop->body));
    walk->iterate(walk, loop);
    list_tensors(b, &after, loop->carried, loop->body.carried_count);
    list_tensors(b, &after, loop->stacks, loop->body.stack_count);
    pm_derivative none = {
        .inputs = before.items, .input_count = before.count, .output_count = after.count};
    pm_give_derivative(b, &none, after.items);
}
