// The gradient of a view's source: for each element, the sum over those that read it.
#include "base/integers.h"
#include "ir/define.h"
#include "ir/derivatives.h"
#include "ir/gradient/inverse.h"
#include "ir/gradient/rules.h"

enum {
    MOST_PIECES = 256, // that a view is cut into; past that, its gradient is scattered
    MOST_MAPS = 32,    // that are rebuilt inside one sum
};

// A piece of a view, whose gradient is the product of the factors. They have the whole view's
// shape.
typedef struct summand {
    pm_view view;
    pm_shape shape;
    pm_view within; // from the piece's coordinates to the whole's, each axis by itself
    pm_value factors[2];
    int factor_count;
} summand;

static uint32_t moving_axes(pm_value x)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < pm_rank(x); axis++)
        axes |= (uint32_t)!pm_repeats_along(x, axis) << axis;
    return axes;
}

// x by the inverse's loops. It is zero where they stray along `bounded`, and must repeat along all
// other axes: a bound there would make it depend on loops that it can be reused across.
static pm_value read_back(pm_builder *b, const pm_inverse *inverse, pm_value x, uint32_t bounded)
{
    pm_shape thin = x->shape;
    pm_view cut = {0}, back = inverse->back;
    for (int axis = 0; axis < thin.rank; axis++) {
        cut.step[axis][axis] = 1;
        if (bounded >> axis & 1)
            continue;
        thin.dims[axis] = 1;
        back.offset[axis] = 0;
        for (int l = 0; l < inverse->loops.rank; l++)
            back.step[axis][l] = 0;
    }
    return pm_apply_view(b, pm_apply_view(b, x, &thin, &cut), &inverse->loops, &back);
}

// A map in a window's shape would be stored, taps and all, if it were read through a view. So it is
// rebuilt from its sources. What it gives where the loops stray is unspecified.
static pm_value rebuild(pm_builder *b, const pm_inverse *inverse, pm_value x, int *budget)
{
    if (x->kind != PM_MAP || x->op == PM_OP_BITCAST || pm_is_singled_out(b, x) || *budget == 0)
        return read_back(b, inverse, x, moving_axes(x));
    --*budget;
    pm_value sources[3] = {0};
    for (int k = 0; k < x->source_count; k++)
        sources[k] = rebuild(b, inverse, x->sources[k], budget);
    if (x->source_count == 3)
        return pm_select(b, sources[0], sources[1], sources[2]);
    if (x->source_count == 2)
        return pm_binary(b, x->op, sources[0], sources[1]);
    return x->op == PM_OP_CAST ? pm_cast(b, sources[0], x->type) : pm_unary(b, x->op, sources[0]);
}

static pm_value sum_readers(pm_builder *b, const pm_inverse *inverse, const summand *s)
{
    pm_value first = s->factors[0];
    if (s->factor_count == 2) {
        uint32_t second_axes = moving_axes(s->factors[1]);
        first = read_back(b, inverse, first, moving_axes(first) | (inverse->strays & ~second_axes));
        pm_value second = read_back(b, inverse, s->factors[1], second_axes);
        return pm_contract(b, first, second, inverse->summed);
    }
    if (!inverse->overlapping || first->kind != PM_MAP) {
        first = read_back(b, inverse, first, moving_axes(first) | inverse->strays);
        return pm_reduce(b, PM_OP_ADD, first, inverse->summed);
    }
    int budget = MOST_MAPS;
    pm_value terms = rebuild(b, inverse, first, &budget);
    pm_value inside =
        read_back(b, inverse, pm_full(b, PUMICE_BOOL, &first->shape, 1), inverse->strays);
    terms = pm_select(b, inside, terms, pm_number(b, first->type, 0));
    return pm_reduce(b, PM_OP_ADD, terms, inverse->summed);
}

static void place_sums(pm_sums *sums, pm_value source, const pm_inverse *inverse, pm_value totals)
{
    pm_builder *b = sums->b;
    pm_view spread = {0}, cut = {0};
    for (int digit = 0; digit < inverse->digits.rank; digit++) {
        spread.offset[digit] = -inverse->phase[digit];
        spread.step[digit][digit] = 1;
    }
    totals = pm_apply_view(b, pm_reshape(b, totals, &inverse->digits), &inverse->radices, &spread);

    pm_patch patch = {0};
    pm_shape within = source->shape;
    for (int axis = 0; axis < within.rank; axis++) {
        int64_t start = inverse->start[axis], end = start + inverse->box.dims[axis];
        patch.start[axis] = pm_max(start, 0);
        within.dims[axis] = pm_min(end, within.dims[axis]) - patch.start[axis];
        cut.offset[axis] = patch.start[axis] - start;
        cut.step[axis][axis] = 1;
    }
    patch.part = pm_apply_view(b, pm_reshape(b, totals, &inverse->box), &within, &cut);
    pm_add_patch(sums, source, &patch);
}

// By each element's place in the flattened source, with one past the end for the padding.
static void scatter_readers(pm_sums *sums, pm_value source, const summand *s)
{
    pm_builder *b = sums->b;
    int64_t count = pm_count(source);
    pm_view view = s->view;
    view.fill.i = count;
    pm_value places = pm_reshape(b, pm_iota(b, count, 1, 0), &source->shape);
    places = pm_apply_view(b, places, &s->shape, &view);
    pm_value terms = s->factor_count == 2 ? pm_mul(b, s->factors[0], s->factors[1]) : s->factors[0];
    terms = pm_apply_view(b, terms, &s->shape, &s->within);
    pm_value flat = pm_sum_scattered(b, PM_SHAPE(count + 1), terms, &places, 1,
                                     &(pm_indexing){{PM_BY_INDEX(0)}});
    pm_add_gradient(sums, source, pm_reshape(b, pm_slice(b, flat, 0, 0, count), &source->shape));
}

static summand piece_of(const summand *whole, int axis, int64_t first, int64_t period)
{
    summand piece = *whole;
    int64_t count = pm_ceil_div(whole->shape.dims[axis] - first, period);
    piece.shape.dims[axis] = count;
    for (int from = 0; from < PM_MAX_RANK; from++) {
        piece.view.offset[from] += first * whole->view.step[from][axis];
        piece.view.step[from][axis] *= count > 1 ? period : 0;
    }
    piece.within.offset[axis] += first * whole->within.step[axis][axis];
    piece.within.step[axis][axis] *= count > 1 ? period : 0;
    return piece;
}

// Leads the loops on to the whole view's coordinates. What strays from the piece strays from that.
static void lead_to_whole(pm_inverse *inverse, const summand *s)
{
    for (int axis = 0; axis < s->shape.rank; axis++) {
        int64_t period = s->within.step[axis][axis];
        inverse->back.offset[axis] = s->within.offset[axis] + period * inverse->back.offset[axis];
        for (int l = 0; l < inverse->loops.rank; l++)
            inverse->back.step[axis][l] *= period;
    }
}

// Each level of recursion at least halves the budget.
static void add_readers(pm_sums *sums, pm_value source, const summand *s, int64_t budget)
{
    pm_builder *b = sums->b;
    pm_inverse inverse;
    pm_inversion outcome = pm_invert_view(&s->view, &s->shape, &source->shape, &inverse);
    if (outcome == PM_INVERSE_EMPTY || pm_failed(b))
        return;
    if (outcome == PM_INVERSE_FOUND) {
        lead_to_whole(&inverse, s);
        place_sums(sums, source, &inverse, sum_readers(b, &inverse, s));
        return;
    }
    if (inverse.period > budget) {
        scatter_readers(sums, source, s);
        return;
    }
    for (int64_t first = 0; first < inverse.period; first++) {
        summand piece = piece_of(s, inverse.cut_axis, first, inverse.period);
        add_readers(sums, source, &piece, budget / inverse.period);
    }
}

void pm_pass_view_back(pm_sums *sums, pm_value view, const pm_value *factors, int count)
{
    summand s = {*view->view, view->shape, .factors = {factors[0], factors[count - 1]}, count};
    for (int axis = 0; axis < s.shape.rank; axis++)
        s.within.step[axis][axis] = 1;
    add_readers(sums, view->sources[0], &s, MOST_PIECES);
}
