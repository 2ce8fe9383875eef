#include "ops/sliding.h"

#include <inttypes.h>

typedef enum auto_pad {
    EXPLICIT,
    SAME_UPPER,
    SAME_LOWER,
    VALID,
} auto_pad;

// A window whose outputs are not worked out yet.
typedef struct stated_window {
    pm_window window;
    int64_t size[PM_MAX_SPATIAL], pad_after[PM_MAX_SPATIAL];
    auto_pad padding;
} stated_window;

// Copies `count` numbers from `least` to INT32_MAX, or gives `least` for each if there are none.
static void copy_sizes(pm_builder *b, pm_integers given, const char *name, int count, int64_t least,
                       int64_t *sizes)
{
    if (given.count > 0)
        pm_expect_count(b, given.count, name, (size_t)count);
    for (int k = 0; k < count; k++) {
        int64_t size = given.count > 0 && !pm_failed(b) ? given.items[k] : least;
        if (size < least || size > INT32_MAX)
            pm_invalid(b, "%s must be from %" PRId64 " to %d, not %" PRId64, name, least, INT32_MAX,
                       size);
        sizes[k] = pm_failed(b) ? least : size;
    }
}

static void read_sizes(pm_builder *b, const pm_node *node, const char *name, int count,
                       int64_t least, int64_t *sizes)
{
    copy_sizes(b, pm_attr_ints(b, node, name), name, count, least, sizes);
}

static stated_window read_stated(pm_builder *b, const pm_node *node, pm_integers image,
                                 pm_integers kernel)
{
    stated_window s = {0};
    if (image.count > PM_MAX_SPATIAL)
        pm_unsupported(b, "windows may have %d axes, not %zu", PM_MAX_SPATIAL, image.count);
    if (!pm_expect_count(b, kernel.count, "the kernel's shape", image.count))
        return s;

    int rank = s.window.rank = (int)image.count;
    int64_t pads[2 * PM_MAX_SPATIAL] = {0};
    s.padding = (auto_pad)pm_attr_choice(b, node, "auto_pad", "NOTSET|SAME_UPPER|SAME_LOWER|VALID");
    copy_sizes(b, kernel, "the kernel's shape", rank, 1, s.window.kernel);
    read_sizes(b, node, "strides", rank, 1, s.window.stride);
    read_sizes(b, node, "dilations", rank, 1, s.window.dilation);
    if (s.padding == EXPLICIT)
        read_sizes(b, node, "pads", 2 * rank, 0, pads);
    for (int k = 0; k < rank; k++) {
        s.size[k] = image.items[k];
        s.window.pad[k] = pads[k];
        s.pad_after[k] = pads[rank + k];
    }
    return s;
}

static pm_integers sizes_from(const pm_shape *shape, int first)
{
    return (pm_integers){shape->dims + first, (size_t)pm_max(0, shape->rank - first)};
}

static stated_window read_for_input(pm_builder *b, const pm_node *node, pm_value x,
                                    pm_value weights)
{
    pm_expect_rank(b, x, "the input", 3, PM_MAX_RANK);
    if (!weights)
        pm_attr_required(b, node, "kernel_shape", PM_ATTRIBUTE_INTS);
    pm_integers kernel = pm_attr_ints(b, node, "kernel_shape");
    if (weights && kernel.count == 0)
        kernel = sizes_from(&weights->shape, 2);
    return read_stated(b, node, sizes_from(&x->shape, 2), kernel);
}

static int64_t extent_of(const pm_window *window, int k)
{
    return (window->kernel[k] - 1) * window->dilation[k] + 1;
}

// The odd element of `total` goes after for SAME_UPPER, and otherwise before.
static void share_padding(stated_window *s, int k, int64_t total)
{
    s->window.pad[k] = s->padding == SAME_UPPER ? total / 2 : total - total / 2;
    s->pad_after[k] = total - s->window.pad[k];
}

static void count_outputs(pm_builder *b, const pm_node *node, stated_window *s)
{
    bool ceil_mode = pm_attr_int(b, node, "ceil_mode", 0);
    pm_window *w = &s->window;
    for (int k = 0; k < w->rank; k++) {
        int64_t size = s->size[k], stride = w->stride[k], extent = extent_of(w, k);
        if (s->padding == SAME_UPPER || s->padding == SAME_LOWER) {
            w->output[k] = pm_ceil_div(size, stride);
            share_padding(s, k, pm_max(0, (w->output[k] - 1) * stride + extent - size));
            continue;
        }
        int64_t padded = w->pad[k] + size + s->pad_after[k];
        int64_t room = padded - extent + (ceil_mode ? stride - 1 : 0);
        if (room < 0)
            pm_invalid(b, "a window of %" PRId64 " exceeds the padded size %" PRId64 " of axis %d",
                       extent, padded, 2 + k);
        w->output[k] = pm_max(0, room) / stride + 1;
        // Rounding up may not add a window that starts in the padding at the end.
        if (ceil_mode && (w->output[k] - 1) * stride >= size + w->pad[k])
            w->output[k]--;
    }
}

pm_window pm_attr_window(pm_builder *b, const pm_node *node, pm_value x, pm_value weights,
                         int64_t pad_after[PM_MAX_SPATIAL])
{
    stated_window s = read_for_input(b, node, x, weights);
    count_outputs(b, node, &s);
    for (int k = 0; pad_after && k < PM_MAX_SPATIAL; k++)
        pad_after[k] = s.pad_after[k];
    return s.window;
}

pm_window pm_attr_window_over(pm_builder *b, const pm_node *node, const pm_shape *image,
                              const pm_shape *kernel)
{
    stated_window s = read_stated(b, node, sizes_from(image, 0), sizes_from(kernel, 0));
    count_outputs(b, node, &s);
    return s.window;
}

pm_window pm_attr_transposed_window(pm_builder *b, const pm_node *node, pm_value x,
                                    pm_value weights)
{
    stated_window s = read_for_input(b, node, x, weights);
    pm_window *w = &s.window;
    int64_t extra[PM_MAX_SPATIAL] = {0};
    read_sizes(b, node, "output_padding", w->rank, 0, extra);
    pm_integers asked = pm_attr_ints(b, node, "output_shape");
    if (asked.count == (size_t)w->rank + 2) // some exporters list the batch and channels too
        asked = (pm_integers){asked.items + 2, asked.count - 2};
    copy_sizes(b, asked, "output_shape", w->rank, 0, w->output);

    for (int k = 0; k < w->rank; k++) {
        int64_t full = (s.size[k] - 1) * w->stride[k] + extent_of(w, k) + extra[k];
        bool same = s.padding == SAME_UPPER || s.padding == SAME_LOWER;
        if (asked.count > 0 || same) {
            int64_t wanted = asked.count > 0 ? w->output[k] : s.size[k] * w->stride[k];
            share_padding(&s, k, pm_max(0, full - wanted));
        }
        if (asked.count == 0)
            w->output[k] = full - w->pad[k] - s.pad_after[k];
        if (w->output[k] < 0)
            pm_invalid(b, "the pads exceed the %" PRId64 " outputs of axis %d", full, 2 + k);
    }
    return s.window;
}
