#include "support/gradient_graphs.h"

#include <stdlib.h>

#include "ir/batch_norm.h"
#include "ir/gradient.h"
#include "support/testing.h"

// Every float input of the graph is a variable.
typedef pm_value graph(trial *t, pumice_type type);

static pm_shape random_shape(trial *t, int rank, int64_t longest)
{
    pm_shape shape = {rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = draw(t, 1, longest);
    return shape;
}

static pm_value some_input(trial *t, pumice_type type)
{
    pm_shape shape = random_shape(t, (int)draw(t, 1, 4), 5);
    return random_input(t, type, &shape);
}

// Any affine map at all, with diagonals, overlaps, reversals and padding.
static pm_value any_view(trial *t, pm_value x, const pm_shape *shape)
{
    static const int64_t steps[] = {0, 1, 1, 1, -1, 2, -2, 3, 4, 6};
    pm_view view = {.fill.f = 0.5 * (double)draw(t, 0, 1)};
    for (int from = 0; from < pm_rank(x); from++) {
        view.offset[from] = draw(t, -2, pm_dim(x, from) / 2);
        for (int64_t k = draw(t, 1, 3); k > 0; k--)
            view.step[from][draw(t, 0, shape->rank - 1)] = steps[draw(t, 0, PM_COUNT(steps) - 1)];
    }
    return pm_apply_view(t->b, x, shape, &view);
}

static pm_value view_of_input(trial *t, pumice_type type, const pm_shape *shape)
{
    pm_shape source = random_shape(t, (int)draw(t, 1, 2), 14);
    return any_view(t, random_input(t, type, &source), shape);
}

static uint32_t some_axes(trial *t, pm_value x)
{
    return (uint32_t)draw(t, 1, (1 << pm_rank(x)) - 1);
}

static pm_value views(trial *t, pumice_type type)
{
    pm_shape shape = random_shape(t, (int)draw(t, 1, 4), 5);
    pm_value y = view_of_input(t, type, &shape);
    if (draw(t, 0, 1))
        y = pm_unary(t->b, PM_OP_SIN, y);
    return draw(t, 0, 1) ? y : pm_merge_axes(t->b, y, 0, pm_rank(y));
}

// Too long to take apart, so its gradient is scattered.
static pm_value diagonal(trial *t, pumice_type type)
{
    pm_view view = {.offset = {0, draw(t, -2, 2)}, .step = {{1}, {1}}};
    return pm_apply_view(t->b, random_input(t, type, PM_SHAPE(260, 260)), PM_SHAPE(260), &view);
}

static pm_value products(trial *t, pumice_type type)
{
    pm_shape shape = random_shape(t, (int)draw(t, 1, 4), 5);
    pm_value x = view_of_input(t, type, &shape);
    pm_value y = draw(t, 0, 3) ? view_of_input(t, type, &shape) : random_input(t, type, &shape);
    return pm_contract(t->b, x, draw(t, 0, 5) ? y : x, some_axes(t, x));
}

static pm_window random_window(trial *t, pm_shape *shape)
{
    pm_window window = {.rank = (int)draw(t, 1, 3)};
    shape->rank = 2 + window.rank;
    for (int d = 0; d < window.rank; d++) {
        window.kernel[d] = draw(t, 1, window.rank == 3 ? 3 : 4);
        window.stride[d] = draw(t, 1, 3);
        window.dilation[d] = draw(t, 0, 2) ? 1 : draw(t, 2, 3);
        int64_t reach = (window.kernel[d] - 1) * window.dilation[d] + 1;
        window.pad[d] = draw(t, 0, (reach - 1) / 2);
        shape->dims[2 + d] = reach + draw(t, 0, 12 / window.rank / window.rank + 2);
        window.output[d] = (shape->dims[2 + d] + 2 * window.pad[d] - reach) / window.stride[d] + 1;
    }
    return window;
}

static pm_value convolution(trial *t, pumice_type type)
{
    int64_t groups = draw(t, 1, 2), inputs = draw(t, 1, 3), outputs = draw(t, 1, 3);
    bool transposed = draw(t, 0, 2) == 0;
    pm_shape shape = {.dims = {draw(t, 1, 2), groups * (transposed ? outputs : inputs)}};
    pm_window window = random_window(t, &shape);
    pm_shape filter = {shape.rank, {groups * outputs, inputs}};
    for (int d = 0; d < window.rank; d++) {
        int64_t small = window.output[d];
        filter.dims[2 + d] = window.kernel[d];
        window.output[d] = transposed ? shape.dims[2 + d] : small;
        shape.dims[2 + d] = transposed ? small : shape.dims[2 + d];
    }
    pm_value x = random_input(t, type, &shape), weights = random_input(t, type, &filter);
    return (transposed ? pm_convolve_transposed : pm_convolve)(t->b, x, weights, groups, &window);
}

static pm_value pooling(trial *t, pumice_type type)
{
    pm_shape shape = {.dims = {draw(t, 1, 2), draw(t, 1, 5)}};
    pm_window window = random_window(t, &shape);
    pm_op op = t->seed % 2 ? PM_OP_MAX : PM_OP_ADD;
    return pm_reduce_windows(t->b, op, random_input(t, type, &shape), &window);
}

// Its readers take more loops than a value has axes, so it is inverted in pieces.
static pm_value many_axes(trial *t, pumice_type type)
{
    pm_window window = {4, {3, 3, 3, 3}, {2, 2, 2, 2}, {1, 1, 1, 1}, .output = {2, 2, 2, 2}};
    pm_value x = random_input(t, type, PM_SHAPE(2, 2, 5, 5, 5, 5));
    return pm_reduce_windows(t->b, PM_OP_ADD, x, &window);
}

// Some of its elements are exactly zero.
static pm_value input_with_zeros(trial *t, pumice_type type, const pm_shape *shape)
{
    void *data = random_elements(t, type, shape);
    for (int64_t i = 0; i < pm_shape_count(shape); i++)
        if (draw(t, 0, 4) == 0)
            pm_element_store(type, data, i, (pm_scalar){.f = 0});
    return input_of(t, type, shape, data);
}

static pm_value reductions(trial *t, pumice_type type)
{
    static const pm_op ops[] = {PM_OP_ADD, PM_OP_MUL, PM_OP_MIN, PM_OP_MAX};
    pm_op op = ops[t->seed % 4];
    pm_shape shape = random_shape(t, (int)draw(t, 1, 3), 4);
    pm_value x = (op == PM_OP_MUL ? input_with_zeros : random_input)(t, type, &shape);
    return pm_reduce(t->b, op, x, some_axes(t, x));
}

static pm_value scans(trial *t, pumice_type type)
{
    pm_shape shape = random_shape(t, (int)draw(t, 1, 3), 6);
    pm_value x = input_with_zeros(t, type, &shape);
    return pm_scan(t->b, t->seed % 2 ? PM_OP_MUL : PM_OP_ADD, x, (int)draw(t, 0, shape.rank - 1));
}

// Each seed takes the next of the operations on floats.
static pm_value maps(trial *t, pumice_type type)
{
    static const pm_op ops[] = {PM_OP_NEG,  PM_OP_ABS,     PM_OP_FLOOR, PM_OP_CEIL, PM_OP_ROUND,
                                PM_OP_SQRT, PM_OP_EXP,     PM_OP_LOG,   PM_OP_SIN,  PM_OP_COS,
                                PM_OP_TANH, PM_OP_SIGMOID, PM_OP_ERF,   PM_OP_ATAN, PM_OP_ADD,
                                PM_OP_SUB,  PM_OP_MUL,     PM_OP_DIV,   PM_OP_REM,  PM_OP_POW,
                                PM_OP_MIN,  PM_OP_MAX,     PM_OP_SELECT};
    pm_builder *b = t->b;
    pm_op op = ops[t->seed % PM_COUNT(ops)];
    pm_value x = some_input(t, type);
    pm_shape thin = x->shape;
    thin.dims[draw(t, 0, thin.rank - 1)] = 1;
    pm_value y = random_input(t, type, &thin);
    if (op == PM_OP_SQRT || op == PM_OP_LOG || op == PM_OP_POW)
        x = pm_affine(b, x, 1, 1.5);
    if (op == PM_OP_DIV || op == PM_OP_REM)
        y = pm_affine(b, y, 0.1, 0.4);
    if (op == PM_OP_SELECT)
        return pm_select(b, random_input(t, PUMICE_BOOL, &x->shape), x, y);
    return pm_op_arity(op) == 1 ? pm_mul(b, pm_unary(b, op, x), y) : pm_binary(b, op, x, y);
}

// Slices that tile, repeat, overlap and leave gaps.
static pm_value slices(trial *t, pumice_type type)
{
    pm_value x = some_input(t, type), parts[6];
    int axis = (int)draw(t, 0, pm_rank(x) - 1);
    for (size_t k = 0; k < PM_COUNT(parts); k++) {
        int64_t start = draw(t, -1, pm_dim(x, axis) - 1);
        parts[k] = pm_slice(t->b, x, axis, start, draw(t, 1, 2));
        parts[k] = draw(t, 0, 1) ? parts[k] : pm_reverse(t->b, parts[k], axis);
    }
    return pm_concat(t->b, parts, PM_COUNT(parts), axis);
}

static pm_value small_indices(trial *t, const pm_shape *shape)
{
    return pm_with(t->b, PM_OP_REM, random_input(t, PUMICE_INT32, shape), 5);
}

static pm_value gathers(trial *t, pumice_type type)
{
    pm_value x = some_input(t, type);
    int axis = (int)draw(t, 0, pm_rank(x) - 1);
    switch (t->seed % 4) {
    case 0:
        return pm_take(t->b, x, small_indices(t, PM_SHAPE(2, 4)), axis);
    case 1:
        return pm_take_along(t->b, x, small_indices(t, &x->shape), axis);
    case 2: {
        pm_value repeated = pm_broadcast(t->b, small_indices(t, PM_SHAPE(4)), PM_SHAPE(3, 4));
        return pm_take(t->b, x, repeated, axis);
    }
    default:
        return pm_take_along(t->b, x, pm_sort(t->b, x, axis, true, 3), axis);
    }
}

static pm_value scatters(trial *t, pumice_type type)
{
    static const pm_op ops[] = {PM_OP_REPLACE, PM_OP_ADD, PM_OP_MUL, PM_OP_MIN, PM_OP_MAX};
    pm_op op = ops[t->seed % 5];
    pm_shape shape = {2, {draw(t, 2, 6), draw(t, 1, 4)}}, given = shape;
    given.dims[0] = draw(t, 1, shape.dims[0]);
    pm_value (*input)(trial *, pumice_type, const pm_shape *) =
        op == PM_OP_MUL ? input_with_zeros : random_input;
    pm_value base = input(t, type, &shape), updates = input(t, type, &given);
    // Which of two replacements wins is left open, so these never meet.
    pm_value indices = op == PM_OP_REPLACE
                           ? pm_sort(t->b, small_indices(t, &shape), 0, false, given.dims[0])
                           : small_indices(t, &given);
    return pm_scatter(t->b, op, base, updates, &indices, 1, &(pm_indexing){{PM_BY_INDEX(0), 1}});
}

// Those that give their own rule, and those that choose between two forms.
static pm_value formulas(trial *t, pumice_type type)
{
    pm_builder *b = t->b;
    pm_value x = input_with_zeros(t, type, PM_SHAPE(3, 2, 4));
    uint32_t axes = some_axes(t, x);
    switch (t->seed % 6) {
    case 0:
        return pm_softmax(b, x, axes);
    case 1:
        return pm_log_softmax(b, x, axes);
    case 2:
        return pm_softplus(b, x);
    case 3:
        return pm_log1p(b, pm_affine(b, pm_expm1(b, x), 0.9, 0));
    case 4:
        return pm_standardise(b, pm_gelu(b, x, axes & 1), axes, 0.1);
    default: {
        pm_value scale = random_input(t, type, PM_SHAPE(1, 2, 1));
        pm_value bias = random_input(t, type, PM_SHAPE(1, 2, 1));
        pm_batch_norm norm = pm_normalise_batch(b, x, scale, bias, 5, 0.01);
        return pm_add(b, norm.y, norm.variance);
    }
    }
}

static pm_value second_order(trial *t, pumice_type type)
{
    pm_value inner = t->seed % 2 ? convolution(t, type) : formulas(t, type), gradient;
    pm_differentiate(t->b, pm_unary(t->b, PM_OP_SIN, inner), NULL, t->inputs, 1, &gradient);
    return gradient;
}

static const struct {
    const char *name;
    graph *build;
    int cases, on_gpu; // the first so many
} kinds[] = {
    {"views", views, 1500, 3},
    {"diagonal", diagonal, 1, 1},
    {"products", products, 800, 3},
    {"convolution", convolution, 100, 4},
    {"pooling", pooling, 60, 2},
    {"many_axes", many_axes, 1, 0},
    {"reductions", reductions, 60, 4},
    {"scans", scans, 30, 2},
    {"maps", maps, 69, 23},
    {"slices", slices, 60, 1},
    {"gathers", gathers, 40, 4},
    {"scatters", scatters, 50, 5},
    {"formulas", formulas, 36, 6},
    {"second_order", second_order, 12, 1},
};

static int scaled(int cases)
{
    const char *rounds = getenv("PUMICE_GRADIENT_ROUNDS");
    return rounds ? cases * (int)strtol(rounds, NULL, 10) : cases;
}

const char *gradient_kind_name(size_t kind)
{
    return kind < PM_COUNT(kinds) ? kinds[kind].name : NULL;
}

int gradient_cases(size_t kind)
{
    return scaled(kinds[kind].cases);
}

void pose_gradient(gradient_problem *p, size_t kind, int seed, pumice_type type)
{
    trial *t = &p->t;
    trial_begin(t, (uint64_t)seed);
    pm_value y = kinds[kind].build(t, type), variables[MOST_INPUTS], gradients[MOST_INPUTS];
    p->variable_count = 0;
    for (size_t i = 0; i < t->input_count; i++) {
        variables[p->variable_count] = t->inputs[i];
        p->variables[p->variable_count] = i;
        p->variable_count += t->inputs[i]->type == type;
    }
    pm_value weights = random_input(t, type, &y->shape);
    pm_differentiate(t->b, y, weights, variables, p->variable_count, gradients);
    for (size_t k = 0; k < p->variable_count; k++)
        gradients[k] = pm_merge_axes(t->b, gradients[k], 0, pm_rank(gradients[k]));
    // Errors count against the largest element. Where all cancel, this stands for the terms' size.
    gradients[p->variable_count] = pm_full(t->b, type, PM_SHAPE(1), 0.01);
    p->gradient = pm_concat(t->b, gradients, p->variable_count + 1, 0);
    p->loss = pm_reduce(t->b, PM_OP_ADD, pm_mul(t->b, y, weights), pm_axis_range(0, pm_rank(y)));
    if (trial_expect(t, p->gradient))
        fail_msg("%s %d: %s", kinds[kind].name, seed, t->err.message);
}

void check_gradients_on(pm_backend *backend, bool gpu)
{
    for (size_t kind = 0; kind < PM_COUNT(kinds); kind++) {
        int cases = gpu ? kinds[kind].on_gpu : (int)pm_min(kinds[kind].cases, 200);
        for (int seed = 0; seed < scaled(cases); seed++) {
            gradient_problem p;
            pose_gradient(&p, kind, seed, PUMICE_FLOAT32);
            p.t.tolerance = 1e-4;
            pm_compile_options options = {.specialise = seed % 2};
            if (trial_run(&p.t, backend, PUMICE_PRECISION_FP32, &options, false, NULL)) {
                trial_explain(&p.t, backend, PUMICE_PRECISION_FP32);
                fail_msg("%s %d", kinds[kind].name, seed);
            }
            pm_arena_release(&p.t.arena);
        }
    }
}
