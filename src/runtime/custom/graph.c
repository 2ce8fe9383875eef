// A custom operator that is spelled with the public builder (runtime/custom/custom.h).
//
// Its draft is gone before the plan is, so nothing of it may be used in place: that is why it is
// lowered here, and not by the walk.
#include <string.h>

#include "runtime/builder/draft.h"
#include "runtime/custom/custom.h"
#include "runtime/walk.h"

// Asks the application for the draft. The node's inputs that are present are the draft's.
static pumice_status write_draft(pm_builder *b, const pm_node *node, pumice_builder *draft,
                                 pumice_value *outputs)
{
    pumice_array *arrays = PM_BUILDER_NEW(b, pumice_array, node->input_count);
    pumice_value *inputs = PM_BUILDER_NEW(b, pumice_value, node->input_count);
    if (!arrays || !inputs)
        return b->status;
    for (size_t i = 0; i < node->input_count; i++) {
        pm_value x = pm_input(node, i);
        if (!x)
            continue;
        arrays[i] = (pumice_array){NULL, x->shape.dims, pm_rank(x), x->type};
        inputs[i] = pumice_builder_input(draft, NULL, x->type, x->shape.dims, pm_rank(x));
    }
    PM_TRY(pumice_builder_status(draft, b->err));
    pumice_use_info use = {arrays, node->input_count, .output_count = node->output_count,
                           .opset = node->opset};
    PM_TRY(pm_show_attributes(b->arena, node->attributes, node->attribute_count, &use, b->err));

    size_t input_count = draft->inputs.count;
    const pumice_operator *given = &((const pm_custom_operator *)node->op)->given;
    pumice_error error = {0};
    pumice_status status = given->lower(given->user, &use, draft, inputs, outputs, &error);
    if (draft->inputs.count > input_count)
        pm_misuse(draft, "a lowering cannot add an input");
    for (size_t i = 0; i < node->output_count; i++) {
        bool wanted = !node->output_ids || node->output_ids[i] != PM_NO_VALUE;
        if (pm_draft_use(draft, outputs[i]) == PM_NO_VALUE && wanted && status == PUMICE_OK)
            pm_misuse(draft, "the lowering did not set output %zu", i);
    }
    PM_TRY(pumice_builder_status(draft, b->err));
    return pm_adopt_failure(status, &error, b->err);
}

static pm_operand copy_of(pm_builder *b, const pm_array *array)
{
    return pm_tensor_operand(pm_constant(b, array->type, &array->shape, array->data));
}

static void lower_step(pm_builder *b, const pm_model_node *step, pm_operand *values)
{
    pm_node node = pm_bind_node(b, step, values, &(pm_scope){0});
    if (pm_failed(b))
        return;
    node.op = step->function ? NULL : pm_find_operator(step->domain, step->op_type, step->opset);
    if (!node.op)
        pm_unsupported(b, "it is not an operator that a lowering can use");
    else if (strcmp(step->op_type, "Constant") == 0 && node.attribute_count == 1 &&
             node.output_count == 1 && node.attributes->kind == PM_ATTRIBUTE_TENSOR)
        node.outputs[0] = copy_of(b, node.attributes->tensors);
    else
        pm_lower_node(b, &node);
    if (pm_failed(b))
        pm_fail_at(b->err, b->status, "step %d (%.80s)", step->index, step->op_type);
    for (size_t i = 0; i < step->output_count; i++) {
        if (step->outputs[i] != PM_NO_VALUE)
            values[step->outputs[i]] = node.outputs[i];
    }
}

static void lower_draft(pm_builder *b, const pm_node *node, const pumice_builder *draft,
                        const pumice_value *outputs)
{
    pm_operand *values = PM_BUILDER_NEW(b, pm_operand, draft->names.count);
    if (!values)
        return;
    const pm_declaration *input = draft->inputs.items;
    for (size_t i = 0; i < node->input_count; i++) {
        if (pm_input(node, i))
            values[input++->value] = node->inputs[i];
    }
    for (size_t i = 0; i < draft->weights.count; i++)
        values[draft->weights.items[i].value] = copy_of(b, &draft->weights.items[i].array);
    for (size_t i = 0; i < draft->nodes.count && !pm_failed(b); i++)
        lower_step(b, &draft->nodes.items[i], values);
    for (size_t i = 0; i < node->output_count; i++) {
        if (outputs[i])
            node->outputs[i] = values[outputs[i] - 1];
    }
}

pm_value pm_lower_custom_graph(pm_builder *b, const pm_node *node)
{
    pumice_value *outputs = PM_BUILDER_NEW(b, pumice_value, node->output_count);
    pumice_builder_options options = PUMICE_BUILDER_OPTIONS(.allocator = &b->arena->allocator);
    pumice_builder *draft;
    if (!outputs || !pm_keep_status(b, pumice_builder_create(&options, &draft, b->err)))
        return NULL;
    if (pm_keep_status(b, write_draft(b, node, draft, outputs)))
        lower_draft(b, node, draft, outputs);
    pumice_builder_free(draft);
    return NULL;
}
