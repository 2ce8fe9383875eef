#include "support/model_checks.h"

#include <stdlib.h>
#include <string.h>

#include "base/element.h"

static bool is_string(const char *string)
{
    volatile size_t length = string ? strlen(string) + 1 : 0;
    return length > 0;
}

static bool is_array(const pm_array *array)
{
    int64_t count = pm_shape_count(&array->shape);
    if (count < 0 || !array->data || !pumice_type_bits(array->type))
        return false;
    if (count > 0) {
        pm_element_load(array->type, array->data, 0);
        pm_element_load(array->type, array->data, count - 1);
    }
    return true;
}

typedef struct values {
    bool *defined;
    size_t count;
} values;

static bool define(const values *v, int id)
{
    if ((size_t)id >= v->count || v->defined[id])
        return false;
    v->defined[id] = true;
    return true;
}

static bool is_defined(const values *v, int id)
{
    return (size_t)id < v->count && v->defined[id];
}

static bool is_graph(const pm_model_graph *graph, const values *outer);

static bool is_attribute(const pm_attribute *attribute, const values *v)
{
    bool good = is_string(attribute->name);
    for (size_t i = 0; i < attribute->count; i++) {
        if (attribute->kind == PM_ATTRIBUTE_STRING || attribute->kind == PM_ATTRIBUTE_STRINGS)
            good &= is_string(attribute->strings[i]);
        if (attribute->kind == PM_ATTRIBUTE_TENSOR || attribute->kind == PM_ATTRIBUTE_TENSORS)
            good &= is_array(&attribute->tensors[i]);
        if (attribute->kind == PM_ATTRIBUTE_GRAPH || attribute->kind == PM_ATTRIBUTE_GRAPHS)
            good &= is_graph(&attribute->graphs[i], v);
    }
    return good;
}

static bool is_node(const pm_model_node *node, const values *v)
{
    bool good = is_string(node->name) && is_string(node->op_type) && is_string(node->domain);
    for (size_t i = 0; i < node->input_count; i++)
        good &= node->inputs[i] == PM_NO_VALUE || is_defined(v, node->inputs[i]);
    for (size_t i = 0; i < node->attribute_count; i++)
        good &= is_attribute(&node->attributes[i], v);
    for (size_t i = 0; i < node->output_count; i++)
        good &= node->outputs[i] == PM_NO_VALUE || define(v, node->outputs[i]);
    return good;
}

static bool is_graph(const pm_model_graph *graph, const values *outer)
{
    values v = {calloc(graph->value_count + 1, sizeof(bool)), graph->value_count};
    bool good = is_string(graph->name);
    for (size_t i = 0; i < graph->input_count; i++)
        good &= define(&v, graph->inputs[i].value) && is_string(graph->inputs[i].info.name);
    for (size_t i = 0; i < graph->weight_count; i++)
        good &= define(&v, graph->weights[i].value) && is_array(&graph->weights[i].array);
    for (size_t i = 0; i < graph->capture_count; i++)
        good &= define(&v, graph->captures[i].value) && is_defined(outer, graph->captures[i].outer);
    for (size_t i = 0; i < graph->node_count; i++)
        good &= is_node(&graph->nodes[i], &v);
    for (size_t i = 0; i < graph->output_count; i++)
        good &= is_defined(&v, graph->outputs[i].value) && is_string(graph->outputs[i].info.name);
    for (size_t i = 0; i < v.count; i++)
        good &= v.defined[i] && is_string(graph->value_names[i]);
    free(v.defined);
    return good;
}

bool model_is_well_formed(const pm_model *model)
{
    const values none = {0};
    bool good = is_graph(&model->graph, &none) && is_string(model->version) &&
                is_string(model->description) && is_string(model->producer_name);
    for (size_t i = 0; i < model->function_count; i++)
        good &= is_graph(&model->functions[i].body, &none);
    return good;
}
