// Which of a model's initializers are trained, and which are running statistics.
#include <string.h>

#include "base/element.h"
#include "runtime/training/step.h"
#include "runtime/walk.h"

enum {
    RUNNING_MEAN = 3, // BatchNormalization's input; the variance follows
};

// From this input on, an operator's initializers are settings. Exporters store those like weights.
static const struct {
    const char *op_type;
    size_t first;
} settings[] = {
    {"BatchNormalization", RUNNING_MEAN},
    {"Clip", 1},
    {"DequantizeLinear", 0},
    {"Div", 1},
    {"Dropout", 1},
    {"Max", 0},
    {"Min", 0},
    {"NegativeLogLikelihoodLoss", 1},
    {"Pad", 1},
    {"Pow", 1},
    {"QuantizeLinear", 1},
    {"Range", 0},
    {"Resize", 1},
    {"RotaryEmbedding", 1},
    {"SoftmaxCrossEntropyLoss", 1},
    {"Sub", 1},
    {"Upsample", 1},
    {"Where", 0},
};

typedef struct chooser {
    pm_arena *arena;
    const pm_model_graph *graph;
    pm_trained *trained;
    pumice_error *err;
    pm_value_index names;

    // By id.
    const pm_model_weight **weights;
    size_t *needed_until;
    int *origins; // what an Identity passes on; else the value itself
    size_t *readers;
    bool *is_setting, *is_taken;
} chooser;

static bool is_standard(const pm_model_node *node, const char *op_type)
{
    return !node->domain[0] && !node->function && strcmp(node->op_type, op_type) == 0;
}

static void note_inputs(chooser *c, const pm_model_node *node)
{
    size_t first_setting = SIZE_MAX;
    for (size_t k = 0; k < PM_COUNT(settings); k++)
        if (is_standard(node, settings[k].op_type))
            first_setting = settings[k].first;
    for (size_t i = 0; i < node->input_count; i++) {
        int id = node->inputs[i];
        if (id == PM_NO_VALUE)
            continue;
        c->readers[id]++;
        c->is_setting[c->origins[id]] |= i >= first_setting;
        if (is_standard(node, "Identity") && node->output_count && node->outputs[0] != PM_NO_VALUE)
            c->origins[node->outputs[0]] = c->origins[id];
    }
}

static pumice_status survey(chooser *c)
{
    const pm_model_graph *graph = c->graph;
    size_t count = graph->value_count;
    c->weights = PM_NEW(c->arena, const pm_model_weight *, count);
    c->needed_until = PM_NEW(c->arena, size_t, count);
    c->origins = PM_NEW(c->arena, int, count);
    c->readers = PM_NEW(c->arena, size_t, count);
    c->is_setting = PM_NEW(c->arena, bool, count);
    c->is_taken = PM_NEW(c->arena, bool, count);
    if (!c->weights || !c->needed_until || !c->origins || !c->readers || !c->is_setting ||
        !c->is_taken || !pm_index_values(c->arena, graph, &c->names))
        return pm_out_of_memory(c->err);
    for (size_t id = 0; id < count; id++)
        c->origins[id] = (int)id;
    for (size_t i = 0; i < graph->weight_count; i++)
        c->weights[graph->weights[i].value] = &graph->weights[i];
    for (size_t i = 0; i < graph->node_count; i++)
        note_inputs(c, &graph->nodes[i]);
    return PUMICE_OK;
}

static pumice_status take(chooser *c, int id)
{
    const pm_model_weight *weight = c->weights[id];
    const char *problem = !weight                                 ? "is not an initializer"
                          : !pm_type_is_float(weight->array.type) ? "does not hold floats"
                          : c->is_taken[id]                       ? "is to be trained already"
                                                                  : NULL;
    if (problem)
        return pm_fail(c->err, PUMICE_INVALID_ARGUMENT, "\"%.200s\" %s", c->graph->value_names[id],
                       problem);
    c->is_taken[id] = true;
    return PM_PUSH(c->arena, &c->trained->weights, weight) ? PUMICE_OK : pm_out_of_memory(c->err);
}

static pumice_status take_weights(chooser *c, const pumice_trainer_options *options)
{
    for (size_t i = 0; i < options->weight_count; i++) {
        int id;
        PM_TRY(pm_require_value(&c->names, options->weight_names[i], &id, c->err));
        if (!c->needed_until[id])
            return pm_fail(c->err, PUMICE_INVALID_ARGUMENT,
                           "the loss does not depend on \"%.200s\"", options->weight_names[i]);
        PM_TRY(take(c, id));
    }
    for (size_t i = 0; !options->weight_count && i < c->graph->weight_count; i++) {
        const pm_model_weight *weight = &c->graph->weights[i];
        if (pm_type_is_float(weight->array.type) && weight->array.shape.rank > 0 &&
            pm_shape_count(&weight->array.shape) > 0 && c->needed_until[weight->value] &&
            !c->is_setting[weight->value])
            PM_TRY(take(c, weight->value));
    }
    c->trained->gradient_count = c->trained->weights.count;
    if (c->trained->gradient_count == 0)
        return pm_fail(c->err, PUMICE_INVALID_ARGUMENT, "the loss depends on no weight to train");
    return PUMICE_OK;
}

static bool is_in_training_mode(const pm_model_node *node)
{
    const pm_attribute *mode =
        pm_find_attribute(node->attributes, node->attribute_count, "training_mode");
    return mode && mode->kind == PM_ATTRIBUTE_INT && mode->count && mode->ints[0];
}

static pumice_status take_statistics(chooser *c, const pm_model_node *node)
{
    for (size_t i = RUNNING_MEAN; i < RUNNING_MEAN + 2; i++) {
        int id = i < node->input_count ? node->inputs[i] : PM_NO_VALUE;
        if (id == PM_NO_VALUE || !c->weights[id] || c->readers[id] > 1)
            return pm_fail(c->err, PUMICE_UNSUPPORTED,
                           "its running statistics can be updated only if they are initializers "
                           "that nothing else reads");
        PM_TRY(take(c, id));
    }
    return PUMICE_OK;
}

static pumice_status take_norms(chooser *c, bool all)
{
    for (size_t i = 0; i < c->graph->node_count; i++) {
        const pm_model_node *node = &c->graph->nodes[i];
        if (!is_standard(node, "BatchNormalization") || !(all || is_in_training_mode(node)) ||
            !pm_is_needed(c->needed_until, NULL, node))
            continue;
        pumice_status status = take_statistics(c, node);
        if (status != PUMICE_OK)
            return pm_fail_in_node(c->err, status, node);
        if (!PM_PUSH(c->arena, &c->trained->norms, i))
            return pm_out_of_memory(c->err);
    }
    return PUMICE_OK;
}

pumice_status pm_choose_trained(pm_arena *arena, const pm_model_graph *graph,
                                const pumice_trainer_options *options, pm_trained *trained,
                                pumice_error *err)
{
    chooser c = {arena, graph, trained, err};
    PM_TRY(survey(&c));
    if (options->output_name)
        PM_TRY(pm_require_value(&c.names, options->output_name, &trained->result, err));
    else if (graph->output_count)
        trained->result = graph->outputs[0].value;
    else
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the model has no output to take a loss of");
    pm_graph_call call = {graph, .output_ids = &trained->result, .output_count = 1};
    pm_find_uses(&call, c.needed_until);
    PM_TRY(take_weights(&c, options));
    return take_norms(&c, options->batch_statistics);
}
