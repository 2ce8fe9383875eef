// The standard's Attention, and the operators that serve it: rotary positions and cache updates.
#include <inttypes.h>
#include <math.h>

#include "ops/attend.h"

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_COUNTS
};

static pm_value heads_of(pm_builder *b, const pm_node *node, size_t input, const char *count)
{
    pm_value x = pm_input(node, input);
    return pm_rank(x) == 3 ? pm_split_heads(b, x, pm_attr_size(b, node, count)) : x;
}

// A mask that is too short hides the keys past its end.
static void apply_mask(pm_builder *b, pm_attention *a, pm_value mask)
{
    int64_t missing = pm_dim(a->key, 2) - pm_dim(mask, -1);
    bool is_bool = mask->type == PUMICE_BOOL;
    if (!is_bool)
        mask = pm_cast(b, mask, a->query->type);
    if (missing > 0 && pm_rank(mask) > 0) {
        pm_scalar hidden = is_bool ? (pm_scalar){.i = 0} : (pm_scalar){.f = -INFINITY};
        mask = pm_pad(b, mask, pm_rank(mask) - 1, 0, missing, hidden);
    }
    if (is_bool)
        pm_allow_only(b, a, mask);
    else
        pm_add_bias(b, a, mask);
}

static void limit_keys(pm_builder *b, const pm_node *node, pm_attention *a)
{
    pm_value past = pm_input(node, PAST_KEY), counts = pm_input(node, KEY_COUNTS);
    int64_t before = pm_attr_int(b, node, "left_window_size", -1);
    int64_t after = pm_attr_int(b, node, "right_window_size", -1);
    if (before < -1 || after < -1)
        pm_invalid(b, "a window's size must be -1 or more");
    if (past && counts)
        pm_invalid(b, "nonpad_kv_seqlen excludes past_key");

    // The queries follow the past keys, or are the last of those that are counted.
    pm_value first = pm_integer(b, PUMICE_INT32, past ? pm_dim(past, 2) : 0);
    if (counts) {
        counts = pm_per_item(b, counts);
        pm_allow_only(b, a, pm_binary(b, PM_OP_LESS, pm_key_positions(b, a), counts));
        first = pm_with(b, PM_OP_SUB, counts, (double)pm_dim(a->query, 2));
    }
    pm_allow_window(b, a, first, before, pm_attr_int(b, node, "is_causal", 0) ? 0 : after);
    if (pm_input(node, MASK))
        apply_mask(b, a, pm_input(node, MASK));
    a->may_mask_all = counts || before >= 0 || pm_input(node, MASK);
}

static pm_value lower_attention(pm_builder *b, const pm_node *node)
{
    int64_t stage = pm_attr_int(b, node, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= PM_ATTENTION_STAGES)
        return pm_invalid(b, "qk_matmul_output_mode is %" PRId64 ", not 0 to 3", stage);
    if (!pm_input(node, PAST_KEY) != !pm_input(node, PAST_VALUE))
        return pm_invalid(b, "past_key and past_value go together");

    pm_attention a = {0};
    a.query = heads_of(b, node, QUERY, "q_num_heads");
    a.key = pm_after_past(b, pm_input(node, PAST_KEY), heads_of(b, node, KEY, "kv_num_heads"));
    a.value =
        pm_after_past(b, pm_input(node, PAST_VALUE), heads_of(b, node, VALUE, "kv_num_heads"));
    pm_set_output(node, 1, a.key);
    pm_set_output(node, 2, a.value);
    a.value = pm_cast(b, a.value, a.query->type);
    a.scale = pm_attr_float(b, node, "scale", 0);
    a.softcap = pm_attr_float(b, node, "softcap", 0);
    limit_keys(b, node, &a);

    pm_value stages[PM_ATTENTION_STAGES];
    pm_value y = pm_attend(b, &a, stages);
    pm_set_output(node, 3, stages[stage]);
    return pm_rank(pm_input(node, QUERY)) == 3 ? pm_join_heads(b, y) : y;
}

// Without `positions`, the tables already have a row for each position of each item.
static pm_value rotate_input(pm_builder *b, const pm_node *node, pm_value cos, pm_value sin,
                             pm_value positions)
{
    pm_value x = pm_input(node, 0);
    bool joined = pm_rank(x) == 3;
    int64_t span = pm_attr_int(b, node, "rotary_embedding_dim", 0), pairs = pm_dim(cos, -1);
    int64_t heads = pm_attr_int(b, node, "num_heads", 0);
    if (joined)
        x = pm_split_heads(b, x, heads == 0 && pairs > 0 ? pm_dim(x, 2) / (2 * pairs) : heads);
    pm_expect_rank(b, x, "the input", 4, 4);
    if ((span ? span : pm_dim(x, 3)) != 2 * pairs)
        return pm_invalid(b, "tables of %" PRId64 " angles do not fit the part to rotate", pairs);
    if (positions) {
        cos = pm_take(b, cos, positions, 0);
        sin = pm_take(b, sin, positions, 0);
    }
    pm_value y = pm_rotate(b, x, cos, sin, pm_attr_int(b, node, "interleaved", 0));
    return joined ? pm_join_heads(b, y) : y;
}

static pm_value lower_rotary(pm_builder *b, const pm_node *node)
{
    return rotate_input(b, node, pm_input(node, 1), pm_input(node, 2), pm_input(node, 3));
}

// A single position is that of the first token.
static pm_value lower_microsoft_rotary(pm_builder *b, const pm_node *node)
{
    pm_value positions = pm_input(node, 1);
    if (pm_attr_int(b, node, "is_packed_batching", 0))
        return pm_unsupported(b, "is_packed_batching is not supported");
    if (pm_rank(positions) < 2)
        positions = pm_positions_from(b, positions, pm_dim(pm_input(node, 0), -2));
    return rotate_input(b, node, pm_input(node, 2), pm_input(node, 3), positions);
}

static pm_value lower_tensor_scatter(pm_builder *b, const pm_node *node)
{
    pm_value cache = pm_input(node, 0), update = pm_input(node, 1), starts = pm_input(node, 2);
    int rank = pm_rank(cache), axis = pm_attr_axis(b, node, -2, rank);
    pm_shape expected = cache->shape;
    expected.dims[axis] = pm_min(pm_dim(update, axis), pm_dim(cache, axis));
    pm_expect_shape(b, update, "the update", &expected);
    if (axis == 0)
        return pm_invalid(b, "axis 0 is the batch, not the sequence");

    pm_value places = pm_iota(b, pm_dim(update, axis), rank, axis);
    if (starts && pm_expect_shape(b, starts, "write_indices", PM_SHAPE(pm_dim(cache, 0))))
        places = pm_add(b, places, pm_align(b, pm_cast(b, starts, PUMICE_INT32), rank, 0));
    if (pm_attr_choice(b, node, "mode", "linear|circular") == 1)
        places = pm_with(b, PM_OP_REM, places, (double)pm_dim(cache, axis));
    return pm_write_along(b, cache, update, places, axis);
}

static const pm_operator operators[] = {
    {"Attention", .since = 23, .inputs = {3, 7}, .lower = lower_attention},
    {"RotaryEmbedding", .since = 23, .inputs = {3, 4}, .lower = lower_rotary},
    {"TensorScatter", .since = 24, .inputs = {2, 3}, .lower = lower_tensor_scatter},
};

PM_DEFINE_FAMILY(attention, "", operators);

static const pm_operator microsoft_operators[] = {
    {"RotaryEmbedding", .since = 1, .inputs = {4, 4}, .lower = lower_microsoft_rotary},
};

PM_DEFINE_FAMILY(microsoft_rotary, "com.microsoft", microsoft_operators);
