#include "ops/morphology.h"

#include <math.h>

#include "ops/casts.h"
#include "ops/sliding.h"

// Whether every window has a tap inside the image, judged by its first and last taps alone.
static bool always_meets_image(pm_value x, const pm_window *window)
{
    for (int k = 0; k < window->rank; k++) {
        int64_t size = pm_dim(x, 2 + k), span = (window->kernel[k] - 1) * window->dilation[k];
        int64_t last_start = (window->output[k] - 1) * window->stride[k] - window->pad[k];
        if (window->pad[k] > span || last_start >= size || window->dilation[k] > size)
            return false;
    }
    return true;
}

pm_value pm_dilate(pm_builder *b, pm_value x, pm_value weights, const pm_window *window)
{
    pm_expect_float(b, x, "the input");
    pm_expect_rank(b, x, "the input", 4, 4);
    if (!pm_expect_shape(b, weights, "the weights",
                         PM_SHAPE(pm_dim(x, 1), window->kernel[0], window->kernel[1])))
        return pm_stand_in();
    // No weight can lift minus infinity.
    pm_value windows = pm_slide(b, x, window, (pm_scalar){.f = -INFINITY});
    uint32_t taps = pm_axis_range(4, 6);
    pm_value sums = pm_add(b, windows, pm_unsqueeze(b, weights, pm_axis_range(1, 3)));
    pm_value y = pm_squeeze(b, pm_reduce(b, PM_OP_MAX, sums, taps), taps);
    if (pm_failed(b) || always_meets_image(x, window))
        return y;
    return pm_with(b, PM_OP_MAX, y, -pm_largest_finite(x->type));
}

// The window's attributes are those of Conv.
static pm_value lower_dilation(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), weights = pm_input(node, 1);
    pm_expect_rank(b, weights, "the weights", 3, 3);
    pm_window window = pm_attr_window(b, node, x, pm_unsqueeze(b, weights, 1U << 1), NULL);
    return pm_dilate(b, x, weights, &window);
}

static const pm_operator operators[] = {
    {"Dilation2D", 1, {2, 2}, lower_dilation},
};

PM_DEFINE_FAMILY(morphology, "pumice", operators);
