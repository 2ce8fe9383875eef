// The other building blocks of language models: gated activations, experts, and layers that carry
// a state in place of a cache.
#include <inttypes.h>
#include <math.h>

#include "ops/attend.h"
#include "ops/delegate.h"
#include "ops/formulas.h"
#include "ops/unrolled.h"

enum {
    SWISH,
    GELU
};

static pm_value lower_gated(pm_builder *b, const pm_node *node)
{
    pm_value gate = pm_input(node, 0), x = pm_input(node, 1);
    pm_expect_shape(b, x, "B", &gate->shape);
    return pm_mul(b, pm_delegate(b, node->op->variant == GELU ? "Gelu" : "Swish", node, &gate, 1),
                  x);
}

static pm_value lower_grouped_matmul(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), weights = pm_input(node, 1), groups = pm_input(node, 2);
    pm_value bias = pm_input(node, 3);
    pm_expect_rank(b, x, "the input", 2, 2);
    pm_expect_rank(b, weights, "the weights", 3, 3);
    pm_expect_shape(b, groups, "group_indices", PM_SHAPE(pm_dim(x, 0), pm_dim(groups, 1)));

    pm_value chosen = pm_take(b, weights, groups, 0);
    if (pm_attr_int(b, node, "transB", 0))
        chosen = pm_move_axis(b, chosen, 2, 3);
    pm_value y =
        pm_squeeze(b, pm_matmul(b, pm_unsqueeze(b, x, pm_axis_range(1, 3)), chosen), 1U << 2);
    return bias ? pm_add(b, y, pm_take(b, bias, groups, 0)) : y;
}

static pm_value lower_causal_conv(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), weights = pm_input(node, 1), bias = pm_input(node, 2);
    pm_value past = pm_input(node, 3);
    int64_t channels = pm_dim(x, 1), length = pm_dim(x, 2), taps = pm_dim(weights, 2);
    int64_t dilation = pm_attr_size_or(b, node, "dilation", 1);
    pm_expect_rank(b, x, "the input", 3, 3);
    pm_expect_shape(b, weights, "the weights", PM_SHAPE(channels, 1, taps));
    if (taps < 1)
        return pm_invalid(b, "the kernel has %" PRId64 " taps", taps);

    int64_t history = (taps - 1) * dilation;
    if (past && pm_expect_shape(b, past, "past_state", PM_SHAPE(pm_dim(x, 0), channels, history)))
        x = pm_concat(b, (pm_value[]){past, x}, 2, 2);
    else
        x = pm_pad(b, x, 2, history, 0, (pm_scalar){0});
    pm_set_output(node, 1, pm_slice(b, x, 2, length, history));

    pm_window window = {
        .rank = 1, .kernel = {taps}, .stride = {1}, .dilation = {dilation}, .output = {length}};
    pm_value y = pm_convolve(b, x, weights, pm_max(channels, 1), &window);
    y = pm_plus_channel_bias(b, y, bias);
    if (pm_attr_choice(b, node, "activation", "none|silu|swish") == 0)
        return y;
    return pm_mul(b, y, pm_unary(b, PM_OP_SIGMOID, y));
}

// LinearAttention's inputs in float32, as [batch, heads, steps, size] with the state's heads.
typedef struct linear_inputs {
    pm_value query; // [batch, heads, queries that share a head, steps, size]
    pm_value key, value;
    pm_value decay, rate; // optional
} linear_inputs;

static pm_value float_heads(pm_builder *b, pm_value x, int64_t heads)
{
    return x ? pm_split_heads(b, pm_cast(b, x, PUMICE_FLOAT32), heads) : NULL;
}

static linear_inputs read_linear_inputs(pm_builder *b, const pm_node *node)
{
    enum {
        GATED_DELTA,
        GATED,
        DELTA,
        LINEAR
    };
    int rule = pm_attr_choice(b, node, "update_rule", "gated_delta|gated|delta|linear");
    pm_value decay = pm_input(node, 4), rate = pm_input(node, 5);
    if (!decay == (rule == GATED_DELTA || rule == GATED) ||
        !rate == (rule == GATED_DELTA || rule == DELTA))
        pm_invalid(b, "decay goes with the gated rules alone, and beta with the delta rules");

    int64_t query_heads = pm_attr_size(b, node, "q_num_heads");
    int64_t key_heads = pm_attr_size(b, node, "kv_num_heads");
    int64_t heads =
        pm_attr_int(b, node, "v_num_heads", 0) ? pm_attr_size(b, node, "v_num_heads") : key_heads;
    int64_t output_heads = pm_max(heads, query_heads);
    if (heads % key_heads != 0 || output_heads % heads != 0 || output_heads % query_heads != 0)
        pm_invalid(b, "the numbers of heads do not divide one another");

    linear_inputs in;
    pm_value query = float_heads(b, pm_input(node, 0), query_heads);
    query = pm_repeat_each(b, query, 1, output_heads / query_heads);
    in.query = pm_split_axis(b, query, 1, heads, output_heads / heads);
    in.key = pm_repeat_each(b, float_heads(b, pm_input(node, 1), key_heads), 1, heads / key_heads);
    in.value = float_heads(b, pm_input(node, 2), heads);
    in.decay = decay ? pm_unary(b, PM_OP_EXP, float_heads(b, decay, heads)) : NULL;
    in.rate = float_heads(b, rate, rate && pm_dim(rate, 2) == 1 ? 1 : heads);
    pm_value per_step[] = {in.key, in.value, in.decay, in.rate};
    for (size_t k = 0; k < PM_COUNT(per_step); k++)
        if (per_step[k] && pm_dim(per_step[k], 2) != pm_dim(query, 2))
            pm_invalid(b, "the inputs differ in their number of tokens");
    return in;
}

// The state is [batch, heads, key size, value size].
static pm_value update_state(pm_builder *b, const linear_inputs *in, pm_value state, int64_t t)
{
    pm_value key = pm_slice(b, in->key, 2, t, 1), added = pm_slice(b, in->value, 2, t, 1);
    if (in->decay)
        state = pm_mul(b, state, pm_move_axis(b, pm_slice(b, in->decay, 2, t, 1), 2, 3));
    if (in->rate) {
        pm_value surprise = pm_sub(b, added, pm_matmul(b, key, state));
        added = pm_mul(b, surprise, pm_slice(b, in->rate, 2, t, 1));
    }
    return pm_add(b, state, pm_mul(b, pm_move_axis(b, key, 2, 3), added));
}

static pm_value lower_linear_attention(pm_builder *b, const pm_node *node)
{
    linear_inputs in = read_linear_inputs(b, node);
    pm_value query = pm_input(node, 0), past = pm_input(node, 3);
    int64_t steps = pm_dim(query, 1), size = pm_dim(in.key, 3);
    const pm_shape *shape =
        PM_SHAPE(pm_dim(query, 0), pm_dim(in.value, 1), size, pm_dim(in.value, 3));
    pm_value state = pm_full(b, PUMICE_FLOAT32, shape, 0);
    if (past && pm_expect_shape(b, past, "past_state", shape))
        state = pm_cast(b, past, PUMICE_FLOAT32);

    pm_value *states = pm_unrolled_steps(b, steps);
    pm_value *outputs = pm_unrolled_steps(b, steps);
    for (int64_t t = 0; t < steps && !pm_failed(b); t++) {
        state = states[t] = update_state(b, &in, state, t);
        outputs[t] = pm_matmul(b, pm_pick(b, in.query, 3, t), state);
    }
    pumice_type state_type = (past ? past : query)->type;
    pm_expect_shape(b, state, "the state", shape);
    pm_set_output(node, 1, pm_cast(b, state, state_type));
    pm_set_output(node, 2, pm_cast(b, pm_stack_steps(b, states, steps, state, 1), state_type));

    pm_value like = pm_matmul(b, pm_pick(b, in.query, 3, 0), state);
    pm_value y = pm_merge_axes(b, pm_stack_steps(b, outputs, steps, like, 1), 2, 3);
    float scale = pm_attr_float(b, node, "scale", 0);
    return pm_cast(b, pm_affine(b, y, scale != 0 ? scale : 1 / sqrt((double)size), 0), query->type);
}

static const pm_operator operators[] = {
    {"SwiGLU", .since = 28, .inputs = {2, 2}, .lower = lower_gated, .variant = SWISH},
    {"GeGLU", .since = 29, .inputs = {2, 2}, .lower = lower_gated, .variant = GELU},
    {"GroupedMatMul", .since = 29, .inputs = {3, 4}, .lower = lower_grouped_matmul},
    {"CausalConvWithState", .since = 27, .inputs = {2, 4}, .lower = lower_causal_conv},
    {"LinearAttention", .since = 27, .inputs = {3, 6}, .lower = lower_linear_attention},
};

PM_DEFINE_FAMILY(language_blocks, "", operators);
