// Cutting and joining: slices, splits and concatenation.
#include "ops/splitting.h"

#include <inttypes.h>

enum {
    MOST_PARTS = 1 << 20, // a part adds over a kilobyte to the graph, even one of a broadcast
};

static pm_value lower_concat(pm_builder *b, const pm_node *node)
{
    pm_attr_required(b, node, "axis", PM_ATTRIBUTE_INT);
    const pm_value *parts = pm_all_inputs(b, node);
    int axis = pm_attr_axis(b, node, 0, pm_rank(pm_input(node, 0)));
    return parts ? pm_concat(b, parts, node->input_count, axis) : NULL;
}

pm_value *pm_split(pm_builder *b, pm_value x, int axis, size_t count, const int64_t *sizes,
                   int64_t size)
{
    if (count > MOST_PARTS)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "it makes %zu parts; the limit is %d", count,
                  MOST_PARTS);
    pm_value *parts = PM_BUILDER_NEW(b, pm_value, count);
    int64_t total = pm_dim(x, axis), start = 0;
    size_t done = 0;
    for (; parts && done < count && !pm_failed(b); done++) {
        int64_t length = sizes ? sizes[done] : pm_min(size, total - start);
        if (length < 0 || length > total - start)
            break;
        parts[done] = pm_slice(b, x, axis, start, length);
        start += length;
    }
    if (done < count || start != total)
        pm_invalid(b, "the parts do not add up to the %" PRId64 " elements of axis %d", total,
                   axis);
    return pm_failed(b) ? NULL : parts;
}

static pm_value lower_split(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    pm_integers sizes = pm_ints_from(b, node, "split", 1);
    int64_t count = (int64_t)node->output_count, total = pm_dim(x, axis);
    if (sizes.count > 0)
        pm_expect_count(b, sizes.count, "split", node->output_count);
    else if (node->opset < 18 && total % count != 0)
        pm_invalid(b, "%" PRId64 " elements do not split evenly in %" PRId64, total, count);
    else if (pm_attr_int(b, node, "num_outputs", count) != count)
        pm_invalid(b, "num_outputs differs from the %" PRId64 " outputs", count);

    const pm_value *parts = pm_split(b, x, axis, node->output_count,
                                     sizes.count ? sizes.items : NULL, pm_ceil_div(total, count));
    for (size_t k = 0; parts && k < node->output_count; k++)
        pm_set_output(node, k, parts[k]);
    return NULL;
}

// Python's x[start:end:step].
static pm_value slice_axis(pm_builder *b, pm_value x, int axis, int64_t start, int64_t end,
                           int64_t step)
{
    int64_t size = pm_dim(x, axis), backward = step < 0;
    if (step == 0)
        return pm_invalid(b, "the step of axis %d is 0", axis);
    if (size == 0)
        return x;
    step = pm_max(-size, pm_min(step, size));
    start = pm_max(0, pm_min(start < 0 ? start + size : start, size - backward));
    end = pm_max(-backward, pm_min(end < 0 ? end + size : end, size - backward));
    int64_t length = pm_max(0, backward ? start - end : end - start);
    return pm_strided_slice(b, x, axis, start, pm_ceil_div(length, backward ? -step : step), step);
}

static pm_value lower_slice(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers starts = pm_ints_from(b, node, "starts", 1);
    pm_integers ends = pm_ints_from(b, node, "ends", 2);
    pm_integers listed = pm_ints_from(b, node, "axes", 3);
    pm_integers steps = pm_ints_from(b, node, "steps", 4);
    pm_axis_list axes = pm_list_axes(b, listed, pm_rank(x));
    if (listed.count > 0 || starts.count > (size_t)axes.count)
        pm_expect_count(b, starts.count, "starts", (size_t)axes.count);
    pm_expect_count(b, ends.count, "ends", starts.count);
    if (steps.count > 0)
        pm_expect_count(b, steps.count, "steps", starts.count);
    for (size_t k = 0; k < starts.count && !pm_failed(b); k++)
        x = slice_axis(b, x, axes.items[k], starts.items[k], ends.items[k],
                       steps.count ? steps.items[k] : 1);
    return x;
}

static const pm_operator operators[] = {
    {"Concat", 4, {1, PM_VARIADIC}, lower_concat},
    {"DynamicSlice", 1, {3, 4}, lower_slice},
    {"Slice", 1, {1, 1}, lower_slice},
    {"Slice", 10, {3, 5}, lower_slice},
    {"Split", 2, {1, 2}, lower_split},
};

PM_DEFINE_FAMILY(splitting, "", operators);
