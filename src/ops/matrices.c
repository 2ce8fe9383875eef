// Matrix products and determinants.
#include <inttypes.h>

#include "ops/formulas.h"

enum {
    LARGEST_DETERMINANT = 1024, // each row adds a few kernels
};

static pm_value lower_mat_mul(pm_builder *b, const pm_node *node)
{
    return pm_matmul(b, pm_input(node, 0), pm_input(node, 1));
}

// Integers are scaled by a fraction in double.
static pm_value scaled(pm_builder *b, pm_value x, float factor)
{
    if (pm_type_is_float(x->type) || factor == 1)
        return pm_affine(b, x, factor, 0);
    return pm_cast(b, pm_affine(b, pm_cast(b, x, PUMICE_FLOAT64), factor, 0), x->type);
}

static pm_value lower_gemm(pm_builder *b, const pm_node *node)
{
    pm_value bias = pm_input(node, 2);
    pm_expect_rank(b, pm_input(node, 1), "B", 2, 2);
    pm_value rows = pm_transposed_if(b, node, "transA", pm_input(node, 0));
    pm_value columns = pm_transposed_if(b, node, "transB", pm_input(node, 1));
    float alpha = pm_attr_float(b, node, "alpha", 1), beta = pm_attr_float(b, node, "beta", 1);
    pm_value product = scaled(b, pm_matmul(b, rows, columns), alpha);
    if (!bias || beta == 0)
        return product;
    return pm_add(b, product, pm_broadcast(b, scaled(b, bias, beta), &product->shape));
}

// Gaussian elimination: each round moves the largest entry of the first column to the top, and
// leaves a matrix that is one smaller.
static pm_value lower_det(pm_builder *b, const pm_node *node)
{
    pm_value input = pm_input(node, 0), x = pm_cast(b, input, pm_computed_type(input->type));
    int rank = pm_rank(x), rows = rank - 2, columns = rank - 1;
    if (rank < 2 || pm_dim(x, -1) != pm_dim(x, -2))
        return pm_invalid(b, "shape %s does not end in a square", pm_shape_text(&x->shape).text);
    if (pm_dim(x, -1) > LARGEST_DETERMINANT)
        return pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "a determinant may have %d rows, not %" PRId64,
                         LARGEST_DETERMINANT, pm_dim(x, -1));

    pm_shape batch = x->shape;
    batch.dims[rows] = batch.dims[columns] = 1;
    pm_value result = pm_full(b, x->type, &batch, 1);
    for (int64_t left = pm_dim(x, -1) - 1; left >= 0 && !pm_failed(b); left--) {
        pm_value sizes = pm_unary(b, PM_OP_ABS, pm_slice(b, x, columns, 0, 1));
        pm_value best = pm_arg_extreme(b, PM_OP_MAX, sizes, rows, false);
        pm_value first = pm_slice(b, x, rows, 0, 1);
        pm_value top = pm_take_along(b, x, pm_broadcast(b, best, &first->shape), rows);
        pm_value pivot = pm_slice(b, top, columns, 0, 1), negated = pm_unary(b, PM_OP_NEG, pivot);
        result = pm_mul(b, result, pm_select(b, pm_with(b, PM_OP_EQUAL, best, 0), pivot, negated));

        pm_value moved = pm_binary(b, PM_OP_EQUAL, pm_iota(b, left + 1, rank, rows), best);
        pm_value rest = pm_slice(b, pm_select(b, moved, first, x), rows, 1, left);
        pm_value singular = pm_with(b, PM_OP_EQUAL, pivot, 0);
        pivot = pm_select(b, singular, pm_number(b, x->type, 1), pivot);
        pm_value factors = pm_div(b, pm_slice(b, rest, columns, 0, 1), pivot);
        x = pm_slice(b, pm_sub(b, rest, pm_mul(b, factors, top)), columns, 1, left);
    }
    return pm_cast(b, pm_squeeze(b, result, pm_axis_range(rows, rank)), input->type);
}

static const pm_operator operators[] = {
    {"Det", 11, {1, 1}, lower_det},
    {"Gemm", 7, {2, 3}, lower_gemm},
    {"MatMul", 1, {2, 2}, lower_mat_mul},
};

PM_DEFINE_FAMILY(matrices, "", operators);
