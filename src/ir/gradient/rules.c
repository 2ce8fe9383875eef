#include "ir/gradient/rules.h"

#include "ir/define.h"

/* ---- Products with zeros among their factors ---- */

static pm_value ones_at_zeros(pm_builder *b, pm_value x)
{
    return pm_cast(b, pm_with(b, PM_OP_EQUAL, x, 0), x->type);
}

static pm_value without_zeros(pm_builder *b, pm_value x)
{
    return pm_add(b, x, ones_at_zeros(b, x));
}

// g times the product of all the factors but x. `product` leaves out the zeros, which are counted.
static pm_value times_others(pm_builder *b, pm_value g, pm_value x, pm_value product,
                             pm_value zeros)
{
    pm_value none_else = pm_binary(b, PM_OP_EQUAL, zeros, ones_at_zeros(b, x));
    pm_value scaled = pm_mul(b, g, product);
    pm_value share = pm_div(b, scaled, without_zeros(b, x));
    return pm_select(b, none_else, share, pm_number(b, x->type, 0));
}

/* ---- Reductions ---- */

// Each element's number among those that are reduced with it.
static pm_value place_in_row(pm_builder *b, pm_value x, uint32_t axes)
{
    pm_shape row = x->shape;
    for (int axis = 0; axis < row.rank; axis++)
        row.dims[axis] = axes >> axis & 1 ? row.dims[axis] : 1;
    return pm_reshape(b, pm_iota(b, pm_shape_count(&row), 1, 0), &row);
}

// Of equal extremes, the first takes it all.
static pm_value to_first_extreme(pm_builder *b, pm_value y, pm_value g)
{
    pm_value x = y->sources[0], places = place_in_row(b, x, y->axes);
    pm_value beaten =
        y->op == PM_OP_MAX ? pm_binary(b, PM_OP_LESS, x, y) : pm_binary(b, PM_OP_LESS, y, x);
    pm_value candidates = pm_select(b, beaten, pm_integer(b, PUMICE_INT32, INT32_MAX), places);
    pm_value first = pm_reduce(b, PM_OP_MIN, candidates, y->axes);
    pm_value wins = pm_binary(b, PM_OP_EQUAL, places, first);
    return pm_select(b, wins, g, pm_number(b, g->type, 0));
}

static pm_value through_reduce(pm_builder *b, pm_value y, pm_value g)
{
    pm_value x = y->sources[0];
    if (y->op == PM_OP_ADD)
        return pm_broadcast(b, g, &x->shape);
    if (y->op != PM_OP_MUL)
        return to_first_extreme(b, y, g);
    pm_value product = pm_reduce(b, PM_OP_MUL, without_zeros(b, x), y->axes);
    return times_others(b, g, x, product, pm_reduce(b, PM_OP_ADD, ones_at_zeros(b, x), y->axes));
}

// The gradient takes the place of the operand that it is for, so a product keeps its orientation.
static void pass_contract_back(pm_sums *sums, pm_value y, pm_value g)
{
    for (int k = 0; k < 2; k++) {
        pm_value x = y->sources[k], factors[] = {y->sources[0], y->sources[1]};
        if (!pm_varies(sums, x))
            continue;
        factors[k] = pm_broadcast(sums->b, g, &x->shape);
        if (x->kind == PM_VIEW)
            pm_pass_view_back(sums, x, factors, 2);
        else
            pm_add_gradient(sums, x, pm_mul(sums->b, factors[0], factors[1]));
    }
}

static pm_value sum_from_here_on(pm_builder *b, pm_value x, int axis)
{
    return pm_reverse(b, pm_scan(b, PM_OP_ADD, pm_reverse(b, x, axis), axis), axis);
}

// A zero's share comes from the running products in which it is the only one.
static pm_value through_scan(pm_builder *b, pm_value y, pm_value g)
{
    pm_value x = y->sources[0];
    if (y->op == PM_OP_ADD)
        return sum_from_here_on(b, g, y->axis);
    pm_value products = pm_scan(b, PM_OP_MUL, without_zeros(b, x), y->axis);
    pm_value zeros = pm_scan(b, PM_OP_ADD, ones_at_zeros(b, x), y->axis);
    pm_value single = pm_cast(b, pm_with(b, PM_OP_EQUAL, zeros, 1), x->type);
    pm_value for_zero = sum_from_here_on(b, pm_mul(b, pm_mul(b, g, products), single), y->axis);
    pm_value for_other = pm_div(b, sum_from_here_on(b, pm_mul(b, g, y), y->axis), x);
    return pm_select(b, pm_with(b, PM_OP_EQUAL, x, 0), for_zero, for_other);
}

/* ---- Moving data ---- */

static void pass_concat_back(pm_sums *sums, pm_value y, pm_value g)
{
    int64_t start = 0;
    for (int k = 0; k < y->source_count; k++) {
        pm_value part = y->sources[k];
        int64_t size = pm_dim(part, y->axis);
        if (pm_varies(sums, part))
            pm_add_gradient(sums, part, pm_slice(sums->b, g, y->axis, start, size));
        start += size;
    }
}

// Terms that are sure to meet are summed first.
pm_value pm_sum_scattered(pm_builder *b, const pm_shape *shape, pm_value terms,
                          const pm_value *indices, int index_count, const pm_indexing *indexing)
{
    uint32_t indexed = pm_indexed_axes(indexing, shape->rank, pm_rank(terms));
    pm_value fewer[PM_MAX_INDICES];
    uint32_t meeting = pm_cut_repeats(b, indices, index_count, indexed, fewer);
    pm_value zeros = pm_full(b, terms->type, shape, 0);
    terms = pm_reduce(b, PM_OP_ADD, terms, meeting);
    return pm_failed(b) ? terms
                        : pm_scatter(b, PM_OP_ADD, zeros, terms, fewer, index_count, indexing);
}

// What x, in the shape of the scatter y, has at the place of source k.
static pm_value at_source(pm_builder *b, pm_value y, int k, pm_value x)
{
    return k == 0 ? x : pm_gather_like(b, y, x);
}

// Equal extremes share evenly.
static pm_value through_scattered_extreme(pm_builder *b, pm_value y, int k, pm_value g)
{
    pm_value hits[2];
    for (int s = 0; s < 2; s++)
        hits[s] =
            pm_cast(b, pm_binary(b, PM_OP_EQUAL, y->sources[s], at_source(b, y, s, y)), y->type);
    pm_value each = pm_div(b, g, pm_scatter_like(b, y, PM_OP_ADD, hits[0], hits[1]));
    return pm_mul(b, hits[k], at_source(b, y, k, each));
}

static pm_value through_scattered_product(pm_builder *b, pm_value y, int k, pm_value g)
{
    pm_value factors[2], zeros[2];
    for (int s = 0; s < 2; s++) {
        factors[s] = without_zeros(b, y->sources[s]);
        zeros[s] = ones_at_zeros(b, y->sources[s]);
    }
    pm_value product = at_source(b, y, k, pm_scatter_like(b, y, PM_OP_MUL, factors[0], factors[1]));
    pm_value count = at_source(b, y, k, pm_scatter_like(b, y, PM_OP_ADD, zeros[0], zeros[1]));
    return times_others(b, at_source(b, y, k, g), y->sources[k], product, count);
}

static pm_value through_scatter(pm_builder *b, pm_value y, int k, pm_value g)
{
    if (y->op == PM_OP_MIN || y->op == PM_OP_MAX)
        return through_scattered_extreme(b, y, k, g);
    if (y->op == PM_OP_MUL)
        return through_scattered_product(b, y, k, g);
    if (y->op == PM_OP_REPLACE && k == 0)
        return pm_scatter_like(b, y, PM_OP_REPLACE, g,
                               pm_full(b, g->type, &y->sources[1]->shape, 0));
    return at_source(b, y, k, g);
}

/* ---- Any primitive ---- */

static void spread_mask(pm_sums *sums, pm_value value)
{
    bool selects = value->kind == PM_MAP && value->op == PM_OP_SELECT;
    bool passes = value->kind == PM_MAP || pm_is_move(value);
    if (selects || (passes && sums->by_id[value->id].masked))
        for (int k = 0; k < value->source_count; k++)
            sums->by_id[value->sources[k]->id].masked = true;
}

bool pm_pass_back(pm_sums *sums, pm_value value, pm_value gradient)
{
    pm_builder *b = sums->b;
    pm_value x = value->sources[0];
    spread_mask(sums, value);
    switch (value->kind) {
    case PM_RESHAPE:
        pm_add_gradient(sums, x, pm_reshape(b, gradient, &x->shape));
        return true;
    case PM_VIEW:
        pm_pass_view_back(sums, value, &gradient, 1);
        return true;
    case PM_MAP:
        pm_pass_map_back(sums, value, gradient);
        return true;
    case PM_REDUCE:
        pm_add_gradient(sums, x, through_reduce(b, value, gradient));
        return true;
    case PM_CONTRACT:
        pass_contract_back(sums, value, gradient);
        return true;
    case PM_CONCAT:
        pass_concat_back(sums, value, gradient);
        return true;
    case PM_GATHER:
        pm_add_gradient(sums, x,
                        pm_sum_scattered(b, &x->shape, gradient, value->sources + 1,
                                         value->source_count - 1, value->indexing));
        return true;
    case PM_SCATTER:
        for (int k = 0; k < 2; k++)
            if (pm_varies(sums, value->sources[k]))
                pm_add_gradient(sums, value->sources[k], through_scatter(b, value, k, gradient));
        return true;
    case PM_SCAN:
        pm_add_gradient(sums, x, through_scan(b, value, gradient));
        return true;
    default:
        return false;
    }
}
