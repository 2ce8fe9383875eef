// MNN's operators that reshape, cut, join and pad.
#include <inttypes.h>

#include "ops/mnn.h"
#include "ops/splitting.h"

// The variant says whether the channels go last.
static pm_value lower_move_channels(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int last = pm_rank(x) - 1;
    if (last < 2)
        return x;
    return node->op->variant ? pm_move_axis(b, x, 1, last) : pm_move_axis(b, x, last, 1);
}

// A vector may have one number for all the channels, or be padded past them.
static pm_value lower_per_channel(pm_builder *b, const pm_node *node)
{
    pm_value vector = pm_flatten(b, pm_input(node, 0)), x = pm_input(node, 1);
    if (pm_count(vector) == 1)
        return pm_reshape(b, vector, PM_SCALAR_SHAPE);
    if (pm_rank(x) < 2)
        return vector;
    vector = pm_slice(b, vector, 0, 0, pm_min(pm_count(vector), pm_dim(x, 1)));
    return pm_per_channel(b, vector, "the weights", x);
}

static pm_value lower_expand_dims(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), given = pm_input(node, 1);
    int64_t axis = given ? pm_read_integer(b, given) : pm_attr_int(b, node, "axis", 0);
    return pm_unsqueeze(b, x, 1U << pm_axis(b, axis, pm_rank(x) + 1));
}

static pm_value lower_flatten(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int64_t end = pm_attr_int(b, node, "end_axis", 0);
    if (end == 0)
        return pm_delegate(b, "Flatten", node, &x, 1);
    int first = pm_attr_axis(b, node, 0, pm_rank(x)), last = pm_axis(b, end, pm_rank(x));
    if (last < first)
        return pm_invalid(b, "its last axis, %d, is before its first, %d", last, first);
    return pm_merge_axes(b, x, first, last - first + 1);
}

static pm_value lower_transpose(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers order = pm_ints_from(b, node, "perm", 1);
    return pm_delegate(b, "Transpose",
                       PM_ATTRIBUTES(PM_INTS_ATTRIBUTE("perm", order.items, order.count)), &x, 1);
}

static pm_value lower_broadcast_to(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_shape shape = pm_shape_from(b, pm_read_integers(b, pm_input(node, 1)));
    if (pm_attr_int(b, node, "at_front", 0) && shape.rank > pm_rank(x))
        x = pm_align(b, x, shape.rank, 0);
    shape = pm_broadcast_shapes(b, &x->shape, &shape);
    return pm_broadcast(b, x, &shape);
}

static pm_value lower_zeros_like(pm_builder *b, const pm_node *node)
{
    return pm_full(b, pm_input(node, 0)->type, &pm_input(node, 0)->shape, 0);
}

static pm_value lower_eye_like(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int64_t diagonal = pm_read_integer(b, pm_input(node, 1));
    return pm_delegate(b, "EyeLike", PM_ATTRIBUTES(PM_INT_ATTRIBUTE("k", diagonal)), &x, 1);
}

// An empty part may have any shape, a scalar counts as a vector, and later parts may lack the
// first one's last axes. The variant says whether the axis is a new one.
static pm_value lower_join(pm_builder *b, const pm_node *node)
{
    bool stacks = node->op->variant;
    pm_value *parts = PM_BUILDER_NEW(b, pm_value, node->input_count);
    if (!parts)
        return NULL;
    bool any_filled = false;
    for (size_t k = 0; k < node->input_count; k++)
        any_filled |= pm_count(pm_input(node, k)) > 0;
    size_t count = 0;
    pumice_type type = PUMICE_UNDEFINED;
    for (size_t k = 0; k < node->input_count; k++) {
        pm_value part = pm_input(node, k);
        if (any_filled && pm_count(part) == 0)
            continue;
        type = pm_mnn_common_type(count ? type : part->type, part->type);
        parts[count++] = stacks || pm_rank(part) > 0 ? part : pm_flatten(b, part);
    }
    int axis = pm_attr_axis(b, node, 0, pm_rank(parts[0]) + stacks);
    for (size_t k = 0; k < count; k++) {
        parts[k] = pm_cast(b, parts[k], type);
        if (pm_rank(parts[k]) < pm_rank(parts[0]))
            parts[k] = pm_align(b, parts[k], pm_rank(parts[0]), 0);
    }
    return stacks ? pm_stack(b, parts, count, axis) : pm_concat(b, parts, count, axis);
}

static pm_value lower_unpack(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    for (size_t k = 0; k < node->output_count && (int64_t)k < pm_dim(x, axis); k++)
        pm_set_output(node, k, pm_pick(b, x, axis, (int64_t)k));
    return NULL;
}

// Caffe lists where to cut. The others list lengths, one of which may be -1.
static const int64_t *part_sizes(pm_builder *b, pm_integers points, bool cuts, int64_t total)
{
    int64_t *sizes = PM_BUILDER_NEW(b, int64_t, points.count + 1), used = 0;
    if (!sizes)
        return NULL;
    size_t open = points.count;
    for (size_t k = 0; k < points.count; k++) {
        int64_t point = pm_max(-1, pm_min(points.items[k], total + 1));
        if (point < 0 && !cuts)
            open = k;
        else
            used += sizes[k] = cuts ? point - used : point;
    }
    sizes[open] = total - used;
    return sizes;
}

// This is ONNX's Split. Parts past the last output are dropped.
static pm_value lower_slice(pm_builder *b, const pm_node *node)
{
    enum {
        CAFFE = 0,
        TORCH = 4
    };
    pm_value x = pm_input(node, 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    int64_t source = pm_attr_int(b, node, "source", CAFFE), total = pm_dim(x, axis);
    pm_integers points = pm_ints_from(b, node, "points", 1);
    size_t count = node->output_count;
    const int64_t *sizes = NULL;
    int64_t size = pm_ceil_div(total, (int64_t)count);
    if (points.count > (source != CAFFE)) {
        sizes = part_sizes(b, points, source == CAFFE, total);
        count = points.count + 1;
    } else if (points.count == 1 && points.items[0] > 0) {
        size = source == TORCH ? points.items[0] : total / points.items[0];
    }
    if (!sizes)
        x = pm_slice(b, x, axis, 0, pm_min(total, pm_min(size, total) * (int64_t)count));
    const pm_value *parts = pm_split(b, x, axis, count, sizes, size);
    for (size_t k = 0; parts && k < count; k++)
        pm_set_output(node, k, parts[k]);
    return NULL;
}

static pm_value lower_slice_tf(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers starts = pm_read_integers(b, pm_input(node, 1));
    pm_integers sizes = pm_read_integers(b, pm_input(node, 2));
    pm_expect_count(b, sizes.count, "the sizes", starts.count);
    for (int axis = 0; axis < pm_rank(x) && (size_t)axis < starts.count && !pm_failed(b); axis++) {
        int64_t total = pm_dim(x, axis), start = starts.items[axis];
        start += start < 0 ? total : 0;
        if (start < 0 || start > total || sizes.items[axis] > total - start)
            return pm_invalid(b, "the slice leaves the %" PRId64 " elements of axis %d", total,
                              axis);
        x = pm_slice(b, x, axis, start, sizes.items[axis] < 0 ? total - start : sizes.items[axis]);
    }
    return x;
}

static bool mask_has(pm_builder *b, const pm_node *node, const char *mask, size_t k)
{
    return (uint64_t)pm_attr_int(b, node, mask, 0) >> k & 1;
}

static pm_value slice_one_axis(pm_builder *b, pm_value x, int axis, int64_t start, int64_t end,
                               int64_t step)
{
    const int64_t numbers[] = {start, end, axis, step};
    pm_value inputs[5] = {x};
    for (size_t k = 0; k < PM_COUNT(numbers); k++)
        inputs[1 + k] = pm_int64_vector(b, &numbers[k], 1);
    return pm_delegate(b, "Slice", NULL, inputs, PM_COUNT(inputs));
}

// TensorFlow's rules: entry k of the three lists has bit k in each of the five masks.
static pm_value slice_by_masks(pm_builder *b, const pm_node *node, pm_value x)
{
    pm_integers starts = pm_read_integers(b, pm_input(node, 1));
    pm_integers ends = pm_read_integers(b, pm_input(node, 2));
    pm_integers steps = pm_ints_from(b, node, "steps", 3);
    if (starts.count > 2 * (size_t)PM_MAX_RANK)
        return pm_invalid(b, "it slices %zu axes", starts.count);
    pm_expect_count(b, ends.count, "the ends", starts.count);
    for (size_t k = 0, axis = 0; k < starts.count && !pm_failed(b); k++) {
        int64_t step = k < steps.count ? steps.items[k] : 1, far = step < 0 ? INT32_MIN : INT32_MAX;
        if (mask_has(b, node, "ellipsis_mask", k)) {
            int64_t later = 0;
            for (size_t next = k + 1; next < starts.count; next++)
                later += !mask_has(b, node, "new_axis_mask", next);
            axis = (size_t)pm_max((int64_t)axis, pm_rank(x) - later);
        } else if (mask_has(b, node, "new_axis_mask", k)) {
            x = pm_unsqueeze(b, x, 1U << axis++);
        } else if (mask_has(b, node, "shrink_axis_mask", k)) {
            int64_t at = starts.items[k];
            x = slice_one_axis(b, x, (int)axis, at,
                               at == -1 || at >= INT32_MAX ? INT32_MAX : at + 1, 1);
            x = pm_squeeze(b, x, 1U << axis);
        } else {
            int64_t start = mask_has(b, node, "begin_mask", k) ? -1 - far : starts.items[k];
            int64_t end = mask_has(b, node, "end_mask", k) ? far : ends.items[k];
            x = slice_one_axis(b, x, (int)axis++, start, end, step);
        }
    }
    return x;
}

// A fifth input is assigned to the slice.
static pm_value lower_strided_slice(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), assigned = pm_input(node, 4);
    if (!assigned)
        return slice_by_masks(b, node, x);
    pm_value positions = slice_by_masks(b, node, pm_positions(b, x));
    assigned = pm_broadcast(b, pm_cast(b, assigned, x->type), &positions->shape);
    return pm_scatter_flat(b, PM_OP_REPLACE, x, assigned, positions);
}

static pm_value lower_reverse(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    return pm_reverse(b, x, pm_axis(b, pm_read_integer(b, pm_input(node, 1)), pm_rank(x)));
}

// Unlike reflection, this repeats the edge.
static pm_value pad_symmetrically(pm_builder *b, pm_value x, int axis, int64_t before,
                                  int64_t after)
{
    int64_t size = pm_dim(x, axis);
    if (before < 0 || after < 0 || before > size || after > size)
        return pm_invalid(b, "the pads do not fit the %" PRId64 " elements of axis %d", size, axis);
    pm_value head = pm_reverse(b, pm_slice(b, x, axis, 0, before), axis);
    pm_value tail = pm_reverse(b, pm_slice(b, x, axis, size - after, after), axis);
    return pm_concat(b, (pm_value[]){head, x, tail}, 3, axis);
}

// The pads come as a pair for each axis.
static pm_value lower_padding(pm_builder *b, const pm_node *node)
{
    static const char *const modes[] = {"constant", "reflect", NULL, "edge"};
    pm_value x = pm_input(node, 0);
    pm_integers pairs = pm_read_integers(b, pm_input(node, 1));
    uint64_t mode = (uint64_t)pm_attr_int(b, node, "mode", 0);
    int rank = pm_rank(x);
    if (mode >= PM_COUNT(modes))
        return pm_unsupported(b, "the padding mode %" PRIu64 " is not supported", mode);
    int64_t pads[2 * PM_MAX_RANK] = {0};
    for (size_t k = 0; k < pairs.count && k < 2 * (size_t)rank; k++)
        pads[k % 2 * (size_t)rank + k / 2] = pairs.items[k];
    if (modes[mode])
        return PM_DELEGATE(b, "Pad", PM_ATTRIBUTES(PM_STRING_ATTRIBUTE("mode", modes[mode])), x,
                           pm_int64_vector(b, pads, 2 * rank), pm_input(node, 2));
    for (int axis = 0; axis < rank; axis++)
        x = pad_symmetrically(b, x, axis, pads[axis], pads[rank + axis]);
    return x;
}

static const pm_operator operators[] = {
    {"BroadcastTo", 1, {2, 2}, lower_broadcast_to},
    {"ChannelsFirst", 1, {1, 1}, lower_move_channels, false},
    {"ChannelsLast", 1, {1, 1}, lower_move_channels, true},
    {"Concat", 1, {1, PM_VARIADIC}, lower_join, false},
    {"ExpandDims", 1, {1, 2}, lower_expand_dims},
    {"EyeLike", 1, {2, 2}, lower_eye_like},
    {"Flatten", 1, {1, 1}, lower_flatten},
    {"Pack", 1, {1, PM_VARIADIC}, lower_join, true},
    {"Padding", 1, {2, 3}, lower_padding},
    {"PerChannel", 1, {2, 2}, lower_per_channel},
    {"Reverse", 1, {2, 2}, lower_reverse},
    {"Slice", 1, {1, 2}, lower_slice},
    {"SliceTf", 1, {3, 3}, lower_slice_tf},
    {"StridedSlice", 1, {3, 5}, lower_strided_slice},
    {"Transpose", 1, {1, 2}, lower_transpose},
    {"Unpack", 1, {1, 1}, lower_unpack},
    {"ZerosLike", 1, {1, 1}, lower_zeros_like},
};

PM_DEFINE_FAMILY(mnn_shapes, "mnn", operators);
