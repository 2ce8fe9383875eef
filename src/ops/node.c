// A lowering's access to its node: inputs, attributes, and checks with their messages.
#include <inttypes.h>
#include <string.h>

#include "ops/operator.h"

pm_value pm_input(const pm_node *node, size_t index)
{
    if (index >= node->input_count || node->inputs[index].kind != PM_OPERAND_TENSOR)
        return NULL;
    return node->inputs[index].tensor;
}

void pm_set_output(const pm_node *node, size_t index, pm_value value)
{
    if (index < node->output_count)
        node->outputs[index] = pm_tensor_operand(value);
}

bool pm_has_attr(const pm_node *node, const char *name)
{
    return pm_find_attribute(node->attributes, node->attribute_count, name) != NULL;
}

static const char *kind_name(pm_attribute_kind kind)
{
    switch (kind) {
    case PM_ATTRIBUTE_FLOAT:
        return "a float";
    case PM_ATTRIBUTE_INT:
        return "an integer";
    case PM_ATTRIBUTE_STRING:
        return "a string";
    case PM_ATTRIBUTE_TENSOR:
        return "a tensor";
    case PM_ATTRIBUTE_GRAPH:
        return "a graph";
    case PM_ATTRIBUTE_FLOATS:
        return "a list of floats";
    case PM_ATTRIBUTE_INTS:
        return "a list of integers";
    case PM_ATTRIBUTE_STRINGS:
        return "a list of strings";
    default:
        return "another kind";
    }
}

const pm_attribute *pm_attr(pm_builder *b, const pm_node *node, const char *name,
                            pm_attribute_kind kind)
{
    const pm_attribute *found = pm_find_attribute(node->attributes, node->attribute_count, name);
    if (!found || found->kind == kind)
        return found;
    pm_invalid(b, "attribute %s must be %s, not %s", name, kind_name(kind), kind_name(found->kind));
    return NULL;
}

const pm_attribute *pm_attr_required(pm_builder *b, const pm_node *node, const char *name,
                                     pm_attribute_kind kind)
{
    const pm_attribute *found = pm_attr(b, node, name, kind);
    if (!found)
        pm_invalid(b, "attribute %s is required", name);
    return found;
}

int64_t pm_attr_int(pm_builder *b, const pm_node *node, const char *name, int64_t fallback)
{
    const pm_attribute *found = pm_attr(b, node, name, PM_ATTRIBUTE_INT);
    return found ? found->ints[0] : fallback;
}

float pm_attr_float(pm_builder *b, const pm_node *node, const char *name, float fallback)
{
    const pm_attribute *found = pm_attr(b, node, name, PM_ATTRIBUTE_FLOAT);
    return found ? found->floats[0] : fallback;
}

const char *pm_attr_string(pm_builder *b, const pm_node *node, const char *name,
                           const char *fallback)
{
    const pm_attribute *found = pm_attr(b, node, name, PM_ATTRIBUTE_STRING);
    return found ? found->strings[0] : fallback;
}

pm_integers pm_attr_ints(pm_builder *b, const pm_node *node, const char *name)
{
    const pm_attribute *found = pm_attr(b, node, name, PM_ATTRIBUTE_INTS);
    return found ? (pm_integers){found->ints, found->count} : (pm_integers){0};
}

int64_t pm_attr_size(pm_builder *b, const pm_node *node, const char *name)
{
    const pm_attribute *found = pm_attr_required(b, node, name, PM_ATTRIBUTE_INT);
    int64_t size = found ? found->ints[0] : 1;
    if (size >= 1 && size <= INT32_MAX)
        return size;
    pm_invalid(b, "%s must be from 1 to %d, not %" PRId64, name, INT32_MAX, size);
    return 1;
}

int64_t pm_attr_size_or(pm_builder *b, const pm_node *node, const char *name, int64_t fallback)
{
    return pm_has_attr(node, name) ? pm_attr_size(b, node, name) : fallback;
}

pumice_type pm_attr_type(pm_builder *b, const pm_node *node, const char *name, pumice_type fallback)
{
    if (fallback == PUMICE_UNDEFINED)
        pm_attr_required(b, node, name, PM_ATTRIBUTE_INT);
    int64_t number = pm_attr_int(b, node, name, fallback);
    if (number > 0 && number <= INT8_MAX && pumice_type_bits((pumice_type)number) > 0)
        return (pumice_type)number;
    pm_unsupported(b, "element type %" PRId64 " in attribute %s is not supported", number, name);
    return PUMICE_FLOAT32;
}

int pm_attr_choice(pm_builder *b, const pm_node *node, const char *name, const char *choices)
{
    const char *given = pm_attr_string(b, node, name, NULL);
    if (!given || !*given)
        return 0;
    int position = 0;
    for (const char *choice = choices; *choice; position++) {
        size_t length = strcspn(choice, "|");
        if (strlen(given) == length && strncmp(given, choice, length) == 0)
            return position;
        choice += length + (choice[length] == '|');
    }
    pm_invalid(b, "%s must be one of %s, not \"%.60s\"", name, choices, given);
    return 0;
}

pm_integers pm_ints_from(pm_builder *b, const pm_node *node, const char *name, size_t input)
{
    pm_value given = pm_input(node, input);
    return given ? pm_read_integers(b, given) : pm_attr_ints(b, node, name);
}

int pm_axis(pm_builder *b, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    pm_invalid(b, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

int pm_attr_axis(pm_builder *b, const pm_node *node, int64_t fallback, int rank)
{
    return pm_axis(b, pm_attr_int(b, node, "axis", fallback), rank);
}

uint32_t pm_axes(pm_builder *b, pm_integers axes, int rank)
{
    uint32_t bits = 0;
    for (size_t k = 0; k < axes.count; k++) {
        int axis = pm_axis(b, axes.items[k], rank);
        if (bits >> axis & 1)
            pm_invalid(b, "axis %d is listed twice", axis);
        bits |= 1U << axis;
    }
    return bits;
}

pm_axis_list pm_list_axes(pm_builder *b, pm_integers axes, int rank)
{
    pm_axis_list list = {0};
    pm_axes(b, axes, rank);
    if (!pm_failed(b))
        list.count = axes.count ? (int)axes.count : rank;
    for (int k = 0; k < list.count; k++)
        list.items[k] = axes.count ? pm_axis(b, axes.items[k], rank) : k;
    return list;
}

pm_shape pm_shape_from(pm_builder *b, pm_integers sizes)
{
    pm_shape shape = {0};
    for (size_t k = 0; k < sizes.count; k++)
        pm_append_dim(b, &shape, sizes.items[k]);
    return pm_check_shape(b, &shape) ? shape : *PM_SCALAR_SHAPE;
}

bool pm_expect_rank(pm_builder *b, pm_value x, const char *what, int least, int most)
{
    int rank = pm_rank(x);
    if (rank < least || rank > most) {
        const char *bound = rank < least ? "at least " : "at most ";
        pm_invalid(b, "%s must have rank %s%d, but has shape %s", what, least == most ? "" : bound,
                   rank < least ? least : most, pm_shape_text(&x->shape).text);
    }
    return !pm_failed(b);
}

bool pm_expect_shape(pm_builder *b, pm_value x, const char *what, const pm_shape *shape)
{
    if (!pm_shape_equal(&x->shape, shape))
        pm_invalid(b, "%s must have shape %s, not %s", what, pm_shape_text(shape).text,
                   pm_shape_text(&x->shape).text);
    return !pm_failed(b);
}

bool pm_expect_float(pm_builder *b, pm_value x, const char *what)
{
    if (!pm_type_is_float(x->type))
        pm_invalid(b, "%s must be of a float type, not %s", what, pumice_type_name(x->type));
    return !pm_failed(b);
}

bool pm_expect_count(pm_builder *b, size_t count, const char *what, size_t expected)
{
    if (count != expected)
        pm_invalid(b, "%s must have %zu element%s, not %zu", what, expected,
                   expected == 1 ? "" : "s", count);
    return !pm_failed(b);
}

pm_value pm_per_channel(pm_builder *b, pm_value vector, const char *what, pm_value x)
{
    pm_expect_shape(b, vector, what, PM_SHAPE(pm_dim(x, 1)));
    return pm_align(b, vector, pm_rank(x), pm_rank(x) > 1);
}

const pm_value *pm_all_inputs(pm_builder *b, const pm_node *node)
{
    pm_value *inputs = PM_BUILDER_NEW(b, pm_value, node->input_count);
    for (size_t k = 0; inputs && k < node->input_count; k++)
        inputs[k] = pm_input(node, k);
    return inputs;
}
