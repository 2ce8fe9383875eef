// What MNN's converter fuses in transformers and diffusion models.
#include <inttypes.h>

#include "ops/attend.h"
#include "ops/mnn.h"

// From [batch, positions, heads, size].
static pm_value heads_first(pm_builder *b, pm_value x, const char *what)
{
    return pm_expect_rank(b, x, what, 4, 4) ? pm_move_axis(b, x, 2, 1) : x;
}

// A mask of floats is added, and one of integers says what is allowed. A scalar means causal.
static pm_value lower_attention(pm_builder *b, const pm_node *node)
{
    pm_attention a = {.scale = pm_attr_float(b, node, "scale", 0)};
    a.query = heads_first(b, pm_input(node, 0), "the query");
    a.key = heads_first(b, pm_input(node, 1), "the key");
    a.value = heads_first(b, pm_input(node, 2), "the value");
    pm_expect_shape(b, a.value, "the value", &a.key->shape);

    pm_value mask = pm_input(node, 3), sinks = pm_input(node, 4);
    if (mask && pm_rank(mask) == 0) {
        pm_value first = pm_integer(b, PUMICE_INT32, pm_dim(a.key, 2) - pm_dim(a.query, 2));
        pm_allow_window(b, &a, first, -1, 0);
    } else if (mask && pm_type_is_float(mask->type)) {
        pm_add_bias(b, &a, mask);
    } else if (mask) {
        pm_allow_only(b, &a, pm_cast(b, mask, PUMICE_BOOL));
    }
    if (sinks)
        a.sink = pm_reshape(b, sinks, PM_SHAPE(1, pm_dim(a.query, 1), 1, 1));

    pm_value y = pm_join_heads(b, pm_attend(b, &a, NULL));
    return pm_attr_int(b, node, "packed", 0) ? pm_align(b, pm_merge_axes(b, y, 0, 2), 4, 0) : y;
}

// Number `index` of the equal parts of the last axis.
static pm_value part_of(pm_builder *b, pm_value x, int64_t index, int64_t parts)
{
    int64_t width = pm_dim(x, -1);
    if (pm_rank(x) == 0 || width % parts != 0)
        return pm_invalid(b, "a width of %" PRId64 " has no %" PRId64 " equal parts", width, parts);
    return pm_slice(b, x, pm_rank(x) - 1, index * (width / parts), width / parts);
}

// In the last input, each head has its key and then its value, after its query if that has no
// input of its own.
static pm_value lower_packed_attention(pm_builder *b, const pm_node *node)
{
    int64_t heads = pm_attr_size(b, node, "heads"), parts = node->input_count == 1 ? 3 : 2;
    pm_value packed = pm_split_heads(b, pm_input(node, node->input_count - 1), heads);
    pm_attention a = {0};
    a.query = parts == 3 ? part_of(b, packed, 0, 3) : pm_split_heads(b, pm_input(node, 0), heads);
    a.key = part_of(b, packed, parts - 2, parts);
    a.value = part_of(b, packed, parts - 1, parts);
    return pm_join_heads(b, pm_attend(b, &a, NULL));
}

static pm_value lower_split_gelu(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_plus(b, pm_input(node, 0), pm_input(node, 1));
    pm_value gate = pm_gelu(b, part_of(b, x, 1, 2), false);
    return pm_mul(b, part_of(b, x, 0, 2), gate);
}

// A fourth input has a number for each item and channel, which is added first.
static pm_value lower_group_norm(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), shift = pm_input(node, 3);
    if (shift && pm_expect_rank(b, shift, "the second input", 2, pm_rank(x)))
        x = pm_add(b, x, pm_align(b, shift, pm_rank(x), 0));
    pm_value y =
        PM_DELEGATE(b, "GroupNormalization", node, x, pm_input(node, 1), pm_input(node, 2));
    return pm_attr_int(b, node, "swish", 0) ? pm_delegate(b, "Swish", NULL, &y, 1) : y;
}

static const pm_operator operators[] = {
    {"Attention", 1, {3, 5}, lower_attention},    {"FmhaV2", 1, {1, 1}, lower_packed_attention},
    {"Fmhca", 1, {2, 2}, lower_packed_attention}, {"GroupNorm", 1, {3, 4}, lower_group_norm},
    {"SplitGeLU", 1, {1, 2}, lower_split_gelu},
};

PM_DEFINE_FAMILY(mnn_transformer, "mnn", operators);
