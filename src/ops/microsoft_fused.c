// The fused activations, normalisations and products that ONNX Runtime's optimiser writes.
#include <inttypes.h>

#include "ops/delegate.h"
#include "ops/formulas.h"
#include "ops/named_activations.h"

enum {
    EXACT,
    TANH_FORM
};
enum {
    STANDARDISED,
    ROOT_MEAN_SQUARE
};

static pm_value lower_gelu(pm_builder *b, const pm_node *node)
{
    return pm_gelu(b, pm_plus(b, pm_input(node, 0), pm_input(node, 1)),
                   node->op->variant == TANH_FORM);
}

static pm_value lower_quick_gelu(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_value steeper = pm_affine(b, x, pm_attr_float(b, node, "alpha", 1.702f), 0);
    return pm_mul(b, x, pm_unary(b, PM_OP_SIGMOID, steeper));
}

// The second half of the last axis gates the first.
static pm_value lower_bias_split_gelu(pm_builder *b, const pm_node *node)
{
    pm_value both = pm_add(b, pm_input(node, 0), pm_input(node, 1));
    int last = pm_rank(both) - 1;
    pm_value halves = pm_split_axis(b, both, last, 2, pm_dim(both, -1) / 2);
    pm_value gate = pm_gelu(b, pm_pick(b, halves, last, 1), false);
    return pm_mul(b, pm_pick(b, halves, last, 0), gate);
}

static pm_value lower_bias_add(pm_builder *b, const pm_node *node)
{
    return pm_add(b, pm_add(b, pm_input(node, 0), pm_input(node, 1)), pm_input(node, 2));
}

typedef struct normalised {
    pm_value y, mean, inverse_deviation;
} normalised;

// Over the axes from `first` on, and then times `gain`.
static normalised normalise(pm_builder *b, pm_value x, int first, int kind, double epsilon,
                            pm_value gain)
{
    uint32_t axes = pm_axis_range(first, pm_rank(x));
    normalised n = {.mean = pm_mean(b, x, axes)};
    if (kind == STANDARDISED)
        x = pm_sub(b, x, n.mean);
    else
        n.mean = pm_full(b, x->type, &n.mean->shape, 0);
    n.y = pm_mul(b, pm_cast(b, pm_rms_normalise(b, x, axes, epsilon), gain->type), gain);

    pm_value variance = pm_affine(b, pm_mean(b, pm_mul(b, x, x), axes), 1, epsilon);
    pm_value inverse = pm_with_left(b, PM_OP_DIV, 1, pm_unary(b, PM_OP_SQRT, variance));
    n.inverse_deviation = pm_cast(b, inverse, PUMICE_FLOAT32);
    n.mean = pm_cast(b, n.mean, PUMICE_FLOAT32);
    return n;
}

static pm_value lower_simplified_norm(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int first = pm_attr_axis(b, node, -1, pm_rank(x));
    float epsilon = pm_attr_float(b, node, "epsilon", 1e-5f);
    normalised n = normalise(b, x, first, ROOT_MEAN_SQUARE, epsilon, pm_input(node, 1));
    pm_set_output(node, 1, n.inverse_deviation);
    return n.y;
}

// The simplified one has no shift, so its bias comes an input earlier.
static pm_value lower_skip_norm(pm_builder *b, const pm_node *node)
{
    int kind = node->op->variant;
    pm_value bias = pm_input(node, kind == STANDARDISED ? 4 : 3);
    pm_value sum = pm_add(b, pm_plus(b, pm_input(node, 0), bias), pm_input(node, 1));
    float epsilon = pm_attr_float(b, node, "epsilon", 1e-12f);
    normalised n =
        normalise(b, sum, pm_axis(b, -1, pm_rank(sum)), kind, epsilon, pm_input(node, 2));
    pm_set_output(node, 1, n.mean);
    pm_set_output(node, 2, n.inverse_deviation);
    pm_set_output(node, 3, sum);
    return kind == STANDARDISED ? pm_plus(b, n.y, pm_input(node, 3)) : n.y;
}

static pm_value lower_embed_norm(pm_builder *b, const pm_node *node)
{
    enum {
        TOKENS,
        SEGMENT_IDS,
        WORDS,
        POSITIONS,
        SEGMENTS,
        GAIN,
        SHIFT,
        MASK,
        POSITION_IDS
    };
    pm_value tokens = pm_input(node, TOKENS), mask = pm_input(node, MASK);
    pm_value places = pm_input(node, POSITIONS), ids = pm_input(node, POSITION_IDS);
    if (!pm_input(node, WORDS) || !places || !pm_input(node, GAIN))
        return pm_invalid(b, "needs word_embedding, position_embedding and gamma");
    pm_expect_rank(b, tokens, "input_ids", 2, 2);
    int64_t batch = pm_dim(tokens, 0), length = pm_dim(tokens, 1);
    if (!ids && length > pm_dim(places, 0))
        return pm_invalid(b, "%" PRId64 " tokens are more than the %" PRId64 " positions", length,
                          pm_dim(places, 0));

    pm_value sum = pm_take(b, pm_input(node, WORDS), tokens, 0);
    sum = pm_add(b, sum, ids ? pm_take(b, places, ids, 0) : pm_slice(b, places, 0, 0, length));
    if (pm_input(node, SEGMENT_IDS) && pm_input(node, SEGMENTS))
        sum = pm_add(b, sum, pm_take(b, pm_input(node, SEGMENTS), pm_input(node, SEGMENT_IDS), 0));

    // The tokens of each item that are not padding.
    pm_value counts = pm_full(b, PUMICE_INT32, PM_SHAPE(batch), 0);
    if (mask) {
        pm_value flags = pm_cast(b, pm_with(b, PM_OP_EQUAL, mask, 1), PUMICE_INT32);
        counts = pm_reshape(b, pm_reduce(b, PM_OP_ADD, flags, 1U << 1), PM_SHAPE(batch));
    }
    pm_set_output(node, 1, counts);
    pm_set_output(node, 2, sum);
    float epsilon = pm_attr_float(b, node, "epsilon", 1e-12f);
    pm_value y = normalise(b, sum, 2, STANDARDISED, epsilon, pm_input(node, GAIN)).y;
    return pm_plus(b, y, pm_input(node, SHIFT));
}

static pm_activation named_activation(pm_builder *b, const pm_node *node)
{
    const char *name = pm_attr_string(b, node, "activation", "");
    return *name ? pm_find_activation(b, name) : (pm_activation){0};
}

// The standard operator `name` on the node's first three inputs.
static pm_value unfused(pm_builder *b, const pm_node *node, const char *name)
{
    pm_value inputs[] = {pm_input(node, 0), pm_input(node, 1), pm_input(node, 2)};
    return pm_delegate(b, name, node, inputs, PM_COUNT(inputs));
}

static pm_value lower_fused_conv(pm_builder *b, const pm_node *node)
{
    pm_activation activation = named_activation(b, node);
    const pm_attribute *given = pm_attr(b, node, "activation_params", PM_ATTRIBUTE_FLOATS);
    for (size_t k = 0; given && k < given->count && k < PM_COUNT(activation.parameters); k++)
        activation.parameters[k] = given->floats[k];
    return pm_activate(b, &activation, pm_plus(b, unfused(b, node, "Conv"), pm_input(node, 3)));
}

static pm_value lower_fused_gemm(pm_builder *b, const pm_node *node)
{
    pm_activation activation = named_activation(b, node);
    float *p = activation.parameters;
    p[0] = pm_attr_float(b, node, "activation_alpha", p[0]);
    p[1] = pm_attr_float(b, node, "activation_beta", p[1]);
    return pm_activate(b, &activation, unfused(b, node, "Gemm"));
}

// A transposed batch stands between the rows and the columns. A vector is never transposed.
static pm_value matmul_operand(pm_builder *b, const pm_node *node, size_t input,
                               const char *batch_flag, const char *flag)
{
    pm_value x = pm_input(node, input);
    int last = pm_rank(x) - 1;
    if (last > 0 && pm_attr_int(b, node, batch_flag, 0))
        x = pm_move_axis(b, x, 0, last - 1);
    return pm_transposed_if(b, node, flag, x);
}

static pm_value lower_fused_matmul(pm_builder *b, const pm_node *node)
{
    pm_value x = matmul_operand(b, node, 0, "transBatchA", "transA");
    pm_value product = pm_matmul(b, x, matmul_operand(b, node, 1, "transBatchB", "transB"));
    return pm_affine(b, product, pm_attr_float(b, node, "alpha", 1), 0);
}

static const pm_operator operators[] = {
    {"Gelu", .since = 1, .inputs = {1, 1}, .lower = lower_gelu, .variant = EXACT},
    {"BiasGelu", .since = 1, .inputs = {2, 2}, .lower = lower_gelu, .variant = EXACT},
    {"FastGelu", .since = 1, .inputs = {1, 2}, .lower = lower_gelu, .variant = TANH_FORM},
    {"QuickGelu", .since = 1, .inputs = {1, 1}, .lower = lower_quick_gelu},
    {"BiasSplitGelu", .since = 1, .inputs = {2, 2}, .lower = lower_bias_split_gelu},
    {"BiasAdd", .since = 1, .inputs = {3, 3}, .lower = lower_bias_add},
    {"SkipLayerNormalization", .since = 1, .inputs = {3, 5}, .lower = lower_skip_norm,
     .variant = STANDARDISED},
    {"SkipSimplifiedLayerNormalization", .since = 1, .inputs = {3, 4}, .lower = lower_skip_norm,
     .variant = ROOT_MEAN_SQUARE},
    {"EmbedLayerNormalization", .since = 1, .inputs = {1, 9}, .lower = lower_embed_norm},
    {"FusedConv", .since = 1, .inputs = {2, 4}, .lower = lower_fused_conv},
    {"FusedGemm", .since = 1, .inputs = {2, 3}, .lower = lower_fused_gemm},
    {"FusedMatMul", .since = 1, .inputs = {2, 2}, .lower = lower_fused_matmul},
};

PM_DEFINE_FAMILY(microsoft_fused, "com.microsoft", operators);

// ONNX Runtime writes this one into the standard's domain.
static const pm_operator unofficial_operators[] = {
    {"SimplifiedLayerNormalization", .since = 1, .inputs = {2, 2}, .lower = lower_simplified_norm},
};

PM_DEFINE_FAMILY(unofficial, "", unofficial_operators);
