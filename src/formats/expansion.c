#include "formats/expansion.h"

typedef struct extent {
    enum {
        UNSEEN,
        MEASURING,
        MEASURED
    } state; // of a function
    size_t nodes;
    size_t depth; // of what lies within
} extent;

typedef struct survey {
    pm_reader *r;
    extent *functions;
} survey;

static extent measure_graph(const survey *s, const pm_model_graph *graph, size_t level);

static extent measure_function(const survey *s, const pm_model_function *function, size_t level)
{
    extent *known = &s->functions[function - s->r->model->functions];
    if (known->state == MEASURING) {
        pm_malformed(s->r, "the function \"%.200s\" calls itself", function->name);
    } else if (known->state == UNSEEN) {
        known->state = MEASURING;
        *known = measure_graph(s, &function->body, level);
    }
    return *known;
}

static bool shallow_enough(const survey *s, size_t levels)
{
    return pm_within_limit(s->r, levels, s->r->options.max_nesting,
                           "levels of nested graphs and functions");
}

static void include(const survey *s, extent *whole, extent part)
{
    whole->nodes += part.nodes;
    if (whole->depth <= part.depth)
        whole->depth = part.depth + 1;
    shallow_enough(s, whole->depth);
    pm_within_limit(s->r, whole->nodes, s->r->options.max_nodes,
                    "nodes, counting those of each call,");
}

static extent measure_graph(const survey *s, const pm_model_graph *graph, size_t level)
{
    extent whole = {MEASURED, graph->node_count, 0};
    for (size_t n = 0; n < graph->node_count && shallow_enough(s, level); n++) {
        const pm_model_node *node = &graph->nodes[n];
        const pm_model_function *called = node->function;
        if (called && (node->input_count > called->body.input_count ||
                       node->output_count > called->body.output_count))
            pm_malformed(s->r, "a call of \"%.200s\" has more inputs or outputs than the function",
                         called->name);
        if (called)
            include(s, &whole, measure_function(s, called, level + 1));
        for (size_t a = 0; a < node->attribute_count; a++) {
            const pm_attribute *attribute = &node->attributes[a];
            for (size_t g = 0; g < pm_graph_count(attribute); g++)
                include(s, &whole, measure_graph(s, &attribute->graphs[g], level + 1));
        }
    }
    return whole;
}

void pm_check_expansion(pm_reader *r)
{
    pm_model *model = r->model;
    survey s = {r, PM_SCRATCH(r, extent, model->function_count)};
    extent whole = r->status ? (extent){0} : measure_graph(&s, &model->graph, 0);
    model->expanded_nodes = whole.nodes;
    model->nesting = whole.depth;
    for (size_t f = 0; f < model->function_count && !r->status; f++)
        measure_function(&s, &model->functions[f], 0);
}
