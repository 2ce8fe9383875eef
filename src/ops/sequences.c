// Sequences and optionals. They exist only while planning: kernels see their tensors alone.
#include <inttypes.h>

#include "ops/splitting.h"

static pm_value give_sequence(const pm_node *node, const pm_value *items, size_t count)
{
    node->outputs[0] = pm_sequence_operand(items, items ? count : 0);
    return NULL;
}

// The first input, which is empty after a failure.
static pm_operand sequence_input(pm_builder *b, const pm_node *node)
{
    if (node->inputs[0].kind == PM_OPERAND_SEQUENCE)
        return node->inputs[0];
    pm_invalid(b, "input 0 must be a sequence");
    return (pm_operand){0};
}

// The position in input `index`, by default the last of `places`.
static size_t read_position(pm_builder *b, const pm_node *node, size_t index, size_t places)
{
    int64_t count = (int64_t)node->inputs[0].count;
    pm_value given = pm_input(node, index);
    int64_t stated = given ? pm_read_integer(b, given) : (int64_t)places - 1;
    int64_t position = stated < 0 ? stated + count : stated;
    if (position < 0 || position >= (int64_t)places)
        pm_invalid(b, "position %" PRId64 " is out of range for a sequence of %" PRId64, stated,
                   count);
    return (size_t)position;
}

static pm_value lower_construct(pm_builder *b, const pm_node *node)
{
    return give_sequence(node, pm_all_inputs(b, node), node->input_count);
}

static pm_value lower_length(pm_builder *b, const pm_node *node)
{
    return pm_integer(b, PUMICE_INT64, (int64_t)sequence_input(b, node).count);
}

static pm_value lower_at(pm_builder *b, const pm_node *node)
{
    pm_operand sequence = sequence_input(b, node);
    size_t position = read_position(b, node, 1, sequence.count);
    return position < sequence.count ? sequence.items[position] : NULL;
}

// The first to append to a sequence shares its items, so that a chain of appends takes linear time.
static pm_value lower_insert(pm_builder *b, const pm_node *node)
{
    pm_operand sequence = sequence_input(b, node);
    pm_value tensor = pm_input(node, 1);
    if (!tensor)
        return pm_invalid(b, "input 1 must be a tensor");
    size_t count = sequence.count + 1, position = read_position(b, node, 2, count);
    bool appends = position == sequence.count;
    bool shares = appends && sequence.room > 0 && !sequence.items[position];
    size_t room = shares ? sequence.room - 1 : appends * count;
    pm_value *items =
        shares ? (pm_value *)sequence.items : PM_BUILDER_NEW(b, pm_value, count + room);
    if (!items)
        return NULL;
    for (size_t k = 0; !shares && k < sequence.count; k++)
        items[k + (k >= position)] = sequence.items[k];
    items[position] = tensor;
    node->outputs[0] =
        (pm_operand){PM_OPERAND_SEQUENCE, .items = items, .count = count, .room = room};
    return NULL;
}

static pm_value lower_erase(pm_builder *b, const pm_node *node)
{
    pm_operand sequence = sequence_input(b, node);
    size_t position = read_position(b, node, 1, sequence.count);
    pm_value *items = PM_BUILDER_NEW(b, pm_value, sequence.count);
    for (size_t k = 0; items && k + 1 < sequence.count; k++)
        items[k] = sequence.items[k + (k >= position)];
    return give_sequence(node, items, sequence.count - 1);
}

static pm_value lower_split_to_sequence(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), split = pm_input(node, 1);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    if (split && pm_rank(split) > 0) {
        pm_integers sizes = pm_read_integers(b, split);
        return give_sequence(node, pm_split(b, x, axis, sizes.count, sizes.items, 0), sizes.count);
    }
    int64_t size = split ? pm_read_integer(b, split) : 1;
    if (size < 1)
        return pm_invalid(b, "split must be positive, not %" PRId64, size);
    size_t count = (size_t)pm_ceil_div(pm_dim(x, axis), size);
    pm_value *parts = pm_split(b, x, axis, count, NULL, size);
    bool drop_axis = !split && !pm_attr_int(b, node, "keepdims", 1);
    for (size_t k = 0; parts && drop_axis && k < count; k++)
        parts[k] = pm_squeeze(b, parts[k], 1U << axis);
    return give_sequence(node, parts, count);
}

static pm_value lower_concat_from_sequence(pm_builder *b, const pm_node *node)
{
    pm_operand sequence = sequence_input(b, node);
    if (sequence.count == 0)
        return pm_invalid(b, "the sequence is empty");
    pm_attr_required(b, node, "axis", PM_ATTRIBUTE_INT);
    bool stack = pm_attr_int(b, node, "new_axis", 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(sequence.items[0]) + stack);
    return (stack ? pm_stack : pm_concat)(b, sequence.items, sequence.count, axis);
}

static bool has_element(const pm_node *node)
{
    return node->input_count > 0 && node->inputs[0].kind != PM_OPERAND_ABSENT;
}

static pm_value lower_has_element(pm_builder *b, const pm_node *node)
{
    return pm_integer(b, PUMICE_BOOL, has_element(node));
}

// The variant says whether there must be an element.
static pm_value lower_optional(pm_builder *b, const pm_node *node)
{
    if (has_element(node))
        node->outputs[0] = node->inputs[0];
    else if (node->op->variant)
        pm_invalid(b, "the optional is empty");
    return NULL;
}

static const pm_operator operators[] = {
    {"ConcatFromSequence", 11, {1, 1}, lower_concat_from_sequence, .containers = true},
    {"Optional", 15, {0, 1}, lower_optional, false, .containers = true},
    {"OptionalGetElement", 15, {1, 1}, lower_optional, true, .containers = true},
    {"OptionalHasElement", 15, {0, 1}, lower_has_element, .containers = true},
    {"SequenceAt", 11, {2, 2}, lower_at, .containers = true},
    {"SequenceConstruct", 11, {1, PM_VARIADIC}, lower_construct},
    {"SequenceEmpty", 11, {0, 0}, lower_construct},
    {"SequenceErase", 11, {1, 2}, lower_erase, .containers = true},
    {"SequenceInsert", 11, {2, 3}, lower_insert, .containers = true},
    {"SequenceLength", 11, {1, 1}, lower_length, .containers = true},
    {"SplitToSequence", 11, {1, 2}, lower_split_to_sequence},
};

PM_DEFINE_FAMILY(sequences, "", operators);
