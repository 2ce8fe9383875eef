// Adding ONNX's Gradient operator to a draft.
#include "pumice/training.h"
#include "runtime/builder/draft.h"
#include "runtime/differentiate.h"

pumice_value pumice_builder_gradient(pumice_builder *builder, pumice_value y,
                                     const pumice_value *xs, size_t count, pumice_value *gradients)
{
    const char **names = NULL;
    if (pm_draft_open(builder) && pm_draft_require(builder, xs, "xs")) {
        pm_within_limit(&builder->reader, count, PM_MAX_VALUES, "values");
        names = PM_SCRATCH(&builder->reader, const char *, count);
    }
    bool known = count > 0 && pumice_builder_name(builder, y);
    for (size_t i = 0; names && i < count; i++) {
        names[i] = pumice_builder_name(builder, xs[i]);
        known = known && names[i];
    }
    if (names && !known)
        pm_misuse(builder, "a gradient needs a value of this builder as y, and one or more as xs");
    if (!names || !known) {
        for (size_t i = 0; gradients && i < count; i++)
            gradients[i] = 0;
        return 0;
    }
    pumice_attribute attributes[] = {
        {"xs", (const void *)names, (uint32_t)count, PUMICE_ATTRIBUTE_STRINGS},
        {"y", pumice_builder_name(builder, y), 1, PUMICE_ATTRIBUTE_STRING}};
    pumice_node node = PUMICE_NODE(.op_type = "Gradient", .domain = PM_TRAINING_DOMAIN,
                                   .inputs = xs, .input_count = count, .attributes = attributes,
                                   .attribute_count = PM_COUNT(attributes), .output_count = count);
    return pumice_builder_node(builder, &node, gradients);
}
