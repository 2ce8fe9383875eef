#include "ops/formulas.h"

pm_value pm_flatten(pm_builder *b, pm_value x)
{
    return pm_reshape(b, x, PM_SHAPE(pm_count(x)));
}

pm_value pm_transposed_if(pm_builder *b, const pm_node *node, const char *flag, pm_value x)
{
    bool swap = pm_attr_int(b, node, flag, 0) && pm_rank(x) > 1;
    return swap ? pm_move_axis(b, x, pm_rank(x) - 1, pm_rank(x) - 2) : x;
}

pm_value pm_plus(pm_builder *b, pm_value x, pm_value term)
{
    return term ? pm_add(b, x, term) : x;
}

pm_value pm_plus_channel_bias(pm_builder *b, pm_value x, pm_value bias)
{
    return bias ? pm_add(b, x, pm_per_channel(b, bias, "the bias", x)) : x;
}

pm_value pm_is_negative(pm_builder *b, pm_value x)
{
    return pm_with(b, PM_OP_LESS, x, 0);
}

pm_value pm_is_position(pm_builder *b, pm_value positions, int64_t size)
{
    pm_value from_start = pm_with_left(b, PM_OP_LESS_EQUAL, 0, positions);
    return pm_binary(b, PM_OP_AND, from_start, pm_with(b, PM_OP_LESS, positions, (double)size));
}

pm_value pm_with_sign_of(pm_builder *b, pm_value x, pm_value magnitude)
{
    pm_value negated = pm_unary(b, PM_OP_NEG, magnitude);
    return pm_select(b, pm_is_negative(b, x), negated, magnitude);
}

// Adding a half first would round the float just below it up to 1.
pm_value pm_round_half_away(pm_builder *b, pm_value x)
{
    pm_value size = pm_unary(b, PM_OP_ABS, x), whole = pm_unary(b, PM_OP_FLOOR, size);
    pm_value up = pm_with_left(b, PM_OP_LESS_EQUAL, 0.5, pm_sub(b, size, whole));
    return pm_with_sign_of(b, x, pm_add(b, whole, pm_cast(b, up, x->type)));
}
