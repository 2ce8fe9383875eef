// The derivatives of the scalar operations.
#include <math.h>

#include "ir/gradient/rules.h"

static pm_value negated(pm_builder *b, pm_value x)
{
    return pm_unary(b, PM_OP_NEG, x);
}

static pm_value only_where(pm_builder *b, pm_value condition, pm_value x)
{
    return pm_select(b, condition, x, pm_number(b, x->type, 0));
}

static pm_value unless(pm_builder *b, pm_value condition, pm_value x)
{
    return pm_select(b, condition, pm_number(b, x->type, 0), x);
}

static pm_value is_zero(pm_builder *b, pm_value x)
{
    return pm_with(b, PM_OP_EQUAL, x, 0);
}

// Two sources that vary share a tie. Against a fixed bound a tie gets nothing, and the result alone
// tells, so a rectifier's input need not be kept.
static pm_value through_extreme(pm_sums *sums, pm_value y, int k, pm_value g)
{
    pm_builder *b = sums->b;
    pm_value other = y->sources[1 - k];
    pm_value wins = y->op == PM_OP_MAX ? pm_binary(b, PM_OP_LESS, other, y)
                                       : pm_binary(b, PM_OP_LESS, y, other);
    if (!pm_varies(sums, other))
        return only_where(b, wins, g);
    pm_value tie = pm_binary(b, PM_OP_EQUAL, y->sources[k], other);
    return pm_select(b, wins, g, only_where(b, tie, pm_affine(b, g, 0.5, 0)));
}

// The share of source k, if it is g with at most a sign or a mask; else NULL.
static pm_value routed_share(pm_sums *sums, pm_value y, int k, pm_value g)
{
    pm_builder *b = sums->b;
    pm_value x = y->sources[k];
    switch (y->op) {
    case PM_OP_CAST:
    case PM_OP_BITCAST:
        return pm_cast(b, g, x->type);
    case PM_OP_NEG:
        return negated(b, g);
    case PM_OP_ABS: {
        pm_value below = only_where(b, pm_with(b, PM_OP_LESS, x, 0), negated(b, g));
        return pm_select(b, pm_with_left(b, PM_OP_LESS, 0, x), g, below);
    }
    case PM_OP_ADD:
        return g;
    case PM_OP_SUB:
        return k == 0 ? g : negated(b, g);
    case PM_OP_REM:
        return k == 0 ? g : NULL;
    case PM_OP_MIN:
    case PM_OP_MAX:
        return through_extreme(sums, y, k, g);
    case PM_OP_SELECT:
        return k == 1 ? only_where(b, y->sources[0], g) : unless(b, y->sources[0], g);
    default:
        return NULL;
    }
}

// 0^0 and 0^e are flat in the base and in the exponent, though the formulas give NaN.
static pm_value power_slope(pm_builder *b, pm_value y, int k)
{
    pm_value base = y->sources[0], exponent = y->sources[1];
    if (k == 1) {
        pm_value slope = pm_mul(b, y, pm_unary(b, PM_OP_LOG, base));
        return unless(b, is_zero(b, base), slope);
    }
    pm_value lower = pm_binary(b, PM_OP_POW, base, pm_affine(b, exponent, 1, -1));
    pm_value slope = pm_mul(b, exponent, lower);
    return unless(b, is_zero(b, exponent), slope);
}

// The derivative of y by its source k; NULL if it is flat.
static pm_value slope_of(pm_builder *b, pm_value y, int k)
{
    const double two_over_root_pi = 1.1283791670955126;
    pm_value x = y->sources[k];
    switch (y->op) {
    case PM_OP_SQRT: // flat at 0, or the length of a zero vector would give NaN
        return unless(b, is_zero(b, y), pm_with_left(b, PM_OP_DIV, 0.5, y));
    case PM_OP_EXP:
        return y;
    case PM_OP_LOG:
        return pm_with_left(b, PM_OP_DIV, 1, x);
    case PM_OP_SIN:
        return pm_unary(b, PM_OP_COS, x);
    case PM_OP_COS:
        return negated(b, pm_unary(b, PM_OP_SIN, x));
    case PM_OP_TANH:
        return pm_with_left(b, PM_OP_SUB, 1, pm_mul(b, y, y));
    case PM_OP_SIGMOID:
        return pm_mul(b, y, pm_with_left(b, PM_OP_SUB, 1, y));
    case PM_OP_ERF:
        return pm_affine(b, pm_unary(b, PM_OP_EXP, pm_mul(b, x, negated(b, x))), two_over_root_pi,
                         0);
    case PM_OP_ATAN:
        return pm_with_left(b, PM_OP_DIV, 1, pm_affine(b, pm_mul(b, x, x), 1, 1));
    case PM_OP_MUL:
        return y->sources[1 - k];
    case PM_OP_DIV:
        return k == 0 ? pm_with_left(b, PM_OP_DIV, 1, y->sources[1]) : negated(b, pm_div(b, y, x));
    case PM_OP_REM:
        return pm_div(b, pm_sub(b, y, y->sources[0]), x);
    case PM_OP_POW:
        return power_slope(b, y, k);
    default: // the roundings
        return NULL;
    }
}

static pm_value scaled_share(pm_sums *sums, pm_value y, int k, pm_value g)
{
    pm_builder *b = sums->b;
    pm_value slope = slope_of(b, y, k);
    if (!slope)
        return NULL;
    pm_scalar literal;
    pm_value share = pm_is_literal(g, &literal) ? pm_mul(b, slope, g) : pm_mul(b, g, slope);
    bool finite = pm_is_literal(slope, &literal) && isfinite(literal.f);
    return sums->by_id[y->id].masked && !finite ? unless(b, is_zero(b, g), share) : share;
}

void pm_pass_map_back(pm_sums *sums, pm_value map, pm_value gradient)
{
    for (int k = 0; k < map->source_count; k++) {
        pm_value source = map->sources[k];
        if (!pm_varies(sums, source))
            continue;
        pm_value share = routed_share(sums, map, k, gradient);
        share = share ? share : scaled_share(sums, map, k, gradient);
        if (share)
            pm_add_gradient(sums, source, share);
    }
}
