// Pools and convolutions, as reductions and contractions over sliding views.
#include <inttypes.h>

#include "base/integers.h"
#include "ir/define.h"

// The axes of a convolution's products, and how the data and the weights move along each.
typedef struct products {
    pm_shape shape;
    pm_view data, weights;
    uint32_t summed;
} products;

// A step along one axis of an operand.
typedef struct movement {
    int axis;
    int64_t step;
} movement;

static const movement still = {0, 0};

static bool check_window(pm_builder *b, pm_value x, const pm_window *window)
{
    if (window->rank < 0 || window->rank > PM_MAX_SPATIAL || pm_rank(x) != 2 + window->rank)
        pm_invalid(b, "shape %s does not fit a window over %d axes", pm_shape_text(&x->shape).text,
                   window->rank);
    for (int k = 0; !pm_failed(b) && k < window->rank; k++) {
        int64_t least = pm_min(window->kernel[k], pm_min(window->stride[k], window->dilation[k]));
        int64_t most = pm_max(window->kernel[k], pm_max(window->stride[k], window->dilation[k]));
        if (least < 1 || most > INT32_MAX || window->output[k] < 0 ||
            window->output[k] > INT32_MAX || window->pad[k] < -INT32_MAX ||
            window->pad[k] > INT32_MAX)
            pm_invalid(b, "the window's sizes are out of range on spatial axis %d", k);
    }
    return !pm_failed(b);
}

pm_value pm_slide(pm_builder *b, pm_value x, const pm_window *window, pm_scalar fill)
{
    if (!check_window(b, x, window))
        return pm_stand_in();
    pm_shape shape = {2 + 2 * window->rank, {pm_dim(x, 0), pm_dim(x, 1)}};
    pm_view view = {.step = {{1}, {0, 1}}, .fill = fill};
    for (int k = 0; k < window->rank; k++) {
        int axis = 2 + k, tap = axis + window->rank;
        shape.dims[axis] = window->output[k];
        shape.dims[tap] = window->kernel[k];
        view.offset[axis] = -window->pad[k];
        view.step[axis][axis] = window->stride[k];
        view.step[axis][tap] = window->dilation[k];
    }
    return pm_apply_view(b, x, &shape, &view);
}

pm_value pm_reduce_windows(pm_builder *b, pm_op op, pm_value x, const pm_window *window)
{
    pm_value windows = pm_slide(b, x, window, pm_op_identity(op, x->type));
    uint32_t taps = pm_axis_range(pm_rank(x), pm_rank(windows));
    return pm_squeeze(b, pm_reduce(b, op, windows, taps), taps);
}

static bool check_weights(pm_builder *b, pm_value x, pm_value weights, int64_t groups,
                          const pm_window *window, bool transposed)
{
    if (!check_window(b, x, window))
        return false;
    int64_t channels = pm_dim(x, 1);
    if (groups < 1 || groups > INT32_MAX || channels % groups != 0) {
        pm_invalid(b, "group %" PRId64 " does not divide the %" PRId64 " input channels", groups,
                   channels);
        return false;
    }
    pm_shape expected = weights->shape;
    expected.rank = pm_rank(x);
    expected.dims[transposed ? 0 : 1] = transposed ? channels : channels / groups;
    for (int k = 0; k < window->rank; k++)
        expected.dims[2 + k] = window->kernel[k];
    if (!pm_shape_equal(&weights->shape, &expected))
        pm_invalid(b, "the weights have shape %s, but an input of shape %s needs %s",
                   pm_shape_text(&weights->shape).text, pm_shape_text(&x->shape).text,
                   pm_shape_text(&expected).text);
    if (pm_dim(weights, 0) % groups != 0)
        pm_invalid(b, "group %" PRId64 " does not divide the %" PRId64 " output channels", groups,
                   pm_dim(weights, 0));
    return !pm_failed(b);
}

// Axes of size 1 are left out, or a transposed 3-D convolution would have too many.
static void add_axis(pm_builder *b, products *p, int64_t size, movement data, movement weights,
                     bool summed)
{
    if (size == 1)
        return;
    pm_append_dim(b, &p->shape, size);
    int axis = p->shape.rank - 1;
    p->data.step[data.axis][axis] = data.step;
    p->weights.step[weights.axis][axis] = weights.step;
    p->summed |= (uint32_t)summed << axis;
}

static pm_value sum_products(pm_builder *b, const products *p, pm_value x, pm_value weights,
                             const pm_shape *result)
{
    pm_value data = pm_apply_view(b, x, &p->shape, &p->data);
    pm_value taps = pm_apply_view(b, weights, &p->shape, &p->weights);
    return pm_reshape(b, pm_contract(b, data, taps, p->summed), result);
}

// The products are [N, group, Co / groups, output..., kernel..., Ci / groups].
pm_value pm_convolve(pm_builder *b, pm_value x, pm_value weights, int64_t groups,
                     const pm_window *window)
{
    if (!check_weights(b, x, weights, groups, window, false))
        return pm_stand_in();
    int64_t inputs = pm_dim(weights, 1), outputs = pm_dim(weights, 0) / groups;
    pm_shape result = {2, {pm_dim(x, 0), groups * outputs}};

    products p = {0};
    add_axis(b, &p, pm_dim(x, 0), (movement){0, 1}, still, false);
    add_axis(b, &p, groups, (movement){1, inputs}, (movement){0, outputs}, false);
    add_axis(b, &p, outputs, still, (movement){0, 1}, false);
    for (int k = 0; k < window->rank; k++) {
        add_axis(b, &p, window->output[k], (movement){2 + k, window->stride[k]}, still, false);
        p.data.offset[2 + k] = -window->pad[k];
        pm_append_dim(b, &result, window->output[k]);
    }
    for (int k = 0; k < window->rank; k++)
        add_axis(b, &p, window->kernel[k], (movement){2 + k, window->dilation[k]},
                 (movement){2 + k, 1}, true);
    add_axis(b, &p, inputs, (movement){1, 1}, (movement){1, 1}, true);
    return sum_products(b, &p, x, weights, &result);
}

// Puts zeros between the taps, on axes with both a stride and a dilation: there the outputs of one
// phase are not evenly spaced.
static pm_value spread_taps(pm_builder *b, pm_value weights, pm_window *window)
{
    for (int k = 0; k < window->rank; k++) {
        if (window->stride[k] == 1 || window->dilation[k] == 1)
            continue;
        int axis = 2 + k;
        pm_value spaced =
            pm_slice(b, pm_unsqueeze(b, weights, 2U << axis), axis + 1, 0, window->dilation[k]);
        window->kernel[k] = (window->kernel[k] - 1) * window->dilation[k] + 1;
        window->dilation[k] = 1;
        weights = pm_slice(b, pm_merge_axes(b, spaced, axis, 2), axis, 0, window->kernel[k]);
    }
    return weights;
}

// Gives every phase as many taps. A padded view would do, but a back end packs only plain weights.
static pm_value fill_phases(pm_builder *b, pm_value weights, const pm_window *window)
{
    for (int k = 0; k < window->rank; k++) {
        pm_shape missing = weights->shape;
        missing.dims[2 + k] = pm_round_up(window->kernel[k], window->stride[k]) - window->kernel[k];
        pm_value parts[] = {weights, pm_full(b, weights->type, &missing, 0)};
        weights = pm_concat(b, parts, 2, 2 + k);
    }
    return weights;
}

// With output + pad = q * stride + r, the result is the sum over j of x[q - j] * w[r + stride * j].
// So each phase r is a plain convolution, and no zeros are put between the inputs. The products are
// [N, (q, r)..., group, Co / groups, j..., Ci / groups]. The channels come last because a result
// that must be cropped is stored in just this order.
static pm_value convolve_by_phases(pm_builder *b, pm_value x, pm_value weights, int64_t groups,
                                   const pm_window *window)
{
    int64_t inputs = pm_dim(weights, 0) / groups, outputs = pm_dim(weights, 1);
    pm_shape phases = {1, {pm_dim(x, 0)}};
    pm_window w = *window;
    weights = spread_taps(b, weights, &w);
    weights = fill_phases(b, weights, &w);

    products p = {0};
    int64_t skipped[PM_MAX_SPATIAL] = {0};
    add_axis(b, &p, pm_dim(x, 0), (movement){0, 1}, still, false);
    for (int k = 0; k < w.rank; k++) {
        skipped[k] = (w.pad[k] % w.stride[k] + w.stride[k]) % w.stride[k];
        int64_t rounds = pm_ceil_div(skipped[k] + w.output[k], w.stride[k]);
        add_axis(b, &p, rounds, (movement){2 + k, 1}, still, false);
        add_axis(b, &p, w.stride[k], still, (movement){2 + k, 1}, false);
        p.data.offset[2 + k] = (w.pad[k] - skipped[k]) / w.stride[k];
        pm_append_dim(b, &phases, rounds * w.stride[k]);
    }
    add_axis(b, &p, groups, (movement){1, inputs}, (movement){0, inputs}, false);
    add_axis(b, &p, outputs, still, (movement){1, 1}, false);
    pm_append_dim(b, &phases, groups * outputs);
    for (int k = 0; k < w.rank; k++)
        add_axis(b, &p, pm_ceil_div(w.kernel[k], w.stride[k]), (movement){2 + k, -w.dilation[k]},
                 (movement){2 + k, w.stride[k]}, true);
    add_axis(b, &p, inputs, (movement){1, 1}, (movement){0, 1}, true);

    pm_value result = sum_products(b, &p, x, weights, &phases);
    for (int k = 0; k < w.rank; k++)
        result = pm_slice(b, result, 1 + k, skipped[k], w.output[k]);
    return pm_move_axis(b, result, 1 + w.rank, 1);
}

pm_value pm_convolve_transposed(pm_builder *b, pm_value x, pm_value weights, int64_t groups,
                                const pm_window *window)
{
    if (!check_weights(b, x, weights, groups, window, true))
        return pm_stand_in();
    size_t batch = (size_t)pm_dim(x, 0);
    if (window->rank < 3 || groups == 1 || batch <= 1)
        return convolve_by_phases(b, x, weights, groups, window);

    // With both a batch and groups, the products could need one axis too many.
    pm_value *items = PM_BUILDER_NEW(b, pm_value, batch);
    for (size_t n = 0; items && n < batch && !pm_failed(b); n++)
        items[n] = convolve_by_phases(b, pm_slice(b, x, 0, (int64_t)n, 1), weights, groups, window);
    return pm_failed(b) ? pm_stand_in() : pm_concat(b, items, batch, 0);
}
