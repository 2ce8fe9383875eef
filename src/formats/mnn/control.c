// If and While over subgraphs, as ONNX's If and Loop (formats/mnn/operators.h).
#include "formats/mnn/body.h"
#include "formats/mnn/operators.h"

enum {
    // Of both parameters. An If has its two branches where a While has its two graphs.
    CONDITION_GRAPH = 0,
    BODY_GRAPH = 1,
    INPUT_ALIASES = 2,
    OUTPUT_ALIASES = 3,
    UPDATE_ALIASES = 4,

    STRINGS = 0, // of a StringVec
};

typedef struct subgraph {
    const char *name;
    pm_mnn_body body;
    pm_flat_vector inputs, outputs;
} subgraph;

// The subgraph that the parameter names in `slot`, ready to be written into `graph`.
static subgraph open_subgraph(pm_mnn_op *op, int slot, pm_mnn_graph *graph)
{
    const char *name = pm_flat_string(op->parameter, slot);
    const pm_flat *found = pm_table_get(&graph->net->subgraphs, pm_string_key(name));
    if (!found)
        pm_malformed(op->r, "there is no subgraph \"%.200s\"", name);
    pm_flat table = found ? *found : (pm_flat){op->table.file};
    pm_mnn_body body = pm_mnn_open_body(graph, pm_flat_list(table, SUBGRAPH_OPERATORS, 4),
                                        pm_flat_list(table, SUBGRAPH_TENSORS, 4));
    return (subgraph){name, body, pm_flat_list(table, SUBGRAPH_INPUTS, 4),
                      pm_flat_list(table, SUBGRAPH_OUTPUTS, 4)};
}

// A subgraph that reaches itself ends here too.
static void translate_subgraph(subgraph *s)
{
    pm_mnn_net *net = s->body.graph->net;
    if (pm_within_limit(net->r, ++net->depth, net->r->options.max_nesting,
                        "levels of nested graphs"))
        pm_mnn_translate_body(&s->body);
    net->depth--;
}

static pm_mnn_tensor *output_at(subgraph *s, size_t index)
{
    if (index >= s->outputs.count)
        pm_malformed(s->body.graph->net->r, "the subgraph \"%.200s\" has too few outputs", s->name);
    return pm_mnn_tensor_at(&s->body, pm_flat_int_at(s->outputs, index));
}

static pm_flat_vector aliases_at(pm_flat_vector aliases, size_t index)
{
    return pm_flat_list(pm_flat_table_at(aliases, index), STRINGS, 4);
}

// Each input has a list of names, of which a subgraph has some.
static void bind_aliases(pm_mnn_op *op, subgraph *s, const int *values)
{
    pm_flat_vector aliases = pm_flat_list(op->parameter, INPUT_ALIASES, 4);
    for (size_t k = 0; k < op->in_count && !op->r->status; k++) {
        pm_flat_vector names = aliases_at(aliases, k);
        for (size_t n = 0; n < names.count; n++) {
            pm_mnn_tensor *tensor =
                pm_table_get(&s->body.by_name, pm_string_key(pm_flat_string_at(names, n)));
            if (tensor) {
                tensor->value = values[k];
                tensor->layout = op->in_layouts[k];
            }
        }
    }
}

// The operator as it writes nodes of its own into an inner graph.
static pm_mnn_op within(const pm_mnn_op *op, pm_mnn_graph *graph)
{
    return (pm_mnn_op){.r = op->r, .graph = graph, .name = op->name, .index = op->index};
}

static int is_true(pm_mnn_op *op, int value)
{
    int zero = PM_EMIT(op, "CastLike", pm_mnn_integer(op, 0), value);
    return PM_EMIT(op, "Greater", value, zero);
}

static pm_model_graph write_branch(pm_mnn_op *op, int branch)
{
    pm_reader *r = op->r;
    pm_mnn_graph graph = {op->graph->net};
    int *captured = PM_SCRATCH(r, int, op->in_count);
    for (size_t k = 0; k < op->in_count && !r->status; k++) {
        captured[k] = pm_mnn_new_value(&graph, op->name);
        pm_allocated(r, PM_PUSH(r->arena, &graph.captures, (pm_capture){captured[k], op->in[k]}));
    }
    subgraph s = open_subgraph(op, branch, &graph);
    bind_aliases(op, &s, captured);
    translate_subgraph(&s);

    pm_flat_vector aliases = pm_flat_list(op->parameter, OUTPUT_ALIASES, 4);
    for (size_t k = 0; k < op->out_count && !r->status; k++) {
        const char *name = pm_flat_string_at(aliases_at(aliases, k), (size_t)branch);
        const pm_mnn_tensor *result = *name ? pm_mnn_tensor_named(&s.body, name) : output_at(&s, k);
        pm_mnn_add_output(&graph, name, pm_mnn_value_of(&s.body, result));
        op->out_layouts[k] = result->layout;
    }
    return pm_mnn_finish_graph(&graph, s.name);
}

void pm_mnn_if(pm_mnn_op *op)
{
    int condition = is_true(op, op->in[0]);
    pm_mnn_set_graph(op, "then_branch", write_branch(op, 0));
    pm_mnn_set_graph(op, "else_branch", write_branch(op, 1));
    pm_mnn_emit_many(op, "If", &condition, 1, op->out, op->out_count);
}

// The body takes (iteration, condition, values) and gives (condition, values, scans).
static void translate_counted_loop(pm_mnn_op *op)
{
    pm_reader *r = op->r;
    pm_mnn_graph graph = {op->graph->net};
    pm_mnn_op inner = within(op, &graph);
    subgraph s = open_subgraph(op, BODY_GRAPH, &graph);
    if (op->in_count < 2 || s.inputs.count != op->in_count || s.outputs.count <= op->out_count ||
        s.outputs.count + 1 < op->in_count)
        pm_malformed(r, "its inputs and outputs do not fit those of its body");
    for (size_t k = 0; k < op->in_count && !r->status; k++) {
        pm_mnn_tensor *tensor = pm_mnn_tensor_at(&s.body, pm_flat_int_at(s.inputs, k));
        tensor->value = pm_mnn_add_input(&graph, op->name);
        tensor->layout = op->in_layouts[k];
        if (k < 2)
            tensor->value = pm_mnn_cast(&inner, tensor->value, PUMICE_INT32);
    }
    translate_subgraph(&s);
    int *results = PM_SCRATCH(r, int, s.outputs.count);
    for (size_t k = 0; k < s.outputs.count && !r->status; k++) {
        const pm_mnn_tensor *tensor = output_at(&s, k);
        int value = pm_mnn_value_of(&s.body, tensor);
        pm_mnn_add_output(&graph, op->name, k == 0 ? is_true(&inner, value) : value);
        if (k > 0 && k <= op->out_count)
            op->out_layouts[k - 1] = tensor->layout;
    }
    if (r->status)
        return;

    op->in[0] = pm_mnn_cast(op, op->in[0], PUMICE_INT64);
    op->in[1] = is_true(op, op->in[1]);
    pm_mnn_set_graph(op, "body", pm_mnn_finish_graph(&graph, s.name));
    pm_mnn_emit_many(op, "Loop", op->in, op->in_count, results, s.outputs.count - 1);
    for (size_t k = 0; k < op->out_count; k++)
        op->out[k] = results[k];
}

// Writes the condition of a TensorFlow loop into `writer`'s graph.
static int test_condition(pm_mnn_op *op, pm_mnn_op *writer, const int *values)
{
    subgraph s = open_subgraph(op, CONDITION_GRAPH, writer->graph);
    bind_aliases(op, &s, values);
    translate_subgraph(&s);
    return is_true(writer, pm_mnn_value_of(&s.body, output_at(&s, 0)));
}

// Which of the loop's values each name stands for, as a pointer into `values`.
static pm_table index_aliases(pm_mnn_op *op, int *values)
{
    pm_table places = pm_table_in_arena(&op->r->scratch);
    pm_flat_vector aliases = pm_flat_list(op->parameter, INPUT_ALIASES, 4);
    for (size_t k = 0; k < op->in_count && !op->r->status; k++) {
        pm_flat_vector names = aliases_at(aliases, k);
        for (size_t n = 0; n < names.count; n++)
            pm_allocated(op->r, pm_table_put(&places, pm_string_key(pm_flat_string_at(names, n)),
                                             &values[k]));
    }
    return places;
}

static int *place_of(pm_mnn_op *op, const pm_table *places, const char *name)
{
    int *place = pm_table_get(places, pm_string_key(name));
    if (!place)
        pm_malformed(op->r, "\"%.200s\" is none of the loop's values", name);
    return op->r->status ? NULL : place;
}

// Every input is carried. An update is (the body's output, the input that it feeds).
static void translate_tested_loop(pm_mnn_op *op)
{
    pm_reader *r = op->r;
    int *inputs = PM_SCRATCH(r, int, 2 + op->in_count), *values = PM_SCRATCH(r, int, op->in_count);
    if (r->status)
        return;
    pm_mnn_graph graph = {op->graph->net};
    pm_mnn_op inner = within(op, &graph);
    for (size_t k = 0; k < 2 + op->in_count; k++) {
        int value = pm_mnn_add_input(&graph, op->name);
        inputs[k] = k < 2 ? PM_NO_VALUE : op->in[k - 2];
        if (k >= 2)
            values[k - 2] = value;
    }
    inputs[1] = test_condition(op, op, op->in);

    subgraph s = open_subgraph(op, BODY_GRAPH, &graph);
    bind_aliases(op, &s, values);
    translate_subgraph(&s);
    pm_table places = index_aliases(op, values);
    pm_flat_vector updates = pm_flat_list(op->parameter, UPDATE_ALIASES, 4);
    for (size_t k = 0; k < updates.count && !r->status; k++) {
        const char *source = pm_flat_string_at(aliases_at(updates, k), 0);
        int *place = place_of(op, &places, pm_flat_string_at(aliases_at(updates, k), 1));
        if (place && pm_allocated(r, pm_table_put(&places, pm_string_key(source), place)))
            *place = pm_mnn_value_of(&s.body, pm_mnn_tensor_named(&s.body, source));
    }
    pm_mnn_add_output(&graph, op->name, test_condition(op, &inner, values));
    for (size_t k = 0; k < op->in_count; k++)
        pm_mnn_add_output(&graph, op->name, values[k]);

    pm_mnn_set_graph(op, "body", pm_mnn_finish_graph(&graph, s.name));
    pm_mnn_emit_many(op, "Loop", inputs, 2 + op->in_count, values, op->in_count);
    pm_flat_vector results = pm_flat_list(op->parameter, OUTPUT_ALIASES, 4);
    for (size_t k = 0; k < op->out_count; k++) {
        const int *place = place_of(op, &places, pm_flat_string_at(results, k));
        if (!place)
            return;
        op->out[k] = *place;
        op->out_layouts[k] = op->in_layouts[place - values];
    }
}

void pm_mnn_while(pm_mnn_op *op)
{
    if (*pm_flat_string(op->parameter, CONDITION_GRAPH))
        translate_tested_loop(op);
    else
        translate_counted_loop(op);
}
