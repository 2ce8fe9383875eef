#include "ops/render/mesh.h"
#include "ops/formulas.h"

#include <inttypes.h>
#include <math.h>

#include "ir/derivatives.h"

enum {
    MOST_TRIANGLES = 1 << 27, // so that int32 counts their corners' coordinates
};

// Below this, a product of three coordinates is finite.
static const double largest_coordinate = 1e12;

bool pm_expect_triangles(pm_builder *b, pm_value triangles)
{
    bool integers = triangles->type == PUMICE_INT32 || triangles->type == PUMICE_INT64;
    if (!integers || pm_rank(triangles) != 2 || pm_dim(triangles, 1) != 3)
        pm_invalid(b, "the triangles must be int32 or int64 [T, 3], not %s %s",
                   pumice_type_name(triangles->type), pm_shape_text(&triangles->shape).text);
    if (pm_dim(triangles, 0) > MOST_TRIANGLES)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "there are %" PRId64 " triangles; the limit is %d",
                  pm_dim(triangles, 0), MOST_TRIANGLES);
    return !pm_failed(b);
}

bool pm_expect_cover(pm_builder *b, pm_value cover)
{
    if (cover->type != PUMICE_INT32 || pm_rank(cover) != 3)
        pm_invalid(b, "the cover must be int32 [N, H, W], not %s %s", pumice_type_name(cover->type),
                   pm_shape_text(&cover->shape).text);
    return !pm_failed(b);
}

pm_value pm_corners(pm_builder *b, pm_value positions, pm_value triangles)
{
    pm_expect_floats(b, positions, "the positions", "[N, V, 4]", PM_SHAPE(-1, -1, 4));
    if (!pm_expect_triangles(b, triangles))
        return pm_stand_in();
    if (pm_dim(positions, 1) == 0)
        return pm_full(b, PUMICE_FLOAT32,
                       PM_SHAPE(pm_dim(positions, 0), pm_dim(triangles, 0), 3, 4), 0);
    pm_value corners = pm_take(b, positions, triangles, 1);
    pm_value named = pm_align(b, pm_is_position(b, triangles, pm_dim(positions, 1)), 4, 1);
    pm_value sizes = pm_where(b, named, pm_unary(b, PM_OP_ABS, corners), INFINITY);
    pm_value largest = pm_reduce(b, PM_OP_MAX, sizes, pm_axis_range(2, 4));
    return pm_where(b, pm_with(b, PM_OP_LESS, largest, largest_coordinate), corners, 0);
}

pm_value pm_next_corners(pm_builder *b, pm_value x, int axis)
{
    // Two padded views, whose sum fuses into its reader, as does its gradient.
    pm_value ahead = pm_slice(b, x, axis, 1, 3);
    return pm_add(b, ahead, pm_slice(b, x, axis, -2, 3));
}

// Element k is u[k + 1] v[k + 2], counting round. Of these padded views, one pair has each.
static pm_value cyclic_products(pm_builder *b, pm_value u, pm_value v, int axis)
{
    static const int64_t shifts[3][2] = {{1, 2}, {1, -1}, {-2, -1}};
    pm_value sum = NULL;
    for (int k = 0; k < 3; k++) {
        pm_value first = pm_slice(b, u, axis, shifts[k][0], 3);
        pm_value product = pm_mul(b, first, pm_slice(b, v, axis, shifts[k][1], 3));
        sum = sum ? pm_add(b, sum, product) : product;
    }
    return sum;
}

static void uncross(pm_builder *b, const pm_backward *step)
{
    int axis = *(const int *)step->parameters;
    step->input_gradients[0] = pm_cross(b, step->inputs[1], step->output_gradients[0], axis);
    step->input_gradients[1] = pm_cross(b, step->output_gradients[0], step->inputs[0], axis);
}

// It is one kernel, and so is each of its gradients.
pm_value pm_cross(pm_builder *b, pm_value u, pm_value v, int axis)
{
    pm_value forwards = cyclic_products(b, u, v, axis), inputs[] = {u, v};
    pm_value result = pm_sub(b, forwards, cyclic_products(b, v, u, axis));
    pm_give_derivative(b, &(pm_derivative){uncross, &axis, sizeof axis, inputs, 2, 1}, &result);
    return result;
}
