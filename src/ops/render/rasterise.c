// Rasterising triangles, and interpolating their vertices' attributes.
//
// Only the choice of each pixel's triangle is a procedure. The weights are a formula of that
// triangle's corners, which gives them their gradient. Work on pixels keeps the small axes first,
// so that neighbouring pixels are neighbours in memory.
#include "ir/procedure.h"
#include "ops/render/mesh.h"
#include "ops/render/operators.h"

enum {
    CORNERS = 1U << 2, // the axis, of pm_corners
};

// [N, T, 1]: whether all three corners lie outside one plane of the view volume, or at the eye.
static pm_value is_outside(pm_builder *b, pm_value corners)
{
    pm_value xyz = pm_unsqueeze(b, pm_slice(b, corners, 3, 0, 3), 1U << 4);
    pm_value w = pm_unsqueeze(b, pm_slice(b, corners, 3, 3, 1), 1U << 4);
    pm_value beyond = pm_binary(b, PM_OP_LESS, w, pm_mul(b, xyz, pm_pair(b, 1, -1, 5, 4)));
    pm_value at_eye = pm_with(b, PM_OP_EQUAL, w, 0);
    beyond = pm_reduce(b, PM_OP_AND, beyond, CORNERS);
    beyond = pm_binary(b, PM_OP_OR, beyond, pm_reduce(b, PM_OP_AND, at_eye, CORNERS));
    return pm_squeeze(b, pm_reduce(b, PM_OP_OR, beyond, pm_axis_range(3, 5)), pm_axis_range(3, 5));
}

// A triangle that reaches behind the eye may be anywhere on the screen.
static pm_value cover_pixels(pm_builder *b, const pm_screen *screen, pm_value corners)
{
    const pm_shape *shape = PM_SHAPE(pm_dim(corners, 0), screen->size[1], screen->size[0]);
    if (pm_count(corners) == 0)
        return pm_full(b, PUMICE_INT32, shape, -1);
    pm_value w = pm_slice(b, corners, 3, 3, 1), in_front = pm_with_left(b, PM_OP_LESS, 0, w);
    pm_value projected = pm_affine(b, pm_div(b, pm_slice(b, corners, 3, 0, 2), w), 0.5, 0.5);
    pm_value size = pm_pair(b, (double)screen->size[0], (double)screen->size[1], 3, 2);
    pm_value box[2];
    for (int end = 0; end < 2; end++) {
        pm_value reach = pm_where(b, in_front, projected, end);
        reach = pm_reduce(b, end ? PM_OP_MAX : PM_OP_MIN, reach, CORNERS);
        box[end] = pm_mul(b, pm_squeeze(b, reach, CORNERS), size);
    }
    pm_value shown = pm_unary(b, PM_OP_NOT, is_outside(b, corners));
    pm_value bins = pm_bin_items(b, screen, pm_span_tiles(b, screen, box[0], box[1], shown));
    return pm_run_procedure(b, PM_COVER_PIXELS, 0, (pm_value[]){corners, bins, NULL}, PUMICE_INT32,
                            shape);
}

// u x v, for vectors along the first axis.
static pm_value cross(pm_builder *b, pm_value u, pm_value v)
{
    pm_value us[3], vs[3], parts[3];
    for (int k = 0; k < 3; k++) {
        us[k] = pm_pick(b, u, 0, k);
        vs[k] = pm_pick(b, v, 0, k);
    }
    pm_cross(b, us, vs, parts);
    return pm_stack(b, parts, 3, 0);
}

static pm_value weighted_sum(pm_builder *b, pm_value weights, pm_value values)
{
    return pm_squeeze(b, pm_reduce(b, PM_OP_ADD, pm_mul(b, weights, values), 1), 1);
}

// The corners of each pixel's triangle: [4, 3, N, H, W].
static pm_value corners_seen(pm_builder *b, pm_value corners, pm_value cover)
{
    const pm_shape *shape = PM_SHAPE(4, 3, pm_dim(cover, 0), pm_dim(cover, 1), pm_dim(cover, 2));
    if (pm_count(corners) == 0)
        return pm_full(b, PUMICE_FLOAT32, shape, 0);
    return pm_gather(b, corners, &cover, 1, shape, &(pm_indexing){{2, PM_BY_INDEX(0), 1, 0}});
}

// How the weights change along each axis: [2, 3, N, H, W]. They are the areas times `scale`, and a
// step to the next pixel takes 2 w / size from that axis's offsets.
static pm_value find_slopes(pm_builder *b, const pm_screen *screen, const pm_value offsets[2],
                            pm_value w, pm_value weights, pm_value scale)
{
    pm_value rates[] = {cross(b, offsets[1], w), NULL};
    rates[1] = cross(b, w, offsets[0]);
    pm_value both = pm_stack(b, rates, 2, 0);
    pm_value slopes = pm_sub(b, both, pm_mul(b, weights, pm_reduce(b, PM_OP_ADD, both, 1U << 1)));
    pm_value steps = pm_pair(b, 2 / (double)screen->size[0], 2 / (double)screen->size[1], 5, 0);
    return pm_mul(b, pm_mul(b, slopes, scale), steps);
}

// With x and y the corners' offsets as the pixel's centre sees them, x cross y is proportional to
// the perspective-correct weights. Subtracting first keeps tiny triangles precise.
pm_fragments pm_rasterise(pm_builder *b, const pm_screen *screen, pm_value positions,
                          pm_value triangles)
{
    pm_value corners = pm_corners(b, positions, triangles);
    pm_fragments f = {cover_pixels(b, screen, corners)};
    pm_value seen = corners_seen(b, corners, f.cover), w = pm_pick(b, seen, 0, 3), offsets[2];
    for (int axis = 0; axis < 2; axis++) {
        pm_value shift = pm_mul(b, pm_centres(b, screen, axis), w);
        offsets[axis] = pm_sub(b, pm_pick(b, seen, 0, axis), shift);
    }
    pm_value areas = cross(b, offsets[0], offsets[1]), total = pm_reduce(b, PM_OP_ADD, areas, 1);
    pm_value covered = pm_with_left(b, PM_OP_LESS_EQUAL, 0, f.cover);
    covered = pm_binary(b, PM_OP_AND, covered, pm_cast(b, total, PUMICE_BOOL));
    pm_value scale = pm_with_left(b, PM_OP_DIV, 1, pm_where(b, covered, total, 1));
    scale = pm_where(b, covered, scale, 0);
    pm_value weights = pm_mul(b, areas, scale);
    f.weights = pm_move_axis(b, weights, 0, 3);
    pm_value slopes = find_slopes(b, screen, offsets, w, weights, scale);
    f.slopes = pm_transpose(b, slopes, (const int[]){2, 3, 4, 0, 1});

    covered = pm_squeeze(b, covered, 1);
    pm_value z = weighted_sum(b, weights, pm_pick(b, seen, 0, 2));
    pm_value depth = pm_div(b, z, pm_where(b, covered, weighted_sum(b, weights, w), 1));
    f.depth = pm_where(b, covered, depth, 1);
    return f;
}

static pm_value lower_rasterise(pm_builder *b, const pm_node *node)
{
    pm_screen screen = pm_attr_screen(b, node);
    pm_fragments f = pm_rasterise(b, &screen, pm_input(node, 0), pm_input(node, 1));
    pm_set_output(node, 1, f.weights);
    pm_set_output(node, 2, f.depth);
    pm_set_output(node, 3, f.slopes);
    return f.cover;
}

// The attributes of each pixel's corners: [3, N, H, W, 1, C], and zeros where there is no triangle.
static pm_value attributes_seen(pm_builder *b, pm_value attributes, pm_value triangles,
                                pm_value cover)
{
    const pm_shape *shape =
        PM_SHAPE(3, pm_dim(cover, 0), pm_dim(cover, 1), pm_dim(cover, 2), 1, pm_dim(attributes, 2));
    if (pm_count(attributes) == 0 || pm_count(triangles) == 0)
        return pm_full(b, PUMICE_FLOAT32, shape, 0);
    pm_value by_corner = pm_take(b, attributes, triangles, 1), index = pm_align(b, cover, 6, 1);
    // A batch of 1 follows the axis of size 1, and so serves every image.
    pm_indexing indexing = {{pm_dim(attributes, 0) == 1 ? 4 : 1, PM_BY_INDEX(0), 0, 5}};
    pm_value seen = pm_gather(b, by_corner, &index, 1, shape, &indexing);
    return pm_where(b, pm_names_vertex(b, index, pm_dim(triangles, 0)), seen, 0);
}

pm_value pm_interpolate(pm_builder *b, pm_value attributes, pm_value triangles, pm_value cover,
                        pm_value weights)
{
    pm_expect_triangles(b, triangles);
    pm_expect_cover(b, cover);
    attributes = pm_batched(b, attributes, "the attributes", 3, pm_dim(cover, 0));
    pm_expect_floats(b, attributes, "the attributes", "[N, V, C]", PM_SHAPE(-1, -1, -1));
    bool single = pm_rank(weights) != 5;
    pm_shape shape = cover->shape;
    if (!single)
        pm_append_dim(b, &shape, -1);
    pm_append_dim(b, &shape, 3);
    if (!pm_expect_floats(b, weights, "the weights",
                          "[N, H, W, 3] or [N, H, W, K, 3] like the cover", &shape))
        return pm_stand_in();

    weights = pm_align(b, pm_move_axis(b, weights, pm_rank(weights) - 1, 0), 6, 0);
    pm_value sums = weighted_sum(b, weights, attributes_seen(b, attributes, triangles, cover));
    return single ? pm_squeeze(b, sums, 1U << 3) : sums;
}

static pm_value lower_interpolate(pm_builder *b, const pm_node *node)
{
    return pm_interpolate(b, pm_input(node, 0), pm_input(node, 1), pm_input(node, 2),
                          pm_input(node, 3));
}

static const pm_operator operators[] = {
    {"Interpolate", 1, {4, 4}, lower_interpolate},
    {"Rasterise", 1, {2, 2}, lower_rasterise},
};

PM_DEFINE_FAMILY(rasterise, "pumice", operators);
