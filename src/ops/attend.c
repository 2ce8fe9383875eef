#include "ops/attend.h"

#include <inttypes.h>
#include <math.h>

#include "ir/derivatives.h"

enum {
    BATCH,
    HEADS,
    POSITIONS,
    SIZE,
    RANK
};

static const uint32_t over_keys = 1U << 3;

pm_value pm_split_heads(pm_builder *b, pm_value x, int64_t heads)
{
    int64_t width = pm_dim(x, 2);
    if (!pm_expect_rank(b, x, "an input with joined heads", 3, 3))
        return pm_stand_in();
    if (heads < 1 || width % heads != 0)
        return pm_invalid(b, "%" PRId64 " heads do not divide a width of %" PRId64, heads, width);
    return pm_move_axis(b, pm_split_axis(b, x, 2, heads, width / heads), 2, HEADS);
}

pm_value pm_join_heads(pm_builder *b, pm_value x)
{
    return pm_merge_axes(b, pm_move_axis(b, x, HEADS, 2), 2, 2);
}

pm_value pm_after_past(pm_builder *b, pm_value past, pm_value x)
{
    return past ? pm_concat(b, (pm_value[]){past, x}, 2, POSITIONS) : x;
}

pm_value pm_write_along(pm_builder *b, pm_value cache, pm_value update, pm_value places, int axis)
{
    pm_indexing indexing = {.any_order = true};
    for (int other = 0; other < pm_rank(cache); other++)
        indexing.from[other] = other == axis ? PM_BY_INDEX(0) : other;
    return pm_scatter(b, PM_OP_REPLACE, cache, update, &places, 1, &indexing);
}

// x * y for each head of x, where y may have fewer heads. They are shared without being repeated.
static pm_value multiply_heads(pm_builder *b, pm_value x, pm_value y)
{
    int64_t heads = pm_dim(x, HEADS), shared = pm_dim(y, HEADS);
    if (heads == shared)
        return pm_matmul(b, x, y);
    if (shared == 0 || heads % shared != 0)
        return pm_invalid(b, "%" PRId64 " query heads cannot share %" PRId64 " key or value heads",
                          heads, shared);
    pm_value groups = pm_split_axis(b, x, HEADS, shared, heads / shared);
    return pm_merge_axes(b, pm_matmul(b, groups, pm_unsqueeze(b, y, 2U << HEADS)), HEADS, 2);
}

static pm_value masked(pm_builder *b, pm_value scores, pm_value allowed)
{
    return allowed ? pm_select(b, allowed, scores, pm_number(b, scores->type, -INFINITY)) : scores;
}

static pm_value softmax_with_sink(pm_builder *b, pm_value scores, pm_value sink)
{
    pm_value largest = pm_binary(b, PM_OP_MAX, pm_reduce(b, PM_OP_MAX, scores, over_keys), sink);
    pm_value powers = pm_unary(b, PM_OP_EXP, pm_sub(b, scores, largest));
    pm_value sum = pm_reduce(b, PM_OP_ADD, powers, over_keys);
    return pm_div(b, powers, pm_add(b, sum, pm_unary(b, PM_OP_EXP, pm_sub(b, sink, largest))));
}

// Decided on the masks alone, which are far smaller than the scores.
static pm_value has_no_key(pm_builder *b, const pm_attention *a)
{
    if (!a->may_mask_all)
        return pm_integer(b, PUMICE_BOOL, 0);
    pm_value mask = masked(b, a->bias ? a->bias : pm_number(b, PUMICE_FLOAT32, 0), a->allowed);
    mask = pm_align(b, mask, RANK, RANK - pm_rank(mask));
    return pm_with(b, PM_OP_EQUAL, pm_reduce(b, PM_OP_MAX, mask, over_keys), -INFINITY);
}

// y, but zero in the empty rows. Their weights are NaN, which a gradient would spread.
static pm_value clear_rows(pm_builder *b, const pm_attention *a, pm_value y, pm_value scores,
                           pm_value empty)
{
    pm_value zero = pm_number(b, y->type, 0);
    if (!a->may_mask_all || a->sink)
        return pm_select(b, empty, zero, y);
    pm_value finite = pm_softmax(b, pm_select(b, empty, zero, scores), over_keys);
    pm_value twin = pm_select(b, empty, zero, multiply_heads(b, finite, a->value));
    return pm_differentiate_as(b, pm_select(b, empty, zero, y), twin);
}

pm_value pm_attend(pm_builder *b, const pm_attention *a, pm_value stages[PM_ATTENTION_STAGES])
{
    pm_expect_float(b, a->query, "the query");
    pm_expect_rank(b, a->query, "the query", RANK, RANK);
    pm_expect_rank(b, a->key, "the key", RANK, RANK);
    pm_expect_rank(b, a->value, "the value", RANK, RANK);
    double scale = a->scale != 0 ? a->scale : 1 / sqrt((double)pm_dim(a->query, SIZE));

    pm_value products = multiply_heads(b, a->query, pm_move_axis(b, a->key, SIZE, POSITIONS));
    pm_value scaled = pm_affine(b, products, scale, 0), capped = scaled;
    if (a->softcap > 0) {
        pm_value squashed = pm_unary(b, PM_OP_TANH, pm_with(b, PM_OP_DIV, scaled, a->softcap));
        capped = pm_affine(b, squashed, a->softcap, 0);
    }
    pm_value scores = masked(b, a->bias ? pm_add(b, capped, a->bias) : capped, a->allowed);
    pm_expect_shape(b, scores, "the masked scores", &scaled->shape);
    pm_value weights =
        a->sink ? softmax_with_sink(b, scores, a->sink) : pm_softmax(b, scores, over_keys);

    // Empty rows are cleared last, so that nothing stands between the softmax and its product.
    pm_value y = multiply_heads(b, weights, a->value);
    pm_value empty = has_no_key(b, a);
    pm_value zero = pm_number(b, y->type, 0);
    if (stages) {
        stages[PM_ATTENTION_SCALED] = scaled;
        stages[PM_ATTENTION_CAPPED] = capped;
        stages[PM_ATTENTION_MASKED] = scores;
        stages[PM_ATTENTION_WEIGHTS] = pm_select(b, empty, zero, weights);
    }
    return clear_rows(b, a, y, scores, empty);
}

void pm_allow_only(pm_builder *b, pm_attention *a, pm_value allowed)
{
    a->allowed = a->allowed ? pm_binary(b, PM_OP_AND, a->allowed, allowed) : allowed;
}

void pm_add_bias(pm_builder *b, pm_attention *a, pm_value bias)
{
    bias = pm_cast(b, bias, a->query->type);
    a->bias = a->bias ? pm_add(b, a->bias, bias) : bias;
}

pm_value pm_key_positions(pm_builder *b, const pm_attention *a)
{
    return pm_iota(b, pm_dim(a->key, POSITIONS), RANK, 3);
}

pm_value pm_per_item(pm_builder *b, pm_value numbers)
{
    return pm_reshape(b, pm_cast(b, numbers, PUMICE_INT32), PM_SHAPE(pm_count(numbers), 1, 1, 1));
}

void pm_allow_window(pm_builder *b, pm_attention *a, pm_value first, int64_t before, int64_t after)
{
    pm_value queries = pm_add(b, pm_iota(b, pm_dim(a->query, POSITIONS), RANK, POSITIONS), first);
    pm_value ahead = pm_sub(b, pm_key_positions(b, a), queries);
    if (before >= 0 && before < INT32_MAX)
        pm_allow_only(b, a, pm_with_left(b, PM_OP_LESS_EQUAL, (double)-before, ahead));
    if (after >= 0 && after < INT32_MAX)
        pm_allow_only(b, a, pm_with(b, PM_OP_LESS_EQUAL, ahead, (double)after));
}

// With the pairs on an axis of their own, this is x * cos + reversed(x) * (-sin, sin): one map.
pm_value pm_rotate(pm_builder *b, pm_value x, pm_value cos, pm_value sin, bool interleaved)
{
    int64_t pairs = pm_dim(cos, -1), size = pm_dim(x, SIZE);
    pm_expect_rank(b, cos, "the cosines", 3, 3);
    pm_expect_shape(b, sin, "the sines", &cos->shape);
    if (2 * pairs > size)
        return pm_invalid(b, "cannot rotate %" PRId64 " pairs in heads of size %" PRId64, pairs,
                          size);

    int member = interleaved ? SIZE + 1 : SIZE;
    uint32_t added = 1U << HEADS | 1U << member;
    pm_value span = pm_slice(b, x, SIZE, 0, 2 * pairs);
    pm_value paired =
        pm_split_axis(b, span, SIZE, interleaved ? pairs : 2, interleaved ? 2 : pairs);
    pm_value signs = pm_affine(b, pm_cast(b, pm_iota(b, 2, RANK + 1, member), x->type), 2, -1);
    pm_value across = pm_mul(b, pm_reverse(b, paired, member), signs);
    across = pm_mul(b, across, pm_unsqueeze(b, sin, added));
    pm_value along = pm_mul(b, paired, pm_unsqueeze(b, cos, added));

    pm_value turned = pm_merge_axes(b, pm_add(b, along, across), SIZE, 2);
    pm_expect_shape(b, turned, "the rotated input", &span->shape);
    pm_value rest = pm_slice(b, x, SIZE, 2 * pairs, size - 2 * pairs);
    return pm_concat(b, (pm_value[]){turned, rest}, 2, SIZE);
}

pm_value pm_positions_from(pm_builder *b, pm_value first, int64_t count)
{
    pm_value starts = pm_reshape(b, pm_cast(b, first, PUMICE_INT32), PM_SHAPE(pm_count(first), 1));
    return pm_add(b, starts, pm_iota(b, count, 2, 1));
}
