// MNN's convolutions, pools and resampling. Images are [N, C, H, W], or lack the last axes.
#include <inttypes.h>

#include "ops/mnn.h"
#include "ops/morphology.h"

typedef enum pad_mode {
    EXPLICIT,
    VALID,
    SAME,
} pad_mode;

// A window whose outputs are not worked out yet.
typedef struct stated_window {
    pm_window window;
    int64_t size[2], pad_after[2];
    pad_mode mode;
} stated_window;

static pm_value as_image(pm_builder *b, pm_value x)
{
    return pm_expect_rank(b, x, "the input", 2, 4) ? pm_align(b, x, 4, 0) : x;
}

// Drops the axes that the input lacked.
static pm_value like_input(pm_builder *b, pm_value y, const pm_node *node)
{
    pm_shape shape = y->shape;
    while (shape.rank > pm_rank(pm_input(node, 0)) && shape.dims[shape.rank - 1] == 1)
        shape.rank--;
    return pm_reshape(b, y, &shape);
}

static int64_t listed(pm_builder *b, const pm_node *node, const char *name, int k, int64_t least)
{
    pm_integers list = pm_attr_ints(b, node, name);
    return (size_t)k < list.count ? pm_max(least, pm_min(list.items[k], INT32_MAX))
                                  : pm_max(least, 0);
}

// `weights` gives the kernel's size, and is NULL for a pool.
static stated_window read_window(pm_builder *b, const pm_node *node, pm_value x, pm_value weights)
{
    stated_window s = {.window.rank = 2,
                       .mode = (pad_mode)pm_attr_int(b, node, "pad_mode", EXPLICIT)};
    if (s.mode != EXPLICIT && s.mode != VALID && s.mode != SAME)
        pm_unsupported(b, "the padding mode %d is not supported", (int)s.mode);
    for (int k = 0; k < 2; k++) {
        s.size[k] = pm_dim(x, 2 + k);
        s.window.kernel[k] =
            weights ? pm_dim(weights, 2 + k) : listed(b, node, "kernel_shape", k, 1);
        s.window.stride[k] = listed(b, node, "strides", k, 1);
        s.window.dilation[k] = listed(b, node, "dilations", k, 1);
        s.window.pad[k] = s.mode == EXPLICIT ? listed(b, node, "pads", k, -INT32_MAX) : 0;
        s.pad_after[k] = s.mode == EXPLICIT ? listed(b, node, "pads", 2 + k, -INT32_MAX) : 0;
    }
    return s;
}

// The input that this many steps of the window cover.
static int64_t reach_of(const pm_window *w, int k, int64_t steps)
{
    return (steps - 1) * w->stride[k] + (w->kernel[k] - 1) * w->dilation[k] + 1;
}

// SAME padding is negative where a stride is longer than the kernel, as in MNN.
static void count_outputs(pm_builder *b, stated_window *s, bool round_up)
{
    pm_window *w = &s->window;
    for (int k = 0; k < 2; k++) {
        int64_t room = w->pad[k] + s->size[k] + s->pad_after[k] - reach_of(w, k, 1);
        if (s->mode == SAME) {
            w->output[k] = pm_ceil_div(s->size[k], w->stride[k]);
            w->pad[k] = (reach_of(w, k, w->output[k]) - s->size[k]) / 2;
        } else if (room < 0) {
            pm_invalid(b, "the window exceeds the padded size of axis %d", 2 + k);
        } else {
            w->output[k] = (round_up ? pm_ceil_div(room, w->stride[k]) : room / w->stride[k]) + 1;
        }
    }
}

static pm_value finish_convolution(pm_builder *b, const pm_node *node, pm_value y)
{
    pm_value bias = pm_input(node, 2);
    if (bias)
        bias = pm_slice(b, pm_flatten(b, bias), 0, 0, pm_dim(y, 1));
    return like_input(b, pm_plus_channel_bias(b, y, bias), node);
}

// The number of groups follows from the input, since files do not state it reliably.
static pm_value lower_convolution(pm_builder *b, const pm_node *node)
{
    pm_value x = as_image(b, pm_input(node, 0)), weights = as_image(b, pm_input(node, 1));
    stated_window s = read_window(b, node, x, weights);
    count_outputs(b, &s, false);
    int64_t groups = pm_max(1, pm_dim(x, 1) / pm_max(1, pm_dim(weights, 1)));
    return finish_convolution(b, node, pm_convolve(b, x, weights, groups, &s.window));
}

// A group of 0 means one for each channel. A fourth input is the result's shape, as [N, H, W, C].
static pm_value lower_deconvolution(pm_builder *b, const pm_node *node)
{
    pm_value x = as_image(b, pm_input(node, 0)), weights = as_image(b, pm_input(node, 1));
    stated_window s = read_window(b, node, x, weights);
    pm_window *w = &s.window;
    pm_shape asked = pm_shape_from(b, pm_ints_from(b, node, "output_shape", 3));
    for (int k = 0; k < 2; k++) {
        w->output[k] = reach_of(w, k, s.size[k]) - w->pad[k] - s.pad_after[k] +
                       listed(b, node, "output_padding", k, 0);
        if (asked.rank == 4 || s.mode == SAME)
            w->output[k] = asked.rank == 4 ? asked.dims[1 + k] : s.size[k] * w->stride[k];
        if (s.mode == SAME)
            w->pad[k] = ((s.size[k] - 1) * w->stride[k] + w->kernel[k] - w->output[k]) / 2;
    }
    int64_t groups = pm_attr_int(b, node, "group", 1);
    pm_value y = pm_convolve_transposed(b, x, weights, groups ? groups : pm_dim(x, 1), w);
    return finish_convolution(b, node, y);
}

// A bias is ignored.
static pm_value lower_dilation(pm_builder *b, const pm_node *node)
{
    pm_value x = as_image(b, pm_input(node, 0)), weights = as_image(b, pm_input(node, 1));
    stated_window s = read_window(b, node, x, weights);
    count_outputs(b, &s, false);
    return like_input(b, pm_dilate(b, x, pm_squeeze(b, weights, 1U << 1), &s.window), node);
}

// [N, C * taps, windows]
static pm_value lower_im2col(pm_builder *b, const pm_node *node)
{
    pm_value x = as_image(b, pm_input(node, 0));
    stated_window s = read_window(b, node, x, NULL);
    count_outputs(b, &s, false);
    pm_value windows = pm_slide(b, x, &s.window, (pm_scalar){0});
    if (pm_failed(b))
        return NULL;
    windows = pm_transpose(b, windows, (const int[]){0, 1, 4, 5, 2, 3});
    return pm_merge_axes(b, pm_merge_axes(b, windows, 4, 2), 1, 3);
}

static pm_value lower_col2im(pm_builder *b, const pm_node *node)
{
    pm_integers kernel = pm_attr_ints(b, node, "kernel_shape");
    return PM_DELEGATE(b, "Col2Im", node, pm_input(node, 0), pm_input(node, 1),
                       pm_int64_vector(b, kernel.items, (int64_t)kernel.count));
}

// Rounding up keeps a last window that starts in the padding, which ONNX drops.
static stated_window read_pool(pm_builder *b, const pm_node *node, pm_value x)
{
    stated_window s = read_window(b, node, x, NULL);
    for (int k = 0; k < 2 && s.mode != SAME; k++)
        s.window.kernel[k] =
            pm_max(1, pm_min(s.window.kernel[k], s.window.pad[k] + s.size[k] + s.pad_after[k]));
    count_outputs(b, &s, s.mode == EXPLICIT && pm_attr_int(b, node, "ceil_mode", 0));
    for (int k = 0; k < 2; k++) {
        s.window.pad[k] = pm_max(0, s.window.pad[k]);
        s.pad_after[k] = reach_of(&s.window, k, s.window.output[k]) - s.window.pad[k] - s.size[k];
    }
    return s;
}

// A window that lies wholly in the padding takes the nearest edge.
static pm_value lower_max_pool(pm_builder *b, const pm_node *node)
{
    pm_value x = as_image(b, pm_input(node, 0));
    stated_window s = read_pool(b, node, x);
    pm_window *w = &s.window;
    for (int k = 0; k < 2; k++) {
        if (pm_max(w->pad[k], s.pad_after[k]) < w->kernel[k])
            continue;
        pm_value places = pm_iota(b, reach_of(w, k, w->output[k]), 1, 0);
        x = pm_take(b, x, pm_affine(b, places, 1, -(double)w->pad[k]), 2 + k);
        w->pad[k] = 0;
    }
    return like_input(b, pm_reduce_windows(b, PM_OP_MAX, x, w), node);
}

// Padding that counts is as wide after the image as before it.
static pm_value lower_average_pool(pm_builder *b, const pm_node *node)
{
    pm_value x = as_image(b, pm_input(node, 0));
    stated_window s = read_pool(b, node, x);
    const pm_window *w = &s.window;
    int64_t pads[4];
    for (int k = 0; k < 2; k++) {
        int64_t counted = pm_attr_int(b, node, "count_include_pad", 0) ? w->pad[k] : 0;
        int64_t counted_after = pm_max(0, pm_min(counted, s.pad_after[k]));
        x = pm_pad(b, x, 2 + k, counted, counted_after, (pm_scalar){0});
        pads[k] = w->pad[k] - counted;
        pads[2 + k] = pm_max(0, s.pad_after[k] - counted_after);
    }
    const pm_node *window = PM_ATTRIBUTES(PM_INTS_ATTRIBUTE("kernel_shape", w->kernel, 2),
                                          PM_INTS_ATTRIBUTE("strides", w->stride, 2),
                                          PM_INTS_ATTRIBUTE("pads", pads, 4));
    return like_input(b, pm_delegate(b, "AveragePool", window, &x, 1), node);
}

static int64_t stated_size(pm_builder *b, const pm_node *node, const char *size, const char *scale,
                           int64_t input)
{
    if (pm_attr_int(b, node, "height", 0) && pm_attr_int(b, node, "width", 0))
        return pm_attr_int(b, node, size, 0);
    pm_scalar scaled = {.f = (double)((float)input * pm_attr_float(b, node, scale, 0))};
    return pm_scalar_cast(scaled, PUMICE_FLOAT32, PUMICE_INT32).i;
}

// A second input has sizes or scales, for every axis or for the height and the width.
static pm_value lower_interp(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), target = pm_input(node, 1);
    if (!pm_expect_rank(b, x, "the input", 3, 5))
        return NULL;
    if (!target) {
        int64_t sizes[] = {stated_size(b, node, "height", "height_scale", pm_dim(x, 2)),
                           stated_size(b, node, "width", "width_scale", pm_dim(x, 3))};
        target = pm_int64_vector(b, sizes, pm_min(2, pm_rank(x) - 2));
    }
    bool scales = pm_type_is_float(target->type);
    pm_value kept = scales ? pm_full(b, target->type, PM_SHAPE(2), 1)
                           : pm_cast(b, pm_int64_vector(b, x->shape.dims, 2), target->type);
    int64_t skipped = pm_count(target) == pm_rank(x) ? 2 : 0;
    target = pm_slice(b, pm_flatten(b, target), 0, skipped, pm_count(target) - skipped);
    target = pm_concat(b, (pm_value[]){kept, target}, 2, 0);
    return PM_DELEGATE(b, "Resize", node, x, NULL, scales ? target : NULL, scales ? NULL : target);
}

static const pm_operator operators[] = {
    {"AveragePool", 1, {1, 1}, lower_average_pool},
    {"Col2Im", 1, {2, 2}, lower_col2im},
    {"Convolution", 1, {2, 4}, lower_convolution},
    {"Deconvolution", 1, {2, 4}, lower_deconvolution},
    {"Dilation2D", 1, {2, 3}, lower_dilation},
    {"Im2Col", 1, {1, 1}, lower_im2col},
    {"Interp", 1, {1, 2}, lower_interp},
    {"MaxPool", 1, {1, 1}, lower_max_pool},
};

PM_DEFINE_FAMILY(mnn_windows, "mnn", operators);
