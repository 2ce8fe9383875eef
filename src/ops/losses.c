// The classification losses. Scores are [batch, classes, ...], and targets lack the second axis.
#include "ops/operator.h"

static pm_value weighted_loss(pm_builder *b, const pm_node *node, pm_value log_probabilities)
{
    enum {
        MEAN,
        SUM,
        NONE
    };
    pm_value targets = pm_input(node, 1), class_weights = pm_input(node, 2);
    pumice_type type = log_probabilities->type;
    pm_shape one_class = log_probabilities->shape;
    one_class.dims[1] = 1;
    pm_value classes = pm_unsqueeze(b, targets, 1U << 1);
    pm_expect_shape(b, classes, "the targets, with a class axis", &one_class);

    pm_value losses = pm_squeeze(b, pm_take_along(b, log_probabilities, classes, 1), 1U << 1);
    pm_value weights = pm_full(b, type, &targets->shape, 1);
    if (class_weights &&
        pm_expect_shape(b, class_weights, "the weights", PM_SHAPE(pm_dim(log_probabilities, 1))))
        weights = pm_take(b, class_weights, targets, 0);
    losses = pm_mul(b, pm_unary(b, PM_OP_NEG, losses), weights);
    if (pm_has_attr(node, "ignore_index")) {
        pm_value wide = pm_cast(b, targets, PUMICE_INT64), zero = pm_number(b, type, 0);
        pm_value marker = pm_integer(b, PUMICE_INT64, pm_attr_int(b, node, "ignore_index", 0));
        pm_value ignored = pm_binary(b, PM_OP_EQUAL, wide, marker);
        losses = pm_select(b, ignored, zero, losses);
        weights = pm_select(b, ignored, zero, weights);
    }

    int reduction = pm_attr_choice(b, node, "reduction", "mean|sum|none");
    if (reduction == NONE)
        return losses;
    uint32_t all = pm_axis_range(0, pm_rank(losses));
    pm_value total = pm_reduce(b, PM_OP_ADD, losses, all);
    if (reduction == MEAN)
        total = pm_div(b, total, pm_reduce(b, PM_OP_ADD, weights, all));
    return pm_reshape(b, total, PM_SCALAR_SHAPE);
}

static pm_value lower_likelihood(pm_builder *b, const pm_node *node)
{
    return weighted_loss(b, node, pm_input(node, 0));
}

static pm_value lower_cross_entropy(pm_builder *b, const pm_node *node)
{
    pm_value log_probabilities = pm_log_softmax(b, pm_input(node, 0), 1U << 1);
    pm_set_output(node, 1, log_probabilities);
    return weighted_loss(b, node, log_probabilities);
}

static const pm_operator operators[] = {
    {"NegativeLogLikelihoodLoss", .since = 12, .inputs = {2, 3}, .lower = lower_likelihood},
    {"SoftmaxCrossEntropyLoss", .since = 12, .inputs = {2, 3}, .lower = lower_cross_entropy},
};

PM_DEFINE_FAMILY(losses, "", operators);
