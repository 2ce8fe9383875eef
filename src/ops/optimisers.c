// One step of each optimiser in ONNX's training domain.
//
// The inputs are the rate and the step's number, then the tensors, their gradients and each kind of
// state, in lists of one length. The outputs are the new tensors and states.
#include "ops/operator.h"

enum {
    MOST_STATES = 2,
};

typedef struct update {
    pm_value rate, step; // in the tensor's type
    pm_value tensor, gradient, states[MOST_STATES];
} update;

// kept * state + added * next
static pm_value blend(pm_builder *b, double kept, pm_value state, double added, pm_value next)
{
    pm_value old = pm_affine(b, state, kept, 0);
    return pm_add(b, old, pm_affine(b, next, added, 0));
}

// Moves the tensor by rate * direction / (sqrt(squares) + epsilon).
static void descend_scaled(pm_builder *b, const pm_node *node, update *u, pm_value direction,
                           pm_value squares)
{
    float epsilon = pm_attr_float(b, node, "epsilon", 1e-6f);
    pm_value spread = pm_affine(b, pm_unary(b, PM_OP_SQRT, squares), 1, epsilon);
    u->tensor = pm_sub(b, u->tensor, pm_div(b, pm_mul(b, u->rate, direction), spread));
}

static void adagrad(pm_builder *b, const pm_node *node, update *u)
{
    float decay = pm_attr_float(b, node, "decay_factor", 0);
    u->rate = pm_div(b, u->rate, pm_affine(b, u->step, decay, 1));
    u->states[0] = pm_add(b, u->states[0], pm_mul(b, u->gradient, u->gradient));
    descend_scaled(b, node, u, u->gradient, u->states[0]);
}

// 1 - factor^step
static pm_value bias_correction(pm_builder *b, double factor, pm_value step)
{
    return pm_affine(b, pm_with_left(b, PM_OP_POW, factor, step), -1, 1);
}

static void adam(pm_builder *b, const pm_node *node, update *u)
{
    double alpha = pm_attr_float(b, node, "alpha", 0.9f);
    double beta = pm_attr_float(b, node, "beta", 0.999f);
    u->states[0] = blend(b, alpha, u->states[0], 1 - alpha, u->gradient);
    u->states[1] = blend(b, beta, u->states[1], 1 - beta, pm_mul(b, u->gradient, u->gradient));

    pm_value raised =
        pm_mul(b, u->rate, pm_unary(b, PM_OP_SQRT, bias_correction(b, beta, u->step)));
    pm_value corrected = pm_div(b, raised, bias_correction(b, alpha, u->step));
    u->rate = pm_select(b, pm_with_left(b, PM_OP_LESS, 0, u->step), corrected, u->rate);
    descend_scaled(b, node, u, u->states[0], u->states[1]);
    double shrinkage = pm_attr_float(b, node, "norm_coefficient_post", 0);
    u->tensor = pm_affine(b, u->tensor, 1 - shrinkage, 0);
}

static void momentum(pm_builder *b, const pm_node *node, update *u)
{
    float alpha = pm_attr_float(b, node, "alpha", 0), beta = pm_attr_float(b, node, "beta", 1);
    pm_value damped = pm_affine(b, u->gradient, beta, 0);
    pm_value added = pm_select(b, pm_with_left(b, PM_OP_LESS, 0, u->step), damped, u->gradient);
    pm_value direction = u->states[0] = blend(b, alpha, u->states[0], 1, added);
    if (pm_attr_choice(b, node, "mode", "standard|nesterov"))
        direction = blend(b, alpha, direction, 1, u->gradient);
    u->tensor = pm_sub(b, u->tensor, pm_mul(b, u->rate, direction));
}

static const struct {
    void (*apply)(pm_builder *b, const pm_node *node, update *u);
    size_t states;
} optimisers[] = {{adagrad, 1}, {adam, 2}, {momentum, 1}};

static pm_value lower_optimiser(pm_builder *b, const pm_node *node)
{
    size_t states = optimisers[node->op->variant].states, lists = 2 + states;
    size_t count = (node->input_count - 2) / lists;
    if (node->input_count != 2 + count * lists)
        return pm_invalid(b, "takes 2 inputs and %zu for each tensor, got %zu", lists,
                          node->input_count);
    for (size_t k = 0; k < count; k++) {
        update u = {.tensor = pm_input(node, 2 + k)};
        u.rate = pm_cast(b, pm_input(node, 0), u.tensor->type);
        u.step = pm_cast(b, pm_input(node, 1), u.tensor->type);
        u.gradient = blend(b, pm_attr_float(b, node, "norm_coefficient", 0), u.tensor, 1,
                           pm_input(node, 2 + count + k));
        for (size_t s = 0; s < states; s++)
            u.states[s] = pm_input(node, 2 + (2 + s) * count + k);
        optimisers[node->op->variant].apply(b, node, &u);
        pm_set_output(node, k, u.tensor);
        for (size_t s = 0; s < states; s++)
            pm_set_output(node, (1 + s) * count + k, u.states[s]);
    }
    return NULL;
}

static const pm_operator operators[] = {
    {"Adagrad", 1, {5, PM_VARIADIC}, lower_optimiser, 0},
    {"Adam", 1, {6, PM_VARIADIC}, lower_optimiser, 1},
    {"Momentum", 1, {5, PM_VARIADIC}, lower_optimiser, 2},
};

PM_DEFINE_FAMILY(optimisers, "ai.onnx.preview.training", operators);
