// Models in pumice/diagnostics.h: loading one for timing, and the steps of its quantised outputs.
#include <math.h>
#include <string.h>

#include "base/element.h"
#include "base/integers.h"
#include "pumice/diagnostics.h"
#include "runtime/arguments.h"
#include "runtime/model_handle.h"

pumice_status pumice_model_load_for_timing(const char *path, const pumice_load_options *options,
                                           pumice_model **out, pumice_error *error)
{
    return pm_load_model_file(path, true, options, out, error);
}

typedef struct value_facts {
    const pm_array *constant; // NULL unless the file states the value
    double step;
} value_facts;

// Each element of their first result is one of their first input's.
static const char *const movers[] = {
    "ChannelsFirst", "ChannelsLast", "Flatten", "Gather",    "Identity",  "MaxPool",
    "Reshape",       "Slice",        "Squeeze", "Transpose", "Unsqueeze",
};

static bool only_moves(const char *op_type)
{
    for (size_t k = 0; k < PM_COUNT(movers); k++)
        if (strcmp(op_type, movers[k]) == 0)
            return true;
    return false;
}

static bool gives_levels(const char *op_type)
{
    return strcmp(op_type, "QuantizeLinear") == 0 ||
           strncmp(op_type, "QLinear", strlen("QLinear")) == 0;
}

static double finest(const pm_array *scales)
{
    if (!scales || !pm_type_is_float(scales->type))
        return 0;
    double least = INFINITY;
    for (int64_t k = 0, count = pm_shape_count(&scales->shape); k < count; k++)
        least = fmin(least, fabs(pm_element_load(scales->type, scales->data, k).f));
    return isfinite(least) ? least : 0;
}

static value_facts of_input(const value_facts *facts, const pm_model_node *node, size_t index)
{
    bool given = index < node->input_count && node->inputs[index] != PM_NO_VALUE;
    return given ? facts[node->inputs[index]] : (value_facts){0};
}

static value_facts of_result(const value_facts *facts, const pm_model_node *node)
{
    const pm_attribute *value = pm_find_attribute(node->attributes, node->attribute_count, "value");
    if (strcmp(node->op_type, "Constant") == 0 && value && value->kind == PM_ATTRIBUTE_TENSOR)
        return (value_facts){.constant = value->count ? value->tensors : NULL};
    if (strcmp(node->op_type, "DequantizeLinear") == 0)
        return (value_facts){.step = finest(of_input(facts, node, 1).constant)};
    if (only_moves(node->op_type))
        return of_input(facts, node, 0);
    return (value_facts){.step = gives_levels(node->op_type) ? 1 : 0};
}

pumice_status pumice_model_output_steps(const pumice_model *model, double *steps,
                                        pumice_error *error)
{
    PM_REQUIRE(error, model, "model");
    PM_REQUIRE(error, steps, "steps");
    const pm_model_graph *graph = &model->content.graph;
    pm_arena scratch = pm_arena_make(&model->allocator);
    value_facts *facts = PM_NEW(&scratch, value_facts, graph->value_count);
    if (!facts)
        return pm_out_of_memory(error);

    for (size_t k = 0; k < graph->weight_count; k++)
        facts[graph->weights[k].value].constant = &graph->weights[k].array;
    for (size_t k = 0; k < graph->node_count; k++) {
        const pm_model_node *node = &graph->nodes[k];
        if (!node->function && node->output_count && node->outputs[0] != PM_NO_VALUE)
            facts[node->outputs[0]] = of_result(facts, node);
    }
    for (size_t k = 0; k < graph->output_count; k++)
        steps[k] = facts[graph->outputs[k].value].step;
    pm_arena_release(&scratch);
    return PUMICE_OK;
}
