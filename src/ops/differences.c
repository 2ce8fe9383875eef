// Screen-space differences of an image [N, H, W, C], and their gradient.
#include "ops/operator.h"

enum {
    ROWS = 1,
    COLUMNS = 2,
};

// result[i] = x[i + distance], or 0 outside x.
static pm_value shifted(pm_builder *b, pm_value x, int axis, int64_t distance)
{
    return pm_slice(b, x, axis, distance, pm_dim(x, axis));
}

// A select, not a product with a mask, so that an infinity at the edge gives no NaN.
static pm_value without_last(pm_builder *b, pm_value x, int axis)
{
    int64_t size = pm_dim(x, axis);
    pm_value inner = pm_with(b, PM_OP_LESS, pm_iota(b, size, 4, axis), (double)(size - 1));
    return pm_select(b, inner, x, pm_number(b, x->type, 0));
}

static pm_value difference(pm_builder *b, pm_value x, int axis)
{
    return without_last(b, pm_sub(b, shifted(b, x, axis, 1), x), axis);
}

// The adjoint of `difference`.
static pm_value spread(pm_builder *b, pm_value gradient, int axis)
{
    pm_value before = shifted(b, gradient, axis, -1);
    return pm_sub(b, before, without_last(b, gradient, axis));
}

static pm_value lower_raster_diff(pm_builder *b, const pm_node *node)
{
    pm_value image = pm_input(node, 0);
    if (!pm_expect_rank(b, image, "the image", 4, 4) || !pm_expect_float(b, image, "the image"))
        return NULL;
    pm_value across = difference(b, image, COLUMNS);
    pm_set_output(node, 1, difference(b, image, ROWS));
    return across;
}

static pm_value lower_raster_diff_grad(pm_builder *b, const pm_node *node)
{
    pm_value across = pm_input(node, 0), down = pm_input(node, 1);
    pm_expect_rank(b, across, "the first gradient", 4, 4);
    pm_expect_float(b, across, "the first gradient");
    if (!pm_expect_shape(b, down, "the second gradient", &across->shape))
        return NULL;
    across = spread(b, across, COLUMNS);
    return pm_add(b, across, spread(b, down, ROWS));
}

static const pm_operator operators[] = {
    {"RasterDiff", 1, {1, 1}, lower_raster_diff},
    {"RasterDiffGrad", 1, {2, 2}, lower_raster_diff_grad},
};

PM_DEFINE_FAMILY(differences, "pumice", operators);
