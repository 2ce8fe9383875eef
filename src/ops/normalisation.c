// Softmax and the normalisations.
#include <inttypes.h>

#include "ir/batch_norm.h"
#include "ops/operator.h"

static float attr_epsilon(pm_builder *b, const pm_node *node)
{
    return pm_attr_float(b, node, "epsilon", 1e-5f);
}

// Before opset 13, the softmax family works on all the axes from `axis` on.
static uint32_t softmax_axes(pm_builder *b, const pm_node *node, int *first)
{
    int rank = pm_rank(pm_input(node, 0));
    *first = pm_attr_axis(b, node, node->opset < 13 ? 1 : -1, rank);
    return pm_axis_range(*first, node->opset < 13 ? rank : *first + 1);
}

static pm_value lower_softmax(pm_builder *b, const pm_node *node)
{
    int first;
    return pm_softmax(b, pm_input(node, 0), softmax_axes(b, node, &first));
}

static pm_value lower_log_softmax(pm_builder *b, const pm_node *node)
{
    int first;
    return pm_log_softmax(b, pm_input(node, 0), softmax_axes(b, node, &first));
}

static pm_value lower_hardmax(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int axis;
    softmax_axes(b, node, &axis);
    if (pm_count(x) == 0)
        return x;
    pm_value rows = node->opset < 13 ? pm_merge_axes(b, x, axis, pm_rank(x) - axis) : x;
    pm_value largest = pm_arg_extreme(b, PM_OP_MAX, rows, axis, false);
    pm_value positions = pm_iota(b, pm_dim(rows, axis), pm_rank(rows), axis);
    pm_value hot = pm_binary(b, PM_OP_EQUAL, positions, largest);
    return pm_reshape(b, pm_cast(b, hot, x->type), &x->shape);
}

// One of BatchNormalization's vectors, in the type to compute in.
static pm_value statistic(pm_builder *b, const pm_node *node, size_t input, pumice_type type)
{
    static const char *const names[] = {"X", "scale", "B", "the mean", "the variance"};
    pm_value x = pm_input(node, 0), vector = pm_cast(b, pm_input(node, input), type);
    if (!pm_attr_int(b, node, "spatial", 1))
        return pm_align(b, vector, pm_rank(x), 1);
    return pm_per_channel(b, pm_rank(x) == 1 ? pm_reshape(b, vector, PM_SHAPE(1)) : vector,
                          names[input], x);
}

// Gives the running statistic, moved toward the batch's own.
static void update_running(pm_builder *b, const pm_node *node, size_t output, pm_value running,
                           pm_value current)
{
    float momentum = pm_attr_float(b, node, "momentum", 0.9f);
    pm_value kept = pm_affine(b, running, momentum, 0), given = pm_input(node, 2 + output);
    pm_value moved = pm_add(b, kept, pm_affine(b, current, 1 - (double)momentum, 0));
    pm_set_output(node, output, pm_cast(b, pm_reshape(b, moved, &given->shape), given->type));
}

static pm_value lower_batch_normalization(pm_builder *b, const pm_node *node)
{
    pm_value input = pm_input(node, 0);
    pumice_type type = input->type;
    pm_expect_rank(b, input, "X", 1, PM_MAX_RANK);
    for (size_t k = 1; k < node->input_count; k++)
        if (pumice_type_bits(pm_input(node, k)->type) > pumice_type_bits(type))
            type = pm_input(node, k)->type;
    pm_value x = pm_cast(b, input, type);
    pm_value mean = statistic(b, node, 3, type), variance = statistic(b, node, 4, type);

    if (pm_attr_int(b, node, "training_mode", 0)) {
        uint32_t axes = pm_axis_range(0, pm_rank(x)) & ~2U;
        pm_value scale = statistic(b, node, 1, type), bias = statistic(b, node, 2, type);
        pm_batch_norm own = pm_normalise_batch(b, x, scale, bias, axes, attr_epsilon(b, node));
        update_running(b, node, 1, mean, own.mean);
        update_running(b, node, 2, variance, own.variance);
        return pm_cast(b, own.y, input->type);
    }
    pm_value spread = pm_unary(b, PM_OP_SQRT, pm_affine(b, variance, 1, attr_epsilon(b, node)));
    pm_value scale = pm_div(b, statistic(b, node, 1, type), spread);
    pm_value bias = statistic(b, node, 2, type);
    pm_value shift = pm_sub(b, bias, pm_mul(b, mean, scale));
    return pm_cast(b, pm_add(b, pm_mul(b, x, scale), shift), input->type);
}

// Inputs 1 and 2 are a scale and a bias for each channel.
static pm_value scale_channels(pm_builder *b, const pm_node *node, pm_value x)
{
    pm_value scaled = pm_mul(b, x, pm_per_channel(b, pm_input(node, 1), "scale", x));
    return pm_add(b, scaled, pm_per_channel(b, pm_input(node, 2), "the bias", x));
}

static pm_value lower_instance_normalization(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_expect_rank(b, x, "the input", 2, PM_MAX_RANK);
    uint32_t axes = pm_axis_range(2, pm_rank(x));
    return scale_channels(b, node, pm_standardise(b, x, axes, attr_epsilon(b, node)));
}

static pm_value lower_group_normalization(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int64_t groups = pm_attr_size(b, node, "num_groups"), channels = pm_dim(x, 1);
    pm_expect_rank(b, x, "X", 2, PM_MAX_RANK);
    if (channels % groups != 0)
        return pm_invalid(b, "num_groups %" PRId64 " does not divide the %" PRId64 " channels",
                          groups, channels);
    pm_value grouped = pm_split_axis(b, x, 1, groups, channels / groups);
    grouped = pm_standardise(b, grouped, pm_axis_range(2, pm_rank(grouped)), attr_epsilon(b, node));
    // Before opset 21, the scale and bias are for each group.
    if (node->opset < 21)
        return pm_reshape(b, scale_channels(b, node, grouped), &x->shape);
    return scale_channels(b, node, pm_reshape(b, grouped, &x->shape));
}

// Applies the scale in input 1 and any bias in input 2, neither of which may enlarge x.
static pm_value scale_elements(pm_builder *b, const pm_node *node, pm_value x)
{
    pm_value scale = pm_input(node, 1), bias = pm_input(node, 2);
    pm_value y = pm_mul(b, pm_cast(b, x, scale->type), pm_broadcast(b, scale, &x->shape));
    return bias ? pm_add(b, y, pm_broadcast(b, bias, &x->shape)) : y;
}

static uint32_t trailing_axes(pm_builder *b, const pm_node *node)
{
    int rank = pm_rank(pm_input(node, 0));
    return pm_axis_range(pm_attr_axis(b, node, -1, rank), rank);
}

static pm_value lower_layer_normalization(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    uint32_t axes = trailing_axes(b, node);
    float epsilon = attr_epsilon(b, node);
    if (node->output_count > 1) {
        pumice_type stash = pm_attr_type(b, node, "stash_type", PUMICE_FLOAT32);
        pm_value mean = pm_mean(b, x, axes), centred = pm_sub(b, x, mean);
        pm_value variance = pm_affine(b, pm_mean(b, pm_mul(b, centred, centred), axes), 1, epsilon);
        pm_set_output(node, 1, pm_cast(b, mean, stash));
        pm_set_output(node, 2, pm_cast(b, pm_with(b, PM_OP_POW, variance, -0.5), stash));
    }
    return scale_elements(b, node, pm_standardise(b, x, axes, epsilon));
}

static pm_value lower_rms_normalization(pm_builder *b, const pm_node *node)
{
    uint32_t axes = trailing_axes(b, node);
    pm_value x = pm_rms_normalise(b, pm_input(node, 0), axes, attr_epsilon(b, node));
    return scale_elements(b, node, x);
}

static pm_value lower_mean_variance_normalization(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_integers listed = {(const int64_t[]){0, 2, 3}, 3};
    if (pm_has_attr(node, "axes"))
        listed = pm_attr_ints(b, node, "axes");
    uint32_t axes = listed.count ? pm_axes(b, listed, pm_rank(x)) : pm_axis_range(0, pm_rank(x));
    pm_value centred = pm_sub(b, x, pm_mean(b, x, axes));
    pm_value spread = pm_unary(b, PM_OP_SQRT, pm_mean(b, pm_mul(b, centred, centred), axes));
    return pm_div(b, centred, pm_affine(b, spread, 1, pm_attr_float(b, node, "epsilon", 1e-9f)));
}

static pm_value lower_lp_normalization(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    uint32_t axes = 1U << pm_attr_axis(b, node, -1, pm_rank(x));
    int64_t p = pm_attr_int(b, node, "p", 2);
    if (p != 1 && p != 2)
        return pm_invalid(b, "p must be 1 or 2, not %" PRId64, p);
    pm_value powers = p == 1 ? pm_unary(b, PM_OP_ABS, x) : pm_mul(b, x, x);
    pm_value norm = pm_with(b, PM_OP_POW, pm_reduce(b, PM_OP_ADD, powers, axes), 1 / (double)p);
    pm_value is_zero = pm_with(b, PM_OP_EQUAL, norm, 0);
    return pm_div(b, x, pm_select(b, is_zero, pm_number(b, x->type, 1), norm));
}

static pm_value lower_lrn(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    int64_t size = pm_attr_size(b, node, "size");
    double alpha = pm_attr_float(b, node, "alpha", 1e-4f);
    float bias = pm_attr_float(b, node, "bias", 1);
    int rank = pm_rank(x);
    if (!pm_expect_rank(b, x, "X", 2, PM_MAX_RANK - 1))
        return NULL;

    // Each element's neighbouring channels, along a new last axis.
    pm_shape shape = x->shape;
    int64_t before = pm_min((size - 1) / 2, shape.dims[1]), after = pm_min(size / 2, shape.dims[1]);
    pm_view view = {.offset = {0, -before}};
    pm_append_dim(b, &shape, before + 1 + after);
    for (int axis = 0; axis < rank; axis++)
        view.step[axis][axis] = 1;
    view.step[1][rank] = 1;
    pm_value near = pm_apply_view(b, x, &shape, &view);

    pm_value sum = pm_reduce(b, PM_OP_ADD, pm_mul(b, near, near), 1U << rank);
    pm_value base = pm_affine(b, pm_squeeze(b, sum, 1U << rank), alpha / (double)size, bias);
    return pm_div(b, x, pm_with(b, PM_OP_POW, base, pm_attr_float(b, node, "beta", 0.75f)));
}

static const pm_operator operators[] = {
    {"BatchNormalization", 7, {5, 5}, lower_batch_normalization},
    {"GroupNormalization", 18, {3, 3}, lower_group_normalization},
    {"Hardmax", 1, {1, 1}, lower_hardmax},
    {"InstanceNormalization", 1, {3, 3}, lower_instance_normalization},
    // ONNX Runtime's optimiser writes it into older models, too.
    {"LayerNormalization", 1, {2, 3}, lower_layer_normalization},
    {"LogSoftmax", 1, {1, 1}, lower_log_softmax},
    {"LpNormalization", 1, {1, 1}, lower_lp_normalization},
    {"LRN", 1, {1, 1}, lower_lrn},
    {"MeanVarianceNormalization", 9, {1, 1}, lower_mean_variance_normalization},
    {"RMSNormalization", 23, {2, 2}, lower_rms_normalization},
    {"Softmax", 1, {1, 1}, lower_softmax},
};

PM_DEFINE_FAMILY(normalisation, "", operators);
