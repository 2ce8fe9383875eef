// Operators that sample an image on a grid that a tensor gives.
#include <inttypes.h>

#include "ops/formulas.h"
#include "ops/interpolation.h"
#include "ops/sliding.h"

typedef enum padding_mode {
    ZEROS,
    BORDER,
    REFLECTION,
} padding_mode;

static pm_value widened(pm_builder *b, pm_value x)
{
    return pm_cast(b, x, pm_computed_type(x->type));
}

// Mirrors positions at the centres of the outer elements, or else at their outer edges.
static pm_value reflect(pm_builder *b, pm_value positions, int64_t size, bool at_centres)
{
    double edge = !at_centres, period = (double)pm_max(1, 2 * (size - at_centres));
    pm_value mirrored = pm_with_left(b, PM_OP_SUB, -edge, positions);
    pm_value phase = pm_with(b, PM_OP_REM, pm_binary(b, PM_OP_MAX, positions, mirrored), period);
    return pm_binary(b, PM_OP_MIN, phase, pm_with_left(b, PM_OP_SUB, period - edge, phase));
}

// `normalised` runs from -1 to 1 across an axis of `size`.
static pm_taps grid_taps(pm_builder *b, const pm_node *node, pm_value normalised, int64_t size)
{
    static pm_taps (*const makers[])(pm_builder *, pm_value) = {
        pm_linear_taps, pm_linear_taps, pm_cubic_taps, pm_cubic_taps, pm_nearest_taps};
    int mode = pm_attr_choice(b, node, "mode", "linear|bilinear|cubic|bicubic|nearest");
    int padding = pm_attr_choice(b, node, "padding_mode", "zeros|border|reflection");
    bool corners = pm_attr_int(b, node, "align_corners", 0);

    pm_value from_zero = pm_affine(b, normalised, 1, 1);
    pm_value coordinates =
        pm_affine(b, from_zero, (double)(size - corners) / 2, corners ? 0 : -0.5);
    pm_taps taps = makers[mode](b, coordinates);
    if (padding == ZEROS)
        pm_zero_outside(b, &taps, size);
    for (int t = 0; padding == REFLECTION && t < taps.count; t++)
        taps.positions[t] = reflect(b, taps.positions[t], size, corners);
    return taps;
}

static pm_value lower_grid_sample(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), grid = pm_input(node, 1);
    int rank = pm_rank(x), spatial = rank - 2;
    if (!pm_expect_rank(b, x, "X", 3, 2 + PM_MAX_INDICES) || !pm_expect_float(b, grid, "the grid"))
        return NULL;
    pm_sampling s = {x, x->shape, {{0, 1}}, .index_count = spatial, .combine = PM_OP_ADD};
    pm_shape expected = {rank, {pm_dim(x, 0)}};
    expected.dims[rank - 1] = spatial;
    for (int k = 0; k < spatial; k++)
        s.shape.dims[2 + k] = expected.dims[1 + k] = pm_dim(grid, 1 + k);
    pm_expect_shape(b, grid, "the grid", &expected);

    // The grid lists the innermost axis first.
    for (int k = 0; k < spatial; k++) {
        pm_value along = pm_unsqueeze(b, pm_pick(b, grid, rank - 1, spatial - 1 - k), 1U << 1);
        s.taps[k] = grid_taps(b, node, widened(b, along), pm_dim(x, 2 + k));
        s.indexing.from[2 + k] = PM_BY_INDEX(k);
    }
    return pm_cast(b, pm_sample(b, &s), x->type);
}

static pm_value lower_affine_grid(pm_builder *b, const pm_node *node)
{
    pm_value theta = pm_input(node, 0);
    pm_shape size = pm_shape_from(b, pm_read_integers(b, pm_input(node, 1)));
    bool corners = pm_attr_int(b, node, "align_corners", 0);
    int spatial = size.rank - 2;
    if (spatial != 2 && spatial != 3)
        return pm_invalid(b, "size must have 4 or 5 elements, not %d", size.rank);
    pm_expect_shape(b, theta, "theta", PM_SHAPE(size.dims[0], spatial, spatial + 1));

    // [N, 1..., row, column], whose first column goes with the innermost axis.
    pm_value matrix = pm_unsqueeze(b, widened(b, theta), pm_axis_range(1, 1 + spatial));
    pm_value grid = pm_pick(b, matrix, size.rank, spatial);
    for (int k = 0; k < spatial; k++) {
        int64_t count = size.dims[2 + k];
        double step = 2 / (double)pm_max(1, count - corners);
        pm_value steps = pm_cast(b, pm_iota(b, count, size.rank, 1 + k), matrix->type);
        pm_value along = pm_affine(b, steps, step, corners ? -1 : step / 2 - 1);
        grid = pm_add(b, grid, pm_mul(b, along, pm_pick(b, matrix, size.rank, spatial - 1 - k)));
    }
    return pm_cast(b, grid, theta->type);
}

// Where each tap of each output lies on spatial axis k before it is moved: [taps, outputs].
static pm_value regular_positions(pm_builder *b, const pm_window *w, int k)
{
    pm_shape shape = {2 * w->rank};
    for (int axis = 0; axis < w->rank; axis++) {
        shape.dims[axis] = w->kernel[axis];
        shape.dims[w->rank + axis] = w->output[axis];
    }
    pm_value tap = pm_affine(b, pm_index(b, PUMICE_INT32, &shape, k), (double)w->dilation[k], 0);
    pm_value start = pm_affine(b, pm_index(b, PUMICE_INT32, &shape, w->rank + k),
                               (double)w->stride[k], -(double)w->pad[k]);
    pm_value positions = pm_merge_axes(b, pm_add(b, start, tap), w->rank, w->rank);
    return pm_merge_axes(b, positions, 0, w->rank);
}

// The shape [N, channels, output...].
static pm_shape output_shape(pm_value x, int64_t channels, const pm_window *window)
{
    pm_shape shape = {2 + window->rank, {pm_dim(x, 0), channels}};
    for (int k = 0; k < window->rank; k++)
        shape.dims[2 + k] = window->output[k];
    return shape;
}

// What each tap of each output reads: [N, offset groups, their channels, taps, outputs].
static pm_value deformed_columns(pm_builder *b, const pm_node *node, const pm_window *window,
                                 int64_t groups)
{
    pm_value x = pm_input(node, 0), offsets = pm_input(node, 2), mask = pm_input(node, 4);
    int64_t batch = pm_dim(x, 0), taps = pm_span(&pm_input(node, 1)->shape, 2, PM_MAX_RANK);
    int64_t outputs = pm_span(&offsets->shape, 2, PM_MAX_RANK), channels = pm_dim(x, 1) / groups;
    pm_shape expected = output_shape(x, groups * taps * window->rank, window);
    pm_expect_shape(b, offsets, "offset", &expected);
    offsets = pm_reshape(b, offsets, PM_SHAPE(batch, groups, 1, taps, window->rank, outputs));

    pm_sampling s = {.image = pm_split_axis(b, x, 1, groups, channels),
                     .shape = {5, {batch, groups, channels, taps, outputs}},
                     .indexing = {{0, 1, 2, PM_BY_INDEX(0), PM_BY_INDEX(1), PM_BY_INDEX(2)}},
                     .index_count = window->rank,
                     .combine = PM_OP_ADD};
    for (int k = 0; k < window->rank; k++) {
        pm_value moved = widened(b, pm_pick(b, offsets, 4, k));
        moved = pm_add(b, moved, pm_cast(b, regular_positions(b, window, k), moved->type));
        s.taps[k] = pm_linear_taps(b, moved);
        pm_zero_outside(b, &s.taps[k], pm_dim(x, 2 + k));
    }
    pm_value columns = pm_cast(b, pm_sample(b, &s), x->type);
    if (!mask)
        return columns;
    expected.dims[1] = groups * taps;
    pm_expect_shape(b, mask, "mask", &expected);
    return pm_mul(b, columns, pm_reshape(b, mask, PM_SHAPE(batch, groups, 1, taps, outputs)));
}

static pm_value lower_deform_conv(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), weights = pm_input(node, 1), bias = pm_input(node, 3);
    pm_expect_rank(b, x, "X", 3, 2 + PM_MAX_INDICES);
    pm_window window = pm_attr_window(b, node, x, weights, NULL);
    int64_t groups = pm_attr_int(b, node, "group", 1);
    int64_t offset_groups = pm_attr_int(b, node, "offset_group", 1);
    if (offset_groups < 1 || offset_groups > pm_dim(x, 1) || pm_dim(x, 1) % offset_groups != 0)
        return pm_invalid(b, "offset_group %" PRId64 " does not divide the %" PRId64 " channels",
                          offset_groups, pm_dim(x, 1));
    // The plain convolution checks the weights and gives the shape; it is never computed.
    const pm_shape *shape = &pm_convolve(b, x, weights, groups, &window)->shape;
    if (pm_failed(b))
        return NULL;

    int64_t depth = pm_span(&weights->shape, 1, PM_MAX_RANK);
    pm_value columns = deformed_columns(b, node, &window, offset_groups);
    columns = pm_reshape(b, columns, PM_SHAPE(pm_dim(x, 0), groups, depth, pm_dim(columns, -1)));
    pm_value rows = pm_reshape(b, weights, PM_SHAPE(groups, pm_dim(weights, 0) / groups, depth));
    pm_value y = pm_reshape(b, pm_matmul(b, rows, columns), shape);
    return pm_plus_channel_bias(b, y, bias);
}

static const pm_operator operators[] = {
    {"AffineGrid", 20, {2, 2}, lower_affine_grid},
    {"DeformConv", 19, {3, 5}, lower_deform_conv},
    {"GridSample", 16, {2, 2}, lower_grid_sample},
};

PM_DEFINE_FAMILY(sampling, "", operators);
