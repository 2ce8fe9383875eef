// Antialiasing silhouettes, which makes an image depend smoothly on where they lie.
//
// Where such an edge crosses the line between two pixels' centres, the pixel on whose half it lies
// takes some of the other's colour: none when the edge is midway, and half when it is at its
// centre.
#include "ir/procedure.h"
#include "ops/render/mesh.h"

// x with its corners moved on by one, so that it holds the far end of each edge.
static pm_value far_ends(pm_builder *b, pm_value x, int axis)
{
    pm_value next = pm_with(b, PM_OP_REM, pm_affine(b, pm_iota(b, 3, 1, 0), 1, 1), 3);
    return pm_take(b, x, next, axis);
}

// Sorting the edges by their two vertices brings twins together. For constant triangles, all of
// this is folded.
static pm_value find_twins(pm_builder *b, pm_value triangles, int64_t vertices)
{
    pumice_type type = vertices <= UINT16_MAX ? PUMICE_UINT32 : PUMICE_INT64;
    pm_value named = pm_names_vertex(b, triangles, vertices);
    pm_value from = pm_cast(b, pm_where(b, named, triangles, (double)vertices), type);
    pm_value to = far_ends(b, from, 1);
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
    return pm_scatter(b, PM_OP_REPLACE, none, twins, &order, 1, &(pm_indexing){{PM_BY_INDEX(0)}});
}

// Each edge's line, as l with l . (x, y, 1) = 0: [N, edges, 3]. That is the cross product of its
// ends' (x, y, w), and a short edge keeps its precision when one of them is their difference.
static pm_value edge_lines(pm_builder *b, pm_value corners)
{
    pm_value runs = pm_sub(b, far_ends(b, corners, 2), corners), from[3], run[3], line[3];
    for (int k = 0; k < 3; k++) {
        from[k] = pm_pick(b, corners, 3, k + k / 2);
        run[k] = pm_pick(b, runs, 3, k + k / 2);
    }
    pm_cross(b, from, run, line);
    return pm_merge_axes(b, pm_stack(b, line, 3, 3), 1, 2);
}

// How far past the middle of each pair of pixels its edge lies, from -0.5 to 0.5: [N, 2, H, W].
static pm_value overshoots(pm_builder *b, const pm_screen *screen, pm_value corners, pm_value edges)
{
    pm_value lines = pm_gather(b, edge_lines(b, corners), &edges, 1,
                               PM_SHAPE(3, pm_dim(edges, 0), 2, screen->size[1], screen->size[0]),
                               &(pm_indexing){{1, PM_BY_INDEX(0), 0}});
    pm_value at_centre = pm_pick(b, lines, 0, 2), rates[2];
    for (int axis = 0; axis < 2; axis++) {
        pm_value normal = pm_pick(b, lines, 0, axis);
        at_centre = pm_add(b, at_centre, pm_mul(b, normal, pm_centres(b, screen, axis)));
        rates[axis] = pm_affine(b, normal, -2 / (double)screen->size[axis], 0);
    }
    pm_value rate =
        pm_select(b, pm_with(b, PM_OP_EQUAL, pm_iota(b, 2, 4, 1), 0), rates[0], rates[1]);
    pm_value found = pm_with_left(b, PM_OP_LESS_EQUAL, 0, edges);
    found = pm_binary(b, PM_OP_AND, found, pm_cast(b, rate, PUMICE_BOOL));
    pm_value way = pm_div(b, at_centre, pm_where(b, found, rate, 1));
    return pm_where(b, found, pm_clamp(b, pm_affine(b, way, 1, -0.5), -0.5, 0.5), 0);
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
    pm_value both = overshoots(b, &screen, corners, edges), result = image;
    for (int k = 0; k < 2; k++) {
        int axis = 2 - k;
        int64_t size = pm_dim(image, axis);
        pm_value own = pm_unsqueeze(b, pm_pick(b, both, 1, k), 1U << 3);
        // The pair that a pixel starts, and then the one that it ends.
        for (int64_t side = 1; side >= -1; side -= 2) {
            pm_value past = side > 0 ? own : pm_slice(b, own, axis, -1, size);
            pm_value beyond = pm_with_left(b, PM_OP_LESS, 0, past);
            pm_value takes = side > 0 ? pm_unary(b, PM_OP_NOT, beyond) : beyond;
            pm_value share = pm_where(b, takes, pm_affine(b, past, (double)-side, 0), 0);
            pm_value change = pm_sub(b, pm_slice(b, image, axis, side, size), image);
            result = pm_add(b, result, pm_mul(b, share, change));
        }
    }
    return result;
}

static const pm_operator operators[] = {
    {"Antialias", 1, {4, 4}, lower_antialias},
};

PM_DEFINE_FAMILY(antialias, "pumice", operators);
