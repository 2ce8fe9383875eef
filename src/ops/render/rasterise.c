// Rasterising triangles, and interpolating their vertices' attributes.
//
// Only the choice of each pixel's triangle is a procedure. The weights are a formula of that
// triangle's corners, which gives them their gradient. Work on pixels keeps the small axes first,
// so that neighbouring pixels are neighbours in memory.
#include "ir/procedure.h"
#include "ops/formulas.h"
#include "ops/render/mesh.h"
#include "ops/render/operators.h"

enum {
    CORNERS = 1U << 2, // the axis, of pm_corners
};

// [N, T, 1]: false where all three corners lie outside one plane of the view volume, or behind the
// eye.
static pm_value may_show(pm_builder *b, pm_value corners)
{
    pm_value xyz = pm_unsqueeze(b, pm_slice(b, corners, 3, 0, 3), 1U << 4);
    pm_value w = pm_unsqueeze(b, pm_slice(b, corners, 3, 3, 1), 1U << 4);
    pm_value room = pm_sub(b, w, pm_mul(b, xyz, pm_pair(b, 1, -1, 5, 4)));
    room = pm_reduce(b, PM_OP_MIN, pm_reduce(b, PM_OP_MAX, room, CORNERS), pm_axis_range(3, 5));
    pm_value inside = pm_with_left(b, PM_OP_LESS_EQUAL, 0, room);
    pm_value in_front = pm_with_left(b, PM_OP_LESS, 0, pm_reduce(b, PM_OP_MAX, w, CORNERS));
    return pm_squeeze(b, pm_binary(b, PM_OP_AND, inside, in_front), pm_axis_range(3, 5));
}

// The lowest or the highest x and y of each triangle on the screen, [N, T, 2] in clip space. One
// that reaches behind the eye may be anywhere.
static pm_value reach_of(pm_builder *b, pm_value corners, bool highest)
{
    pm_value w = pm_slice(b, corners, 3, 3, 1), in_front = pm_with_left(b, PM_OP_LESS, 0, w);
    pm_value reach =
        pm_where(b, in_front, pm_div(b, pm_slice(b, corners, 3, 0, 2), w), highest ? 1 : -1);
    return pm_squeeze(b, pm_reduce(b, highest ? PM_OP_MAX : PM_OP_MIN, reach, CORNERS), CORNERS);
}

static pm_value cover_pixels(pm_builder *b, const pm_screen *screen, pm_value corners)
{
    const pm_shape *shape = PM_SHAPE(pm_dim(corners, 0), screen->size[1], screen->size[0]);
    if (pm_count(corners) == 0)
        return pm_full(b, PUMICE_INT32, shape, -1);
    pm_value half = pm_pair(b, (double)screen->size[0] / 2, (double)screen->size[1] / 2, 3, 2),
             box[2];
    for (int end = 0; end < 2; end++)
        box[end] = pm_mul(b, pm_affine(b, reach_of(b, corners, end), 1, 1), half);
    pm_value shown = may_show(b, corners);
    pm_value bins = pm_bin_items(b, screen, pm_span_tiles(b, screen, box[0], box[1], shown));
    return pm_run_procedure(b, PM_COVER_PIXELS, 0, (pm_value[]){corners, bins, NULL}, PUMICE_INT32,
                            shape);
}

// A point of the screen near each triangle. Any gives the same weights, so it needs no gradient,
// and going through an integer gives it none.
static pm_value choose_origins(pm_builder *b, pm_value corners)
{
    const double steps = 0x1p20;
    pm_value low = pm_affine(b, pm_clamp(b, reach_of(b, corners, false), -1, 1), steps, 0);
    return pm_affine(b, pm_cast(b, pm_cast(b, low, PUMICE_INT32), PUMICE_FLOAT32), 1 / steps, 0);
}

// Seen from a point f of the screen, the corners lie at (x - f.x w, y - f.y w). The area that two
// of them span there is linear in f, and proportional to the third's perspective-correct weight.
// This gives [N, T, 3, corner]: the rates along x and y, and the areas at `origins`, which lie near
// their triangles so that tiny ones stay precise.
static pm_value area_planes(pm_builder *b, pm_value corners, pm_value origins)
{
    pm_value w = pm_slice(b, corners, 3, 3, 1);
    pm_value shifts = pm_mul(b, w, pm_unsqueeze(b, origins, CORNERS));
    pm_value seen = pm_sub(b, pm_slice(b, corners, 3, 0, 2), shifts);
    pm_value points = pm_concat(b, (pm_value[]){seen, w}, 2, 3),
             next = pm_next_corners(b, points, 2);
    return pm_move_axis(b, pm_cross(b, next, pm_next_corners(b, next, 2), 3), 3, 2);
}

// What [N, T, A, B] has for each pixel's triangle: [A, B, N, H, W].
static pm_value of_pixels(pm_builder *b, pm_value table, pm_value cover)
{
    const pm_shape *shape = PM_SHAPE(pm_dim(table, 2), pm_dim(table, 3), pm_dim(cover, 0),
                                     pm_dim(cover, 1), pm_dim(cover, 2));
    if (pm_count(table) == 0)
        return pm_full(b, PUMICE_FLOAT32, shape, 0);
    return pm_gather(b, table, &cover, 1, shape, &(pm_indexing){{2, PM_BY_INDEX(0), 0, 1}});
}

static pm_value weighted_sum(pm_builder *b, pm_value weights, pm_value values)
{
    return pm_squeeze(b, pm_reduce(b, PM_OP_ADD, pm_mul(b, weights, values), 1), 1);
}

// Each pixel's offset from its triangle's origin, and then 1: [3, 1, N, H, W].
static pm_value offsets_from(pm_builder *b, const pm_screen *screen, pm_value origins,
                             pm_value cover)
{
    pm_value parts[3];
    for (int axis = 0; axis < 2; axis++) {
        pm_value own =
            of_pixels(b, pm_unsqueeze(b, pm_slice(b, origins, 2, axis, 1), 1U << 3), cover);
        parts[axis] = pm_sub(b, pm_centres(b, screen, axis), own);
    }
    parts[2] = pm_full(b, PUMICE_FLOAT32, &parts[0]->shape, 1);
    return pm_concat(b, parts, 3, 0);
}

// How the weights change from pixel to pixel: [2, 3, N, H, W]. They are the areas times `scale`.
static pm_value find_slopes(pm_builder *b, const pm_screen *screen, pm_value planes, pm_value cover,
                            pm_value weights, pm_value scale)
{
    pm_value steps = pm_pair(b, 2 / (double)screen->size[0], 2 / (double)screen->size[1], 4, 2);
    pm_value rates = of_pixels(b, pm_mul(b, pm_slice(b, planes, 2, 0, 2), steps), cover);
    pm_value growth = pm_mul(b, weights, pm_reduce(b, PM_OP_ADD, rates, 1U << 1));
    return pm_mul(b, pm_sub(b, rates, growth), scale);
}

pm_fragments pm_rasterise(pm_builder *b, const pm_screen *screen, pm_value positions,
                          pm_value triangles)
{
    pm_value corners = pm_corners(b, positions, triangles);
    pm_fragments f = {cover_pixels(b, screen, corners)};
    pm_value origins = choose_origins(b, corners);
    pm_value planes = area_planes(b, corners, origins),
             offsets = offsets_from(b, screen, origins, f.cover);
    pm_value areas = weighted_sum(b, offsets, of_pixels(b, planes, f.cover));
    pm_value total = pm_reduce(b, PM_OP_ADD, areas, 1);
    pm_value covered = pm_with_left(b, PM_OP_LESS_EQUAL, 0, f.cover);
    covered = pm_binary(b, PM_OP_AND, covered, pm_cast(b, total, PUMICE_BOOL));
    pm_value scale = pm_with_left(b, PM_OP_DIV, 1, pm_where(b, covered, total, 1));
    scale = pm_where(b, covered, scale, 0);
    pm_value weights = pm_mul(b, areas, scale);
    f.weights = pm_move_axis(b, weights, 0, 3);
    pm_value slopes = find_slopes(b, screen, planes, f.cover, weights, scale);
    f.slopes = pm_transpose(b, slopes, (const int[]){2, 3, 4, 0, 1});

    covered = pm_squeeze(b, covered, 1);
    pm_value zw = of_pixels(b, pm_slice(b, corners, 3, 2, 2), f.cover);
    zw = weighted_sum(b, pm_unsqueeze(b, weights, 1U << 1), zw);
    pm_value w = pm_where(b, covered, pm_pick(b, zw, 0, 1), 1);
    f.depth = pm_where(b, covered, pm_div(b, pm_pick(b, zw, 0, 0), w), 1);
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
    return pm_where(b, pm_is_position(b, index, pm_dim(triangles, 0)), seen, 0);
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
