#include "ops/interpolation.h"

// Far coordinates are brought in, so that their neighbours do not wrap around.
static pm_value to_position(pm_builder *b, pm_value whole)
{
    return pm_cast(b, pm_clamp(b, whole, -0x1p30, 0x1p30), PUMICE_INT32);
}

pm_taps pm_nearest_taps(pm_builder *b, pm_value coordinates)
{
    return (pm_taps){1, {to_position(b, pm_unary(b, PM_OP_ROUND, coordinates))}};
}

// `count` positions around each coordinate, and how far that lies past the one before it.
static pm_taps surround(pm_builder *b, pm_value coordinates, int count, pm_value *fraction)
{
    pm_value whole = pm_unary(b, PM_OP_FLOOR, coordinates), before = to_position(b, whole);
    *fraction = pm_sub(b, coordinates, whole);
    pm_taps taps = {count};
    for (int t = 0, offset = 1 - count / 2; t < count; t++, offset++)
        taps.positions[t] = pm_affine(b, before, 1, offset);
    return taps;
}

pm_taps pm_linear_taps(pm_builder *b, pm_value coordinates)
{
    pm_value fraction;
    pm_taps taps = surround(b, coordinates, 2, &fraction);
    taps.weights[0] = pm_with_left(b, PM_OP_SUB, 1, fraction);
    taps.weights[1] = fraction;
    return taps;
}

// Keys' kernel with a = -0.75. With u = 1 - t, the outer weights are a t u^2 and a u t^2.
pm_taps pm_cubic_taps(pm_builder *b, pm_value coordinates)
{
    const double a = -0.75;
    pm_value distance[2];
    pm_taps taps = surround(b, coordinates, 4, &distance[0]);
    distance[1] = pm_with_left(b, PM_OP_SUB, 1, distance[0]);
    for (int side = 0; side < 2; side++) {
        pm_value square = pm_mul(b, distance[side], distance[side]);
        pm_value inner = pm_mul(b, square, pm_affine(b, distance[side], a + 2, -(a + 3)));
        taps.weights[1 + side] = pm_affine(b, inner, 1, 1);
        taps.weights[side ? 0 : 3] = pm_mul(b, square, pm_affine(b, distance[1 - side], a, 0));
    }
    return taps;
}

void pm_zero_outside(pm_builder *b, pm_taps *taps, int64_t size)
{
    for (int t = 0; t < taps->count; t++) {
        pm_value unsigned_position = pm_cast(b, taps->positions[t], PUMICE_UINT32);
        pm_value inside = pm_with(b, PM_OP_LESS, unsigned_position, (double)size);
        pm_value weight = taps->weights[t];
        taps->counted[t] = inside;
        taps->weights[t] = weight ? pm_select(b, inside, weight, pm_number(b, weight->type, 0))
                                  : pm_cast(b, inside, PUMICE_FLOAT32);
    }
}

// Blends over the taps of index k and those after it. `chosen` holds the positions before k.
static pm_value blend(pm_builder *b, const pm_sampling *s, int k, pm_value *chosen)
{
    if (k == s->index_count || k == PM_MAX_INDICES)
        return pm_gather(b, s->image, chosen, s->index_count, &s->shape, &s->indexing);
    pm_value result = pm_stand_in();
    for (int t = 0; t < s->taps[k].count; t++) {
        chosen[k] = s->taps[k].positions[t];
        pm_value term = blend(b, s, k + 1, chosen), weight = s->taps[k].weights[t];
        if (s->taps[k].counted[t] && pm_type_is_float(s->image->type))
            term = pm_select(b, s->taps[k].counted[t], term, pm_number(b, term->type, 0));
        if (weight) {
            term = pm_cast(b, term, term->type == PUMICE_FLOAT64 ? term->type : weight->type);
            term = pm_mul(b, term, pm_cast(b, weight, term->type));
        }
        result = t == 0 ? term : pm_binary(b, s->combine, result, term);
    }
    return result;
}

pm_value pm_sample(pm_builder *b, const pm_sampling *sampling)
{
    pm_value chosen[PM_MAX_INDICES] = {0};
    return blend(b, sampling, 0, chosen);
}
