// Pools.
#include "ops/sliding.h"

static uint32_t spatial_axes(pm_builder *b, pm_value x)
{
    pm_expect_rank(b, x, "the input", 2, PM_MAX_RANK);
    return pm_axis_range(2, pm_rank(x));
}

static pm_value lower_global_average_pool(pm_builder *b, const pm_node *node)
{
    return pm_mean(b, pm_input(node, 0), spatial_axes(b, pm_input(node, 0)));
}

static pm_value lower_global_max_pool(pm_builder *b, const pm_node *node)
{
    return pm_reduce(b, PM_OP_MAX, pm_input(node, 0), spatial_axes(b, pm_input(node, 0)));
}

// The variant says whether the pool is global.
static pm_value lower_lp_pool(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    double p = (double)pm_attr_size_or(b, node, "p", 2);
    pm_value input = pm_cast(b, x, pm_computed_type(x->type));
    pm_value powers = pm_with(b, PM_OP_POW, pm_unary(b, PM_OP_ABS, input), p), sum;
    if (node->op->variant) {
        sum = pm_reduce(b, PM_OP_ADD, powers, spatial_axes(b, x));
    } else {
        pm_window window = pm_attr_window(b, node, x, NULL, NULL);
        sum = pm_reduce_windows(b, PM_OP_ADD, powers, &window);
    }
    return pm_cast(b, pm_with(b, PM_OP_POW, sum, 1 / p), x->type);
}

// How many of each window's taps on one axis lie from `low` up to `high`.
static pm_value count_taps(pm_builder *b, const pm_window *window, int k, int64_t low, int64_t high)
{
    int64_t outputs = window->output[k], dilation = window->dilation[k];
    float *counts = PM_BUILDER_TABLE(b, float, (size_t)outputs);
    if (!counts)
        return pm_stand_in();
    bool whole = true;
    for (int64_t o = 0; o < outputs; o++) {
        int64_t start = o * window->stride[k] - window->pad[k];
        int64_t first = pm_ceil_div(pm_max(0, low - start), dilation);
        int64_t end = pm_min(window->kernel[k], pm_ceil_div(pm_max(0, high - start), dilation));
        counts[o] = (float)pm_max(1, end - first);
        whole = whole && end - first == window->kernel[k];
    }
    if (whole)
        return pm_integer(b, PUMICE_FLOAT32, window->kernel[k]);
    return pm_align(b, pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(outputs), counts), window->rank, k);
}

static pm_value lower_average_pool(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int64_t pad_after[PM_MAX_SPATIAL];
    pm_window window = pm_attr_window(b, node, x, NULL, pad_after);
    bool padding_counts = pm_attr_int(b, node, "count_include_pad", 0);
    pm_value sums = pm_reduce_windows(b, PM_OP_ADD, x, &window),
             counts = pm_number(b, PUMICE_FLOAT32, 1);
    if (pm_count(sums) == 0)
        return sums;
    for (int k = 0; k < window.rank; k++) {
        int64_t low = padding_counts ? -window.pad[k] : 0;
        int64_t high = pm_dim(x, 2 + k) + (padding_counts ? pad_after[k] : 0);
        counts = pm_mul(b, counts, count_taps(b, &window, k, low, high));
    }
    return pm_div(b, sums, pm_constant_as(b, counts, x->type));
}

// The place in the flattened input of each window's first largest element.
static pm_value places_of_maxima(pm_builder *b, const pm_node *node, const pm_window *window,
                                 pm_value maxima)
{
    pm_value x = pm_input(node, 0);
    pm_value places = pm_reshape(b, pm_iota(b, pm_count(x), 1, 0), &x->shape);
    pm_value candidates = pm_slide(b, places, window, (pm_scalar){.i = INT32_MAX});
    pm_value elements = pm_slide(b, x, window, pm_op_identity(PM_OP_MAX, x->type));
    int rank = pm_rank(x);
    uint32_t taps = pm_axis_range(rank, rank + window->rank);
    pm_value smaller = pm_binary(b, PM_OP_LESS, elements, pm_unsqueeze(b, maxima, taps));
    candidates = pm_select(b, smaller, pm_integer(b, PUMICE_INT32, INT32_MAX), candidates);
    pm_value first = pm_squeeze(b, pm_reduce(b, PM_OP_MIN, candidates, taps), taps);
    if (!pm_attr_int(b, node, "storage_order", 0))
        return first;

    // The spatial axes are counted in the opposite order.
    int order[PM_MAX_RANK] = {0, 1};
    pm_shape reversed = x->shape;
    for (int axis = 2; axis < rank; axis++) {
        order[axis] = rank + 1 - axis;
        reversed.dims[axis] = x->shape.dims[order[axis]];
    }
    pm_value renumbered = pm_transpose(b, pm_reshape(b, places, &reversed), order);
    return pm_take(b, pm_merge_axes(b, renumbered, 0, rank), first, 0);
}

static pm_value lower_max_pool(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_window window = pm_attr_window(b, node, x, NULL, NULL);
    pm_value maxima = pm_reduce_windows(b, PM_OP_MAX, x, &window);
    if (node->output_count > 1)
        pm_set_output(node, 1,
                      pm_cast(b, places_of_maxima(b, node, &window, maxima), PUMICE_INT64));
    return maxima;
}

static pm_value lower_max_unpool(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), places = pm_input(node, 1), asked = pm_input(node, 2);
    pm_window window = pm_attr_transposed_window(b, node, x, NULL);
    pm_shape shape = x->shape;
    for (int k = 0; k < window.rank; k++)
        shape.dims[2 + k] = window.output[k];
    if (asked)
        shape = pm_shape_from(b, pm_read_integers(b, asked));
    if (!pm_expect_shape(b, places, "the indices", &x->shape) || !pm_check_shape(b, &shape))
        return NULL;
    pm_value zeros = pm_full(b, x->type, PM_SHAPE(pm_shape_count(&shape)), 0);
    places = pm_cast(b, places, PUMICE_INT32);
    pm_value flat =
        pm_scatter(b, PM_OP_REPLACE, zeros, x, &places, 1, &(pm_indexing){{PM_BY_INDEX(0)}});
    return pm_reshape(b, flat, &shape);
}

static const pm_operator operators[] = {
    {"AveragePool", 1, {1, 1}, lower_average_pool},
    {"GlobalAveragePool", 1, {1, 1}, lower_global_average_pool},
    {"GlobalLpPool", 2, {1, 1}, lower_lp_pool, true},
    {"GlobalMaxPool", 1, {1, 1}, lower_global_max_pool},
    {"LpPool", 2, {1, 1}, lower_lp_pool, false},
    {"MaxPool", 1, {1, 1}, lower_max_pool},
    {"MaxUnpool", 9, {2, 3}, lower_max_unpool},
};

PM_DEFINE_FAMILY(pooling, "", operators);
