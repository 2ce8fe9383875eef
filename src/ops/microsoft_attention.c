// The attention operators that ONNX Runtime's optimiser and model builder write.
#include <inttypes.h>

#include "ops/attend.h"
#include "ops/quantise.h"

// False, with a failure, if the node has this input.
static bool lacks(pm_builder *b, const pm_node *node, size_t input, const char *name)
{
    if (pm_input(node, input))
        pm_unsupported(b, "the input %s is not supported", name);
    return !pm_failed(b);
}

// Which keys a padding mask shows. It has a flag for each key, or for each query and key; or it
// lists each item's end, and then perhaps each item's start.
static pm_value unpadded_keys(pm_builder *b, const pm_attention *a, pm_value mask)
{
    int64_t batch = pm_dim(a->query, 0);
    if (pm_rank(mask) == 2 || pm_rank(mask) == 3) {
        pm_value flags = pm_with_left(b, PM_OP_LESS, 0, mask);
        return pm_unsqueeze(b, flags, pm_axis_range(1, 5 - pm_rank(mask)));
    }
    if (pm_rank(mask) != 1 || (pm_count(mask) != batch && pm_count(mask) != 2 * batch))
        return pm_unsupported(b, "a mask of shape %s is not supported",
                              pm_shape_text(&mask->shape).text);
    pm_value keys = pm_key_positions(b, a);
    pm_value shown = pm_binary(b, PM_OP_LESS, keys, pm_per_item(b, pm_slice(b, mask, 0, 0, batch)));
    if (pm_count(mask) == batch)
        return shown;
    pm_value starts = pm_per_item(b, pm_slice(b, mask, 0, batch, batch));
    return pm_binary(b, PM_OP_AND, shown, pm_binary(b, PM_OP_LESS_EQUAL, starts, keys));
}

// Attention with the attributes and masks that these operators share. Padding lowers a score by a
// finite amount, so a query that sees only padding still attends to it.
static pm_value attend_padded(pm_builder *b, const pm_node *node, pm_attention *a, pm_value mask,
                              int64_t past)
{
    a->scale = pm_attr_float(b, node, "scale", 0);
    if (mask) {
        pumice_type type = a->query->type;
        pm_value shown = unpadded_keys(b, a, mask), none = pm_number(b, type, 0);
        pm_value penalty = pm_number(b, type, pm_attr_float(b, node, "mask_filter_value", -10000));
        pm_add_bias(b, a, pm_select(b, shown, none, penalty));
    }
    if (pm_attr_int(b, node, "unidirectional", 0) && pm_dim(a->query, 2) > 1)
        pm_allow_window(b, a, pm_integer(b, PUMICE_INT32, past), -1, 0);
    pm_value stages[PM_ATTENTION_STAGES];
    pm_value y = pm_attend(b, a, stages);
    pm_set_output(node, 3, stages[PM_ATTENTION_MASKED]);
    return pm_join_heads(b, y);
}

// Cuts [batch, positions, widths...] into the query, key and value.
static void split_projection(pm_builder *b, pm_attention *a, pm_value all, const int64_t widths[3],
                             int64_t heads, int64_t key_heads)
{
    int64_t width = pm_dim(all, 2), start = 0;
    pm_value *parts[] = {&a->query, &a->key, &a->value};
    for (int k = 0; k < 3; k++) {
        int64_t own = pm_max(0, pm_min(widths[k], width));
        *parts[k] = pm_split_heads(b, pm_slice(b, all, 2, start, own), k == 0 ? heads : key_heads);
        start += own;
    }
    if (start != width)
        pm_invalid(b, "a width of %" PRId64 " does not split into query, key and value", width);
}

// What follows the projection in Attention and QAttention. The past holds keys, then values.
static pm_value attend_projected(pm_builder *b, const pm_node *node, pm_value projected,
                                 pm_value mask, pm_value past, pm_value bias)
{
    if (pm_attr_int(b, node, "do_rotary", 0) ||
        pm_attr_int(b, node, "past_present_share_buffer", 0))
        return pm_unsupported(b, "do_rotary and past_present_share_buffer are not supported");
    if (pm_input(node, 2))
        projected = pm_add(b, projected, pm_input(node, 2));
    int64_t third = pm_dim(projected, 2) / 3, heads = pm_attr_size(b, node, "num_heads");
    int64_t equal[] = {third, third, third};
    pm_integers widths = pm_attr_ints(b, node, "qkv_hidden_sizes");
    if (widths.count != 0 && widths.count != 3)
        return pm_invalid(b, "qkv_hidden_sizes needs 3 sizes, got %zu", widths.count);

    pm_attention a = {0};
    split_projection(b, &a, projected, widths.count ? widths.items : equal, heads, heads);
    if (past) {
        a.key = pm_after_past(b, pm_pick(b, past, 0, 0), a.key);
        a.value = pm_after_past(b, pm_pick(b, past, 0, 1), a.value);
    }
    if (pm_shape_equal(&a.key->shape, &a.value->shape))
        pm_set_output(node, 1, pm_stack(b, (pm_value[]){a.key, a.value}, 2, 0));
    if (bias)
        pm_add_bias(b, &a, bias);
    return attend_padded(b, node, &a, mask, past ? pm_dim(past, 3) : 0);
}

static pm_value lower_attention(pm_builder *b, const pm_node *node)
{
    pm_value projected = pm_matmul(b, pm_input(node, 0), pm_input(node, 1));
    return attend_projected(b, node, projected, pm_input(node, 3), pm_input(node, 4),
                            pm_input(node, 5));
}

static pm_value lower_quantised_attention(pm_builder *b, const pm_node *node)
{
    pm_quantisation x_q = {.scale = pm_input(node, 3), .zero = pm_input(node, 6)};
    pm_quantisation w_q = {.scale = pm_input(node, 4), .zero = pm_input(node, 7)};
    pm_value real = pm_quantised_matmul(b, pm_input(node, 0), &x_q, pm_input(node, 1), &w_q, NULL);
    pm_value projected = pm_cast(b, real, x_q.scale->type);
    return attend_projected(b, node, projected, pm_input(node, 5), pm_input(node, 8), NULL);
}

// The query (0), key (1) or value (2) of MultiHeadAttention, as heads. It may be packed into an
// earlier input, as [batch, positions, heads, parts, size]. One that comes as heads has its bias.
static pm_value multi_head_part(pm_builder *b, const pm_node *node, int part, int64_t *bias_start)
{
    int holder = part;
    while (!pm_input(node, (size_t)holder))
        holder--;
    pm_value x = pm_input(node, (size_t)holder), bias = pm_input(node, 3);
    if (pm_rank(x) == 5 && pm_dim(x, 3) == 3 - holder)
        x = pm_merge_axes(b, pm_pick(b, x, 3, part - holder), 2, 2);
    else if (holder != part)
        return pm_invalid(b, "input %d is missing, and is not packed into another", part);
    if (pm_rank(x) == 4)
        return x;
    if (bias)
        x = pm_add(b, x, pm_slice(b, bias, 0, *bias_start, pm_dim(x, 2)));
    *bias_start += pm_dim(x, 2);
    if (bias && *bias_start > pm_count(bias))
        return pm_invalid(b, "the bias is shorter than the query, key and value");
    return pm_split_heads(b, x, pm_attr_size(b, node, "num_heads"));
}

static pm_value lower_multi_head(pm_builder *b, const pm_node *node)
{
    if (!lacks(b, node, 8, "past_sequence_length") || !lacks(b, node, 9, "cache_indirection"))
        return pm_stand_in();
    pm_value past = pm_input(node, 6);
    int64_t bias_start = 0;
    pm_attention a = {.query = multi_head_part(b, node, 0, &bias_start)};
    a.key = pm_after_past(b, past, multi_head_part(b, node, 1, &bias_start));
    a.value = pm_after_past(b, pm_input(node, 7), multi_head_part(b, node, 2, &bias_start));
    pm_set_output(node, 1, a.key);
    pm_set_output(node, 2, a.value);
    if (pm_input(node, 5))
        pm_add_bias(b, &a, pm_input(node, 5));
    return attend_padded(b, node, &a, pm_input(node, 4), past ? pm_dim(past, 2) : 0);
}

// GroupQueryAttention's inputs.
enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COS,
    SIN,
    POSITION_IDS,
    BIAS,
    HEAD_SINK,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS,
    GROUP_INPUTS
};

static void read_grouped_heads(pm_builder *b, const pm_node *node, pm_attention *a)
{
    int64_t heads = pm_attr_size(b, node, "num_heads");
    int64_t key_heads = pm_attr_size(b, node, "kv_num_heads");
    pm_value query = pm_input(node, QUERY), key = pm_input(node, KEY),
             value = pm_input(node, VALUE);
    if (key && value) {
        a->query = pm_split_heads(b, query, heads);
        a->key = pm_split_heads(b, key, key_heads);
        a->value = pm_split_heads(b, value, key_heads);
        return;
    }
    int64_t size = pm_dim(query, 2) / (heads + 2 * key_heads);
    int64_t widths[] = {heads * size, key_heads * size, key_heads * size};
    split_projection(b, a, query, widths, heads, key_heads);
}

// Normalises the new queries or keys and turns them to their positions, as far as the node asks.
static pm_value position_heads(pm_builder *b, const pm_node *node, pm_value x, size_t norm,
                               pm_value first)
{
    if (pm_input(node, norm)) {
        const char *own = norm == QUERY_NORM ? "q_norm_epsilon" : "k_norm_epsilon";
        float epsilon =
            pm_attr_float(b, node, own, pm_attr_float(b, node, "qk_norm_epsilon", 1e-6f));
        x = pm_mul(b, pm_rms_normalise(b, x, 1U << 3, epsilon), pm_input(node, norm));
    }
    if (!pm_attr_int(b, node, "do_rotary", 0))
        return x;
    if (!pm_input(node, COS) || !pm_input(node, SIN))
        return pm_invalid(b, "do_rotary needs cos_cache and sin_cache");
    pm_value positions = pm_input(node, POSITION_IDS);
    if (!positions)
        positions = pm_positions_from(b, first, pm_dim(x, 2));
    pm_value cos = pm_take(b, pm_input(node, COS), positions, 0);
    pm_value sin = pm_take(b, pm_input(node, SIN), positions, 0);
    return pm_rotate(b, x, cos, sin, pm_attr_int(b, node, "rotary_interleaved", 0));
}

// Each item's new positions go after its own old ones, in a cache that grows to `total` if need be.
static pm_value update_cache(pm_builder *b, pm_value past, pm_value x, pm_value first,
                             int64_t total)
{
    int64_t count = pm_dim(x, 2), length = pm_max(total, past ? pm_dim(past, 2) : 0);
    if (!past || length == count)
        return pm_slice(b, x, 2, 0, length);
    pm_shape shape = x->shape;
    shape.dims[2] = pm_dim(past, 2);
    pm_expect_shape(b, past, "the past", &shape);
    pm_value places = pm_add(b, first, pm_iota(b, count, 4, 2));
    return pm_write_along(b, pm_slice(b, past, 2, 0, length), x, places, 2);
}

static void limit_grouped_keys(pm_builder *b, const pm_node *node, pm_attention *a, pm_value first,
                               pm_value last)
{
    // The window counts the query's own position.
    int64_t window = pm_attr_int(b, node, "local_window_size", -1);
    pm_allow_window(b, a, first, window > 0 ? window - 1 : -1,
                    pm_attr_int(b, node, "causal", 1) ? 0 : -1);
    pm_allow_only(b, a, pm_binary(b, PM_OP_LESS_EQUAL, pm_key_positions(b, a), last));
    a->may_mask_all = window > 0; // for the padding after a short prompt
    if (pm_input(node, BIAS))
        pm_add_bias(b, a, pm_slice(b, pm_input(node, BIAS), 3, 0, pm_dim(a->key, 2)));
    if (pm_input(node, HEAD_SINK))
        a->sink = pm_align(b, pm_input(node, HEAD_SINK), 4, 1);
    else if (pm_attr_int(b, node, "smooth_softmax", 0) == 1)
        a->sink = pm_number(b, a->query->type, 0);
}

static pm_value lower_group_query(pm_builder *b, const pm_node *node)
{
    pm_value last = pm_input(node, LAST_POSITIONS), total_length = pm_input(node, TOTAL_LENGTH);
    if (!last || !total_length)
        return pm_invalid(b, "needs seqlens_k and total_sequence_length");
    if (pm_attr_int(b, node, "sliding_window_cache", 0) || pm_attr_int(b, node, "qk_output", 0))
        return pm_unsupported(b, "sliding_window_cache and qk_output are not supported");
    if (!lacks(b, node, KEY_SCALE, "k_scale") || !lacks(b, node, VALUE_SCALE, "v_scale") ||
        !lacks(b, node, QUERY_LENGTHS, "query_seqlens"))
        return pm_stand_in();

    pm_attention a = {0};
    read_grouped_heads(b, node, &a);
    int64_t count = pm_dim(a.query, 2), total = pm_read_integer(b, total_length);
    if (total < count || total > INT32_MAX)
        return pm_invalid(b, "a total length of %" PRId64 " does not fit %" PRId64 " queries",
                          total, count);
    // The queries end at each item's last position, but a short prompt is padded after its end.
    last = pm_per_item(b, last);
    pm_value first = pm_with(b, PM_OP_MAX, pm_with(b, PM_OP_SUB, last, (double)(count - 1)), 0);

    a.query = position_heads(b, node, a.query, QUERY_NORM, first);
    a.key = position_heads(b, node, a.key, KEY_NORM, first);
    a.key = update_cache(b, pm_input(node, PAST_KEY), a.key, first, total);
    a.value = update_cache(b, pm_input(node, PAST_VALUE), a.value, first, total);
    pm_set_output(node, 1, a.key);
    pm_set_output(node, 2, a.value);

    a.key = pm_slice(b, a.key, 2, 0, total);
    a.value = pm_slice(b, a.value, 2, 0, total);
    a.scale = pm_attr_float(b, node, "scale", 0);
    a.softcap = pm_attr_float(b, node, "softcap", 0);
    limit_grouped_keys(b, node, &a, first, last);
    return pm_join_heads(b, pm_attend(b, &a, NULL));
}

static const pm_operator operators[] = {
    {"Attention", .since = 1, .inputs = {2, 7}, .lower = lower_attention},
    {"QAttention", .since = 1, .inputs = {5, 9}, .lower = lower_quantised_attention},
    {"MultiHeadAttention", .since = 1, .inputs = {1, 10}, .lower = lower_multi_head},
    {"GroupQueryAttention", .since = 1, .inputs = {1, GROUP_INPUTS}, .lower = lower_group_query},
};

PM_DEFINE_FAMILY(microsoft_attention, "com.microsoft", operators);
