// Operators that combine or order the elements along axes.
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "ops/operator.h"

typedef enum reduction {
    SUM,
    PRODUCT,
    MINIMUM,
    MAXIMUM,
    MEAN,
    L1,
    L2,
    SUM_OF_SQUARES,
    LOG_SUM,
    LOG_SUM_EXP,
} reduction;

// What to subtract before exp: the largest element, unless that is infinite.
static pm_value finite_shift(pm_builder *b, pm_value largest)
{
    double limit = largest->type == PUMICE_FLOAT64 ? DBL_MAX : FLT_MAX;
    return pm_clamp(b, largest, -limit, limit);
}

static pm_value log_sum_exp(pm_builder *b, pm_value x, uint32_t axes)
{
    pm_value shift = finite_shift(b, pm_reduce(b, PM_OP_MAX, x, axes));
    pm_value sum = pm_reduce(b, PM_OP_ADD, pm_unary(b, PM_OP_EXP, pm_sub(b, x, shift)), axes);
    return pm_add(b, pm_unary(b, PM_OP_LOG, sum), shift);
}

static pm_value reduce(pm_builder *b, reduction kind, pm_value x, uint32_t axes)
{
    switch (kind) {
    case SUM:
        return pm_reduce(b, PM_OP_ADD, x, axes);
    case PRODUCT:
        return pm_reduce(b, PM_OP_MUL, x, axes);
    case MINIMUM:
        return pm_reduce(b, PM_OP_MIN, x, axes);
    case MAXIMUM:
        return pm_reduce(b, PM_OP_MAX, x, axes);
    case MEAN:
        return pm_mean(b, x, axes);
    case L1:
        return pm_reduce(b, PM_OP_ADD, pm_unary(b, PM_OP_ABS, x), axes);
    case SUM_OF_SQUARES:
        return pm_reduce(b, PM_OP_ADD, pm_mul(b, x, x), axes);
    case L2:
        return pm_unary(b, PM_OP_SQRT, pm_reduce(b, PM_OP_ADD, pm_mul(b, x, x), axes));
    case LOG_SUM:
        return pm_unary(b, PM_OP_LOG, pm_reduce(b, PM_OP_ADD, x, axes));
    default:
        return log_sum_exp(b, x, axes);
    }
}

static pm_value keep_or_drop(pm_builder *b, const pm_node *node, pm_value result, uint32_t axes)
{
    return pm_attr_int(b, node, "keepdims", 1) ? result : pm_squeeze(b, result, axes);
}

// Roots and logarithms need floats, and the sum behind a mean may not fit the type that the mean
// does.
static pumice_type working_type(reduction kind, pumice_type type)
{
    if (pm_type_is_float(type))
        return type;
    if (kind == L2 || kind == LOG_SUM || kind == LOG_SUM_EXP)
        return PUMICE_FLOAT64;
    return kind == MEAN && pumice_type_bits(type) < 64 ? PUMICE_INT64 : type;
}

static pm_value lower_reduce(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    reduction kind = (reduction)node->op->variant;
    pm_integers listed = pm_ints_from(b, node, "axes", 1);
    uint32_t axes = 0;
    for (size_t k = 0; k < listed.count; k++)
        axes |= 1U << pm_axis(b, listed.items[k], pm_rank(x));
    if (listed.count == 0 && !pm_attr_int(b, node, "noop_with_empty_axes", 0))
        axes = pm_axis_range(0, pm_rank(x));

    pm_value source = pm_cast(b, x, working_type(kind, x->type));
    return keep_or_drop(b, node, pm_cast(b, reduce(b, kind, source, axes), x->type), axes);
}

static pm_value lower_arg_extreme(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    bool last = pm_attr_int(b, node, "select_last_index", 0);
    pm_value position = pm_arg_extreme(b, (pm_op)node->op->variant, x, axis, last);
    return pm_cast(b, keep_or_drop(b, node, position, 1U << axis), PUMICE_INT64);
}

// Each element takes the place of the one `distance` further along.
static pm_value delay(pm_builder *b, pm_value x, int axis, int64_t distance, pm_scalar fill)
{
    return pm_pad(b, x, axis, distance, -distance, fill);
}

static pm_value lower_cumulative(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_op op = (pm_op)node->op->variant;
    int axis = pm_axis(b, pm_read_integer(b, pm_input(node, 1)), pm_rank(x));
    bool reverse = pm_attr_int(b, node, "reverse", 0);
    if (reverse)
        x = pm_reverse(b, x, axis);
    if (pm_attr_int(b, node, "exclusive", 0))
        x = delay(b, x, axis, 1, pm_op_identity(op, x->type));
    x = pm_scan(b, op, x, axis);
    return reverse ? pm_reverse(b, x, axis) : x;
}

// No one shift suits every prefix, so each keeps its own: the largest element so far, and the sum
// of powers relative to that. Each round doubles the elements that a prefix has seen.
static pm_value lower_log_cum_sum_exp(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int axis = pm_attr_axis(b, node, 0, pm_rank(x));
    pm_expect_float(b, x, "X");
    pm_value input = pm_cast(b, x, pm_computed_type(x->type)), shift = finite_shift(b, input);
    pm_value sum = pm_unary(b, PM_OP_EXP, pm_sub(b, input, shift));
    pm_value infinite = pm_with(b, PM_OP_EQUAL, input, INFINITY);
    sum = pm_select(b, infinite, pm_number(b, sum->type, 1), sum);
    for (int64_t distance = 1; distance < pm_dim(x, axis); distance *= 2) {
        pm_value earlier = delay(b, shift, axis, distance, (pm_scalar){.f = -INFINITY});
        pm_value larger = pm_binary(b, PM_OP_MAX, shift, earlier);
        pm_value own = pm_mul(b, sum, pm_unary(b, PM_OP_EXP, pm_sub(b, shift, larger)));
        pm_value weight = pm_unary(b, PM_OP_EXP, pm_sub(b, earlier, larger));
        sum = pm_add(b, own, pm_mul(b, delay(b, sum, axis, distance, (pm_scalar){0}), weight));
        shift = larger;
    }
    // An infinity counted as the largest finite number, so it is put back here.
    pm_value overflow = pm_select(b, infinite, input, pm_number(b, input->type, 0));
    pm_value result = pm_add(b, pm_unary(b, PM_OP_LOG, sum), shift);
    return pm_cast(b, pm_add(b, result, pm_scan(b, PM_OP_ADD, overflow, axis)), x->type);
}

static pm_value lower_top_k(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), count = pm_input(node, 1);
    int axis = pm_attr_axis(b, node, -1, pm_rank(x));
    int64_t k = count ? pm_read_integer(b, count) : pm_attr_size(b, node, "k");
    if (k < 0 || k > pm_dim(x, axis))
        return pm_invalid(b, "k is %" PRId64 ", but axis %d has %" PRId64 " elements", k, axis,
                          pm_dim(x, axis));
    pm_value order = pm_sort(b, x, axis, pm_attr_int(b, node, "largest", 1), k);
    pm_set_output(node, 1, pm_cast(b, order, PUMICE_INT64));
    return pm_take_along(b, x, order, axis);
}

static const pm_operator operators[] = {
    {"ArgMax", 1, {1, 1}, lower_arg_extreme, PM_OP_MAX},
    {"ArgMin", 1, {1, 1}, lower_arg_extreme, PM_OP_MIN},
    {"CumProd", 26, {2, 2}, lower_cumulative, PM_OP_MUL},
    {"CumSum", 11, {2, 2}, lower_cumulative, PM_OP_ADD},
    {"LogCumSumExp", 29, {1, 1}, lower_log_cum_sum_exp},
    {"ReduceL1", 1, {1, 2}, lower_reduce, L1},
    {"ReduceL2", 1, {1, 2}, lower_reduce, L2},
    {"ReduceLogSum", 1, {1, 2}, lower_reduce, LOG_SUM},
    {"ReduceLogSumExp", 1, {1, 2}, lower_reduce, LOG_SUM_EXP},
    {"ReduceMax", 1, {1, 2}, lower_reduce, MAXIMUM},
    {"ReduceMean", 1, {1, 2}, lower_reduce, MEAN},
    {"ReduceMin", 1, {1, 2}, lower_reduce, MINIMUM},
    {"ReduceProd", 1, {1, 2}, lower_reduce, PRODUCT},
    {"ReduceSum", 1, {1, 2}, lower_reduce, SUM},
    {"ReduceSumSquare", 1, {1, 2}, lower_reduce, SUM_OF_SQUARES},
    {"TopK", 1, {1, 1}, lower_top_k},
    {"TopK", 10, {2, 2}, lower_top_k},
};

PM_DEFINE_FAMILY(reductions, "", operators);
