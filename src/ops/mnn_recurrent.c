// MNN's recurrent operators, rearranged into ONNX's.
#include "ops/mnn.h"

enum {
    // ONNX's inputs.
    X,
    WEIGHTS,
    RECURRENCE,
    BIASES,
    LENGTHS,
    FIRST_HIDDEN,
    FIRST_CELL,
    INPUTS,

    GRU_PARTS = 5, // inputs for each direction
};

// The standard operator of the same name.
static pm_value lower_as_standard(pm_builder *b, const pm_node *node, const pm_value inputs[INPUTS])
{
    const char *direction = pm_dim(inputs[WEIGHTS], 0) == 2 ? "bidirectional" : "forward";
    int64_t linear = pm_attr_int(b, node, "linear_before_reset", 0);
    const pm_node *attributes = PM_ATTRIBUTES(PM_STRING_ATTRIBUTE("direction", direction),
                                              PM_INT_ATTRIBUTE("linear_before_reset", linear));
    pm_delegate_outputs(b, node->op->name, attributes, inputs,
                        inputs[FIRST_CELL] ? INPUTS : FIRST_CELL, node->outputs,
                        node->output_count);
    return NULL;
}

// LSTM and RNN have no lengths, and the two halves of their biases are already added.
static pm_value lower_with_summed_biases(pm_builder *b, const pm_node *node)
{
    pm_value sums = pm_input(node, 3);
    if (!pm_input(node, 1) || !pm_input(node, 2) || !sums)
        return pm_unsupported(b, "Caffe's form, whose weights are no inputs, is not supported");
    if (!pm_expect_rank(b, sums, "the biases", 2, 2))
        return NULL;
    const pm_value inputs[INPUTS] = {
        pm_input(node, 0),
        pm_input(node, 1),
        pm_input(node, 2),
        pm_slice(b, sums, 1, 0, 2 * pm_dim(sums, 1)),
        NULL,
        pm_input(node, 4),
        pm_input(node, 5),
    };
    return lower_as_standard(b, node, inputs);
}

// A direction has the gates' weights [input + hidden, 2 * hidden] and biases, the same for the
// candidate, and then the biases of the recurrence.
static pm_value lower_gru(pm_builder *b, const pm_node *node)
{
    size_t directions = pm_attr_int(b, node, "bidirectional", 0) ? 2 : 1;
    if (node->input_count <= GRU_PARTS * directions || !pm_attr_int(b, node, "all_outputs", 0))
        return pm_unsupported(b, "only the form that is converted from ONNX is supported");
    pm_value x = pm_input(node, 0), weights[2], biases[2];
    for (size_t d = 0; d < directions; d++) {
        pm_value parts[GRU_PARTS];
        for (size_t k = 0; k < GRU_PARTS; k++) {
            parts[k] = pm_input(node, 1 + GRU_PARTS * d + k);
            if (!pm_expect_rank(b, parts[k], "each weight", 2, 2))
                return NULL;
        }
        weights[d] = pm_move_axis(b, pm_concat(b, (pm_value[]){parts[0], parts[2]}, 2, 1), 1, 0);
        biases[d] = pm_concat(b, (pm_value[]){parts[1], parts[3], parts[4]}, 3, 1);
    }
    pm_value both = pm_stack(b, weights, directions, 0);
    pm_value inputs[INPUTS] = {x, [FIRST_HIDDEN] = pm_input(node, 1 + GRU_PARTS * directions)};
    inputs[WEIGHTS] = pm_slice(b, both, 2, 0, pm_dim(x, -1));
    inputs[RECURRENCE] = pm_slice(b, both, 2, pm_dim(x, -1), pm_dim(both, 2) - pm_dim(x, -1));
    inputs[BIASES] = pm_concat(b, biases, directions, 0);
    return lower_as_standard(b, node, inputs);
}

static const pm_operator operators[] = {
    {"GRU", 1, {1, PM_VARIADIC}, lower_gru},
    {"LSTM", 1, {1, 6}, lower_with_summed_biases},
    {"RNN", 1, {1, 5}, lower_with_summed_biases},
};

PM_DEFINE_FAMILY(mnn_recurrent, "mnn", operators);
