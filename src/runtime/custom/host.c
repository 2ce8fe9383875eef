// A custom operator that is a function on the host (runtime/custom/custom.h).
#include <string.h>

#include "base/element.h"
#include "runtime/arguments.h"
#include "runtime/custom/custom.h"

// What a plan keeps of the node. It points only to what lives with the session.
typedef struct kept_node {
    const pumice_operator *given;
    int opset;
    size_t input_count, output_count, attribute_count;
    pm_attribute attributes[]; // and then the type of each input
} kept_node;

struct pumice_results {
    pm_arena *arena;
    pm_array *arrays;
    size_t count;
    pumice_status status;
    pumice_error *err;
};

static pumice_type *input_types(const kept_node *node)
{
    return (pumice_type *)(node->attributes + node->attribute_count);
}

static pumice_status reserve(const pumice_results *results, size_t index, pumice_type type,
                             const int64_t *shape, int32_t rank)
{
    if (index >= results->count)
        return pm_fail(results->err, PUMICE_INVALID_ARGUMENT, "the node has no output %zu", index);
    pm_array *array = &results->arrays[index];
    size_t bytes;
    PM_TRY(pm_read_shape(type, shape, (size_t)rank, &array->shape, results->err));
    PM_TRY(pm_count_bytes(type, &array->shape, &bytes, results->err));
    array->type = type;
    array->data = PM_NEW(results->arena, char, bytes);
    return array->data ? PUMICE_OK : pm_out_of_memory(results->err);
}

void *pumice_results_reserve(pumice_results *results, size_t index, pumice_type type,
                             const int64_t *shape, int32_t rank)
{
    if (!results || results->status)
        return NULL;
    results->status = reserve(results, index, type, shape, rank);
    return results->status ? NULL : (void *)results->arrays[index].data;
}

static pumice_status compute(pm_arena *arena, const void *parameters, const pm_array *inputs,
                             pm_array *outputs, pumice_error *err)
{
    const kept_node *node = parameters;
    pumice_array *shown = PM_NEW(arena, pumice_array, node->input_count);
    if (!shown)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < node->input_count; i++) {
        if (input_types(node)[i] != PUMICE_UNDEFINED)
            PM_TRY(pm_show_array(arena, inputs++, input_types(node)[i], &shown[i], err));
    }
    pumice_use_info use = {shown, node->input_count, .output_count = node->output_count,
                           .opset = node->opset};
    PM_TRY(pm_show_attributes(arena, node->attributes, node->attribute_count, &use, err));

    memset(outputs, 0, node->output_count * sizeof *outputs);
    pumice_results results = {arena, outputs, node->output_count, PUMICE_OK, err};
    pumice_error error = {0};
    pumice_status status = node->given->compute(node->given->user, &use, &results, &error);
    PM_TRY(results.status);
    PM_TRY(pm_adopt_failure(status, &error, err));
    for (size_t i = 0; i < node->output_count; i++) {
        if (!outputs[i].data)
            return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the function did not give output %zu", i);
    }
    return PUMICE_OK;
}

pm_value pm_lower_custom_host(pm_builder *b, const pm_node *node)
{
    size_t bytes = sizeof(kept_node) + node->attribute_count * sizeof(pm_attribute) +
                   node->input_count * sizeof(pumice_type);
    kept_node *kept = pm_builder_array(b, 1, bytes);
    pm_value *inputs = PM_BUILDER_NEW(b, pm_value, node->input_count);
    pm_value *outputs = PM_BUILDER_NEW(b, pm_value, node->output_count);
    if (!kept || !inputs || !outputs)
        return NULL;
    *kept = (kept_node){&((const pm_custom_operator *)node->op)->given, node->opset,
                        node->input_count, node->output_count, node->attribute_count};
    for (size_t i = 0; i < node->attribute_count; i++)
        kept->attributes[i] = node->attributes[i];

    pm_host_call call = {compute, kept, bytes, inputs, 0, node->output_count};
    for (size_t i = 0; i < node->input_count; i++) {
        pm_value x = pm_input(node, i);
        if (!x)
            continue;
        input_types(kept)[i] = x->type;
        inputs[call.input_count++] = x;
    }
    pm_call_host(b, &call, outputs);
    for (size_t i = 0; i < node->output_count; i++)
        pm_set_output(node, i, outputs[i]);
    return NULL;
}
