#include "ops/delegate.h"

#include <limits.h>

void pm_delegate_outputs(pm_builder *b, const char *name, const pm_node *node,
                         const pm_value *inputs, size_t input_count, pm_operand *outputs,
                         size_t output_count)
{
    pm_operand *operands = PM_BUILDER_NEW(b, pm_operand, input_count);
    for (size_t k = 0; operands && k < input_count; k++)
        if (inputs[k])
            operands[k] = pm_tensor_operand(inputs[k]);

    pm_node inner = {.op = pm_find_operator("", name, INT_MAX),
                     .opset = INT_MAX,
                     .attributes = node ? node->attributes : NULL,
                     .attribute_count = node ? node->attribute_count : 0,
                     .inputs = operands,
                     .input_count = input_count,
                     .outputs = outputs,
                     .output_count = output_count};
    if (!inner.op)
        pm_unsupported(b, "it needs the operator %s", name);
    else if (operands)
        pm_lower_node(b, &inner);
}

pm_value pm_delegate(pm_builder *b, const char *name, const pm_node *node, const pm_value *inputs,
                     size_t input_count)
{
    pm_operand output = {0};
    pm_delegate_outputs(b, name, node, inputs, input_count, &output, 1);
    return pm_failed(b) ? pm_stand_in() : output.tensor;
}
