// What MNN's render operators add to ours: their own packing of inputs and outputs.
#include <math.h>

#include "ir/gradient.h"
#include "ops/render/operators.h"

// (viewport, triangles, positions, attributes...) -> (two weights, depth, triangle + 1),
// attributes...
static pm_value lower_triangles(pm_builder *b, const pm_node *node)
{
    pm_integers viewport = pm_read_integers(b, pm_input(node, 0));
    if (!pm_expect_count(b, viewport.count, "the viewport", 4))
        return NULL;
    if (viewport.items[2] < 1 || viewport.items[3] < 1)
        return pm_invalid(b, "the viewport is empty");
    pm_screen screen = pm_screen_of(b, viewport.items[2], viewport.items[3]);
    pm_value triangles = pm_input(node, 1);
    pm_fragments f = pm_rasterise(b, &screen, pm_input(node, 2), triangles);
    for (size_t k = 3; k < node->input_count; k++)
        pm_set_output(node, k - 2,
                      pm_interpolate(b, pm_input(node, k), triangles, f.cover, f.weights));

    pm_value parts[3] = {pm_slice(b, f.weights, 3, 0, 2)};
    parts[1] = pm_unsqueeze(b, f.depth, 1U << 3);
    parts[2] = pm_unsqueeze(b, pm_cast(b, pm_affine(b, f.cover, 1, 1), PUMICE_FLOAT32), 1U << 3);
    return pm_concat(b, parts, PM_COUNT(parts), 3);
}

// (points, a matrix by columns) -> how many have a depth from 0 to 1, and (key, point) with those
// first. They are sorted by the depth itself, since a key has only 16 bits.
static pm_value lower_depth_sort(pm_builder *b, const pm_node *node)
{
    pm_value points = pm_input(node, 0), matrix = pm_input(node, 1);
    pm_expect_floats(b, points, "the points", "[P, 4]", PM_SHAPE(-1, 4));
    if (!pm_expect_count(b, (size_t)pm_count(matrix), "the matrix", 16))
        return NULL;
    points = pm_pad(b, pm_slice(b, points, 1, 0, 3), 1, 0, 1, (pm_scalar){.f = 1});
    matrix = pm_slice(b, pm_reshape(b, matrix, PM_SHAPE(4, 4)), 1, 2, 2);
    pm_value terms = pm_mul(b, pm_unsqueeze(b, points, 1U << 2), matrix);
    pm_value zw = pm_squeeze(b, pm_reduce(b, PM_OP_ADD, terms, 1U << 1), 1U << 1);
    pm_value z = pm_pick(b, zw, 1, 0), depth = pm_div(b, z, pm_pick(b, zw, 1, 1));
    pm_value kept = pm_with_left(b, PM_OP_LESS_EQUAL, 0, depth);
    kept = pm_binary(b, PM_OP_AND, kept, pm_with(b, PM_OP_LESS_EQUAL, depth, 1));

    depth = pm_where(b, kept, depth, INFINITY);
    pm_value order = pm_sort(b, depth, 0, false, pm_count(depth));
    pm_value keys =
        pm_cast(b, pm_affine(b, pm_take(b, depth, order, 0), UINT16_MAX, 0), PUMICE_INT32);
    pm_set_output(node, 1, pm_stack(b, (pm_value[]){keys, order}, 2, 1));
    return pm_reduce(b, PM_OP_ADD, pm_cast(b, kept, PUMICE_INT32), 1);
}

// (the samples' gradient, coordinates, the texture's shape) -> the texture's gradient
static pm_value lower_texture_gradient(pm_builder *b, const pm_node *node)
{
    pm_shape shape = pm_shape_from(b, pm_read_integers(b, pm_input(node, 2)));
    pm_value texture = pm_variable(b, pm_full(b, PUMICE_FLOAT32, &shape, 0)), gradient = NULL;
    pm_value samples = pm_texture(b, node, texture, pm_input(node, 1), NULL);
    if (pm_expect_floats(b, pm_input(node, 0), "the gradient", "like the samples", &samples->shape))
        pm_differentiate(b, samples, pm_input(node, 0), &texture, 1, &gradient);
    return gradient;
}

static const pm_operator operators[] = {
    {"DepthSort", 1, {2, 2}, lower_depth_sort},
    {"RasterTriangles", 1, {3, PM_VARIADIC}, lower_triangles},
    {"TextureGradient", 1, {3, 3}, lower_texture_gradient},
};

PM_DEFINE_FAMILY(mnn_render, "mnn", operators);
