// Antialiasing silhouettes, which makes an image depend smoothly on where they lie.
//
// Where such an edge crosses the line between two pixels' centres, the pixel on whose half it lies
// takes some of the other's colour: none when the edge is midway, and half when it is at its
// centre.
#include "ir/derivatives.h"
#include "ir/procedure.h"
#include "ops/formulas.h"
#include "ops/render/mesh.h"

// Sorting the edges by their two vertices brings twins together. For constant triangles, all of
// this is folded.
static pm_value find_twins(pm_builder *b, pm_value triangles, int64_t vertices)
{
    pumice_type type = vertices <= UINT16_MAX ? PUMICE_UINT32 : PUMICE_INT64;
    pm_value named = pm_is_position(b, triangles, vertices);
    pm_value from = pm_cast(b, pm_where(b, named, triangles, (double)vertices), type);
    pm_value to = pm_next_corners(b, from, 1);
    pm_value low = pm_affine(b, pm_binary(b, PM_OP_MIN, from, to), (double)vertices + 1, 0);
    pm_value keys = pm_merge_axes(b, pm_add(b, low, pm_binary(b, PM_OP_MAX, from, to)), 0, 2);

    int64_t count = pm_count(keys);
    pm_value order = pm_sort(b, keys, 0, false, count), sorted = pm_take(b, keys, order, 0);
    pm_value none = pm_full(b, PUMICE_INT32, &order->shape, -1), twins = none;
    for (int64_t side = -1; side <= 1; side += 2) {
        pm_value same = pm_binary(b, PM_OP_EQUAL, sorted, pm_slice(b, sorted, 0, side, count));
        pm_value beside = pm_pad(b, order, 0, -side, side, (pm_scalar){.i = -1});
        twins = pm_select(b, same, beside, twins);
    }
    return pm_scatter(b, PM_OP_REPLACE, none, twins, &order, 1,
                      &(pm_indexing){{PM_BY_INDEX(0)}, .any_order = true});
}

// Where each edge's line crosses a row, and then a column: [N, edges, 2, 2], as a slope and an
// offset in clip space. Its points have l . (x, y, 1) = 0, where l is the cross product of its
// ends' (x, y, w); a short edge keeps its precision when one of them is their difference.
static pm_value edge_lines(pm_builder *b, pm_value corners)
{
    pm_value xy = pm_slice(b, corners, 3, 0, 2);
    pm_value from = pm_concat(b, (pm_value[]){xy, pm_slice(b, corners, 3, 3, 1)}, 2, 3);
    pm_value lines = pm_cross(b, from, pm_sub(b, pm_next_corners(b, from, 2), from), 3);
    lines = pm_merge_axes(b, lines, 1, 2);

    // A line that runs nearly along an axis is never asked for there, but must give no infinity.
    pm_value normals = pm_slice(b, lines, 2, 0, 2);
    pm_value size = pm_reduce(b, PM_OP_MAX, pm_unary(b, PM_OP_ABS, lines), 1U << 2);
    pm_value least = pm_affine(b, size, 1e-6, 1e-25);
    pm_value crosses = pm_binary(b, PM_OP_LESS, least, pm_unary(b, PM_OP_ABS, normals));
    pm_value scale = pm_with_left(b, PM_OP_DIV, -1, pm_where(b, crosses, normals, 1));
    pm_value parts[] = {pm_mul(b, pm_reverse(b, normals, 2), scale), NULL};
    parts[1] = pm_mul(b, pm_slice(b, lines, 2, 2, 1), scale);
    return pm_stack(b, parts, 2, 3);
}

// How far past the middle of each pair of pixels its edge lies, from -0.5 to 0.5: [N, 2, H, W].
static pm_value find_overshoots(pm_builder *b, const pm_screen *screen, pm_value corners,
                                pm_value edges)
{
    pm_value lines = pm_gather(b, edge_lines(b, corners), &edges, 1,
                               PM_SHAPE(2, pm_dim(edges, 0), 2, screen->size[1], screen->size[0]),
                               &(pm_indexing){{1, PM_BY_INDEX(0), 2, 0}});
    pm_value x = pm_centres(b, screen, 0), y = pm_centres(b, screen, 1);
    pm_value in_row = pm_with(b, PM_OP_EQUAL, pm_iota(b, 2, 4, 1), 0);
    pm_value is_slope = pm_with(b, PM_OP_EQUAL, pm_iota(b, 2, 5, 0), 0);
    pm_value factors = pm_where(b, is_slope, pm_select(b, in_row, y, x), 1);
    pm_value at = pm_squeeze(b, pm_reduce(b, PM_OP_ADD, pm_mul(b, lines, factors), 1), 1);
    pm_value way = pm_sub(b, at, pm_select(b, in_row, x, y));
    way =
        pm_mul(b, way, pm_pair(b, (double)screen->size[0] / 2, (double)screen->size[1] / 2, 4, 1));
    pm_value found = pm_with_left(b, PM_OP_LESS_EQUAL, 0, edges);
    return pm_where(b, found, pm_clamp(b, pm_affine(b, way, 1, -0.5), -0.5, 0.5), 0);
}

// result[i] = x[i + side] along the image's columns (k = 0) or rows, or 0 outside.
static pm_value beside(pm_builder *b, pm_value x, int k, int64_t side)
{
    return pm_slice(b, x, 2 - k, side, pm_dim(x, 2 - k));
}

// The overshoot of the pair that each pixel starts (side 1) or ends (side -1): [N, H, W, 1].
static pm_value overshoot_at(pm_builder *b, pm_value overshoots, int k, int64_t side)
{
    pm_value own = pm_unsqueeze(b, pm_pick(b, overshoots, 1, k), 1U << 3);
    return side > 0 ? own : beside(b, own, k, -1);
}

// A pixel takes a share of a neighbour where the edge between them lies on its own half. It gives
// where the edge lies on the other, and `adjoint` collects what it gave.
static pm_value exchange(pm_builder *b, pm_value image, pm_value overshoots, bool adjoint)
{
    pm_value result = image;
    for (int k = 0; k < 2; k++) {
        for (int64_t side = 1; side >= -1; side -= 2) {
            pm_value past = overshoot_at(b, overshoots, k, side);
            pm_value takes = pm_with(b, side > 0 ? PM_OP_MIN : PM_OP_MAX, past, 0);
            pm_value gives = pm_with(b, side > 0 ? PM_OP_MAX : PM_OP_MIN, past, 0);
            pm_value other = beside(b, image, k, side), change;
            if (adjoint) {
                change = pm_mul(b, gives, other);
                change = pm_add(b, change, pm_mul(b, takes, image));
            } else {
                change = pm_mul(b, takes, pm_sub(b, image, other));
            }
            result = pm_binary(b, side > 0 ? PM_OP_ADD : PM_OP_SUB, result, change);
        }
    }
    return result;
}

// The primitives' own rules would store an image for each of the four neighbours, twice.
static void unexchange(pm_builder *b, const pm_backward *step)
{
    pm_value image = step->inputs[0], overshoots = step->inputs[1];
    pm_value given = step->output_gradients[0], by_axis[2];
    step->input_gradients[0] = exchange(b, given, overshoots, true);
    for (int k = 0; k < 2; k++) {
        pm_value beyond = pm_with_left(b, PM_OP_LESS, 0, overshoot_at(b, overshoots, k, 1));
        pm_value felt = pm_select(b, beyond, beside(b, given, k, 1), given);
        pm_value rise = pm_sub(b, beside(b, image, k, 1), image);
        pm_value sum = pm_reduce(b, PM_OP_ADD, pm_mul(b, felt, rise), 1U << 3);
        by_axis[k] = pm_unary(b, PM_OP_NEG, pm_squeeze(b, sum, 1U << 3));
    }
    step->input_gradients[1] = pm_stack(b, by_axis, 2, 1);
}

static pm_value lower_antialias(pm_builder *b, const pm_node *node)
{
    pm_value image = pm_input(node, 0), positions = pm_input(node, 1);
    pm_value triangles = pm_input(node, 2), cover = pm_input(node, 3);
    pm_expect_cover(b, cover);
    int64_t batch = pm_dim(cover, 0), height = pm_dim(cover, 1), width = pm_dim(cover, 2);
    pm_screen screen = pm_screen_of(b, width, height);
    pm_expect_floats(b, image, "the image", "[N, H, W, C] like the cover",
                     PM_SHAPE(batch, height, width, -1));
    pm_expect_floats(b, positions, "the positions", "[N, V, 4] like the cover",
                     PM_SHAPE(batch, -1, 4));
    pm_value corners = pm_corners(b, positions, triangles);
    if (pm_failed(b) || pm_count(corners) == 0 || pm_count(image) == 0)
        return image;

    pm_value sources[] = {corners, find_twins(b, triangles, pm_dim(positions, 1)), cover};
    pm_value edges = pm_run_procedure(b, PM_FIND_SILHOUETTES, 0, sources, PUMICE_INT32,
                                      PM_SHAPE(batch, 2, height, width));
    pm_value inputs[] = {image, find_overshoots(b, &screen, corners, edges)};
    pm_value result = exchange(b, image, inputs[1], false);
    pm_derivative derivative = {unexchange, .inputs = inputs, .input_count = 2, .output_count = 1};
    pm_give_derivative(b, &derivative, &result);
    return result;
}

static const pm_operator operators[] = {
    {"Antialias", 1, {4, 4}, lower_antialias},
};

PM_DEFINE_FAMILY(antialias, "pumice", operators);
