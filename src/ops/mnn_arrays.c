// MNN's tensor arrays, where they differ from ONNX's sequences. The array is the first input.
#include <inttypes.h>

#include "ops/splitting.h"
#include "ops/unrolled.h"

// Until the first write, the items have no shape. MNN has no bools, so they stand for that.
static pm_value unwritten(pm_builder *b)
{
    return pm_full(b, PUMICE_BOOL, PM_SHAPE(0), 0);
}

static pm_value *new_array(pm_builder *b, const pm_node *node, int64_t count)
{
    if (count < 0)
        pm_invalid(b, "an array cannot have %" PRId64 " items", count);
    pm_value *items = pm_unrolled_steps(b, count);
    node->outputs[0] = pm_sequence_operand(items, items ? (size_t)count : 0);
    return items;
}

static pm_value lower_create(pm_builder *b, const pm_node *node)
{
    int64_t count = pm_read_integer(b, pm_input(node, 0));
    pm_value *items = new_array(b, node, count), nothing = unwritten(b);
    for (int64_t k = 0; items && k < count; k++)
        items[k] = nothing;
    return NULL;
}

// The variant says whether the value has a row for each position, or is one item. The array grows
// as needed, and the items that nothing has written become zeros.
static pm_value lower_write(pm_builder *b, const pm_node *node)
{
    const pm_operand *old = &node->inputs[0];
    pm_value rows = pm_input(node, 2);
    if (old->kind != PM_OPERAND_SEQUENCE || !pm_input(node, 1) || !rows)
        return pm_invalid(b, "takes a tensor array, positions and a tensor");
    pm_integers places = pm_read_integers(b, pm_input(node, 1));
    pm_shape item = rows->shape;
    if (node->op->variant && pm_expect_rank(b, rows, "the rows", 1, PM_MAX_RANK))
        item = pm_squeeze(b, pm_slice(b, rows, 0, 0, 1), 1)->shape;
    pm_expect_count(b, places.count, "positions", node->op->variant ? (size_t)pm_dim(rows, 0) : 1);

    int64_t count = (int64_t)old->count;
    for (size_t k = 0; k < places.count; k++) {
        if (places.items[k] < 0 || places.items[k] >= INT32_MAX)
            return pm_invalid(b, "position %" PRId64 " is out of range", places.items[k]);
        count = pm_max(count, places.items[k] + 1);
    }
    pm_value *items = new_array(b, node, count), zeros = pm_full(b, rows->type, &item, 0);
    for (size_t k = 0; items && k < (size_t)count; k++)
        items[k] = k < old->count && old->items[k]->type != PUMICE_BOOL ? old->items[k] : zeros;
    for (size_t k = 0; items && k < places.count; k++)
        items[places.items[k]] = node->op->variant ? pm_pick(b, rows, 0, (int64_t)k) : rows;
    return NULL;
}

// One length, of any rank, is that of every part.
static pm_value lower_split(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    pm_integers lengths = pm_read_integers(b, pm_input(node, 1));
    int64_t each = lengths.count == 1 ? pm_min(lengths.items[0], INT32_MAX) : 0;
    size_t count = each > 0 ? (size_t)pm_ceil_div(pm_dim(x, axis), each) : lengths.count;
    pm_value *parts = pm_split(b, x, axis, count, each > 0 ? NULL : lengths.items, each);
    bool drop_axis = each == 1 && !pm_attr_int(b, node, "keepdims", 1);
    for (size_t k = 0; parts && drop_axis && k < count; k++)
        parts[k] = pm_squeeze(b, parts[k], 1U << axis);
    node->outputs[0] = pm_sequence_operand(parts, parts ? count : 0);
    return NULL;
}

static const pm_operator operators[] = {
    {"TensorArray", 1, {1, 1}, lower_create},
    {"TensorArrayScatter", 1, {3, 3}, lower_write, true, .containers = true},
    {"TensorArraySplit", 1, {2, 2}, lower_split},
    {"TensorArrayWrite", 1, {3, 3}, lower_write, false, .containers = true},
};

PM_DEFINE_FAMILY(mnn_arrays, "mnn", operators);
