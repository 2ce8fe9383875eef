#include "support/random_graphs.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"

static const pumice_type f32 = PUMICE_FLOAT32;

static pm_shape random_shape(trial *t, int rank, int64_t most)
{
    pm_shape shape = {.rank = rank};
    int long_axis = (int)draw(t, 0, rank - 1);
    for (int d = 0; d < rank; d++) {
        shape.dims[d] = d == long_axis ? 1 : draw(t, 1, 9);
        most /= shape.dims[d];
    }
    shape.dims[long_axis] = draw(t, 1, pm_max(2, draw(t, 0, 3) ? pm_min(most, 70) : most));
    return shape;
}

static pm_value random_view(trial *t, pm_value x)
{
    int axis = (int)draw(t, 0, pm_rank(x) - 1);
    int64_t before = draw(t, 0, 3), after = draw(t, 0, 3);
    switch (draw(t, 0, 4)) {
    case 0:
        return pm_move_axis(t->b, x, axis, (int)draw(t, 0, pm_rank(x) - 1));
    case 1:
        return pm_reverse(t->b, x, axis);
    case 2:
        return pm_pad(t->b, x, axis, before, after, (pm_scalar){.f = 0.25 * (double)before});
    case 3:
        return pm_strided_slice(t->b, x, axis, 0, (pm_dim(x, axis) + 1) / 2, 2);
    default:
        return x;
    }
}

static pm_value random_operand(trial *t, int64_t most)
{
    pm_shape shape = random_shape(t, (int)draw(t, 1, 4), most);
    pm_value x = random_view(t, random_input(t, f32, &shape));
    return random_view(t, draw(t, 0, 1) ? x : pm_affine(t->b, x, 1.5, 0.5));
}

pm_value random_map(trial *t)
{
    pm_value x = random_operand(t, 40000);
    pm_shape thin = x->shape;
    for (int d = 0; d < thin.rank; d++)
        thin.dims[d] = draw(t, 0, 1) ? thin.dims[d] : 1;
    pm_value y = pm_sub(t->b, random_input(t, f32, &thin), x);
    pm_value index = pm_index(t->b, PUMICE_INT32, &x->shape, (int)draw(t, 0, thin.rank - 1));
    pm_value odd = pm_cast(t->b, pm_with(t->b, PM_OP_AND, index, 1), PUMICE_BOOL);
    return random_view(t, pm_select(t->b, odd, y, pm_unary(t->b, PM_OP_TANH, y)));
}

pm_value random_rows(trial *t)
{
    pm_value x = random_operand(t, 60000);
    uint32_t axes = (uint32_t)draw(t, 1, (1 << pm_rank(x)) - 1);
    switch (draw(t, 0, 4)) {
    case 0:
        return pm_softmax(t->b, x, axes);
    case 1:
        return pm_standardise(t->b, x, axes, 0.1);
    case 2:
        return pm_mean(t->b, pm_unary(t->b, PM_OP_ABS, x), axes);
    case 3:
        return pm_arg_extreme(t->b, PM_OP_MAX, x, (int)draw(t, 0, pm_rank(x) - 1), axes & 1);
    default:
        return pm_reduce(t->b, PM_OP_MIN, x, axes);
    }
}

pm_value random_indexing(trial *t)
{
    pm_value x = random_operand(t, 8000);
    int axis = (int)draw(t, 0, pm_rank(x) - 1);
    pumice_type index_type = draw(t, 0, 1) ? PUMICE_INT32 : PUMICE_INT64;
    pm_indexing along = {{0, 1, 2, 3}};
    along.from[axis] = PM_BY_INDEX(0);
    switch (draw(t, 0, 4)) {
    case 0:
        return random_view(t, pm_take(t->b, x, random_input(t, index_type, PM_SHAPE(7)), axis));
    case 1:
        return pm_take_along(t->b, x, random_input(t, index_type, &x->shape), axis);
    case 2: {
        pm_value indices = random_input(t, index_type, &x->shape);
        pm_op op = (const pm_op[]){PM_OP_ADD, PM_OP_MAX, PM_OP_REPLACE}[draw(t, 0, 2)];
        return pm_scatter(t->b, op, x, random_input(t, f32, &x->shape), &indices, 1, &along);
    }
    case 3:
        return pm_scan(t->b, PM_OP_ADD, x, axis);
    default:
        return pm_sort(t->b, x, axis, axis & 1, draw(t, 1, pm_dim(x, axis)));
    }
}

// Any of a bias, a residual, a clamp and a function, as follow products and windows.
static pm_value random_epilogue(trial *t, pm_value y, int channel_axis)
{
    pm_value bias = random_weights(t, f32, PM_SHAPE(pm_dim(y, channel_axis)));
    if (draw(t, 0, 2))
        y = pm_add(t->b, y, pm_align(t->b, bias, pm_rank(y), channel_axis));
    if (draw(t, 0, 2) == 0) {
        pm_shape stored = pm_move_axis(t->b, y, channel_axis, pm_rank(y) - 1)->shape;
        pm_value residual = random_input(t, f32, &stored);
        y = pm_add(t->b, pm_move_axis(t->b, residual, pm_rank(y) - 1, channel_axis), y);
    }
    switch (draw(t, 0, 4)) {
    case 0:
        return pm_with(t->b, PM_OP_MAX, y, 0);
    case 1:
        return pm_clamp(t->b, y, -1, 6);
    case 2:
        return pm_mul(t->b, y, pm_unary(t->b, PM_OP_SIGMOID, y));
    default:
        return y;
    }
}

pm_value random_product(trial *t)
{
    int64_t batch = draw(t, 0, 2) ? 1 : 3, m = draw(t, 0, 4) ? draw(t, 1, 50) : 1;
    int64_t n = draw(t, 1, 140), k = draw(t, 0, 9) ? draw(t, 1, 70) : draw(t, 900, 2400);
    m = k > 100 ? m % 15 + 1 : m;
    bool turn_x = draw(t, 0, 3) == 0, turn_y = draw(t, 0, 1);
    m = turn_x && m % 2 ? (m + 3) / 4 * 4 : m; // whole vectors along M
    pm_value x = random_input(t, f32, turn_x ? PM_SHAPE(batch, k, m) : PM_SHAPE(batch, m, k));
    batch = draw(t, 0, 1) ? batch : 1;
    pumice_type type = draw(t, 0, 4) ? f32 : PUMICE_FLOAT16;
    pm_value y = (draw(t, 0, 1) ? random_weights : random_input)(
        t, type, turn_y ? PM_SHAPE(batch, n, k) : PM_SHAPE(batch, k, n));
    x = turn_x ? pm_move_axis(t->b, x, 1, 2) : x;
    y = pm_cast(t->b, turn_y ? pm_move_axis(t->b, y, 1, 2) : y, f32);
    if (draw(t, 0, 3) == 0)
        x = pm_unary(t->b, PM_OP_ABS, x);
    y = random_epilogue(t, pm_matmul(t->b, x, y), 2);
    return draw(t, 0, 3) ? y : pm_move_axis(t->b, y, 1, 2);
}

static pm_window random_window(trial *t, pm_shape *shape)
{
    pm_window window = {.rank = draw(t, 0, 3) ? 2 : (int)draw(t, 1, 3)};
    shape->rank = 2 + window.rank;
    for (int d = 0; d < window.rank; d++) {
        window.kernel[d] = draw(t, 0, 1) ? 3 : draw(t, 1, 5);
        window.stride[d] = draw(t, 0, 1) ? 1 : draw(t, 1, 3);
        window.dilation[d] = draw(t, 0, 4) ? 1 : 2;
        int64_t reach = (window.kernel[d] - 1) * window.dilation[d] + 1;
        window.pad[d] = draw(t, 0, reach / 2);
        shape->dims[2 + d] = reach + draw(t, 0, window.rank == 3 ? 2 : 12);
        window.output[d] = (shape->dims[2 + d] + 2 * window.pad[d] - reach) / window.stride[d] + 1;
    }
    return window;
}

// An input of this shape, with its channels last in memory or first.
static pm_value random_image(trial *t, pumice_type type, const pm_shape *shape, bool channels_last)
{
    if (!channels_last)
        return random_input(t, type, shape);
    pm_shape stored = *shape;
    for (int d = 1; d < shape->rank; d++)
        stored.dims[d] = shape->dims[d + 1 < shape->rank ? d + 1 : 1];
    return pm_move_axis(t->b, random_input(t, type, &stored), shape->rank - 1, 1);
}

static pm_value convolve(trial *t, int64_t groups, int64_t inputs, int64_t outputs)
{
    pm_shape shape = {.dims = {draw(t, 1, 2), groups * inputs}};
    pm_window window = random_window(t, &shape);
    pm_shape filter = {shape.rank, {groups * outputs, inputs}};
    memcpy(filter.dims + 2, window.kernel, sizeof(window.kernel));
    pm_value x = random_image(t, f32, &shape, draw(t, 0, 3));
    pm_value y = pm_convolve(t->b, x, random_weights(t, f32, &filter), groups, &window);
    y = random_epilogue(t, y, 1);
    return draw(t, 0, 3) ? pm_move_axis(t->b, y, 1, shape.rank - 1) : y;
}

pm_value random_convolution(trial *t)
{
    int64_t groups = draw(t, 0, 3) ? 1 : draw(t, 2, 3), inputs = draw(t, 1, 20);
    return convolve(t, groups, inputs, draw(t, 1, 40 / groups));
}

pm_value random_depthwise(trial *t)
{
    return convolve(t, draw(t, 2, 80), 1, 1);
}

pm_value random_pooling(trial *t)
{
    pm_shape shape = {.dims = {2, draw(t, 1, 80)}};
    pm_window window = random_window(t, &shape);
    pm_value x = random_image(t, f32, &shape, draw(t, 0, 3));
    pm_value y = pm_reduce_windows(t->b, draw(t, 0, 1) ? PM_OP_MAX : PM_OP_ADD, x, &window);
    return pm_move_axis(t->b, random_epilogue(t, y, 1), 1, shape.rank - 1);
}

pm_value random_softmax(trial *t)
{
    pm_shape shape = random_shape(t, (int)draw(t, 1, 4), 60000);
    pm_value logits = pm_affine(t->b, random_input(t, f32, &shape), 4, 0);
    return pm_softmax(t->b, logits, 1U << draw(t, 0, shape.rank - 1));
}

// A square convolution that keeps the size, or halves it with a stride of 2.
static pm_value layer(trial *t, pm_value x, int64_t outputs, int64_t side, int64_t stride,
                      int64_t groups)
{
    pm_window window = {2, {side, side}, {stride, stride}, {1, 1}, {side / 2, side / 2}};
    for (int d = 0; d < 2; d++)
        window.output[d] = (pm_dim(x, 2 + d) - 1) / stride + 1;
    int64_t inputs = pm_dim(x, 1) / groups;
    pm_value weights = random_weights(t, f32, PM_SHAPE(outputs, inputs, side, side));
    weights = pm_affine(t->b, weights, 2 / sqrt((double)(inputs * side * side)), 0);
    return pm_convolve(t->b, x, weights, groups, &window);
}

static pm_value random_feature_map(trial *t, int64_t channels)
{
    int64_t batch = draw(t, 0, 3) ? 1 : 2, height = draw(t, 4, 14), width = draw(t, 4, 14);
    return random_input(t, f32, PM_SHAPE(batch, channels, height, width));
}

pm_value random_aligned_convolution(trial *t)
{
    pm_value x = random_feature_map(t, 16 * draw(t, 1, 8));
    int64_t outputs = 16 * draw(t, 1, 8), side = pm_dim(x, 1) * outputs > 4096 ? 1 : 3;
    side = draw(t, 0, 2) ? side : 1;
    pm_value y = random_epilogue(t, layer(t, x, outputs, side, draw(t, 0, 2) ? 1 : 2, 1), 1);
    return draw(t, 0, 3) ? pm_move_axis(t->b, y, 1, 3) : y;
}

pm_value random_aligned_product(trial *t)
{
    int64_t m = 16 * draw(t, 1, 6), n = 16 * draw(t, 1, 8), k = 16 * draw(t, 1, 24);
    pm_value x = random_input(t, f32, PM_SHAPE(m, k));
    pm_value y = (draw(t, 0, 2) ? random_weights : random_input)(t, f32, PM_SHAPE(k, n));
    return random_epilogue(t, pm_matmul(t->b, x, y), 1);
}

pm_value random_block(trial *t)
{
    int64_t channels = 8 * draw(t, 2, 4), wide = 16 * draw(t, 1, 4);
    pm_value x = random_feature_map(t, draw(t, 0, 1) ? 3 : channels);
    x = pm_with(t->b, PM_OP_MAX, layer(t, x, channels, 3, draw(t, 1, 2), 1), 0);
    pm_value y = random_epilogue(t, layer(t, x, wide, 1, 1, 1), 1);
    y = random_epilogue(t, layer(t, y, wide, 3, 1, draw(t, 0, 1) ? wide : 1), 1);
    y = pm_add(t->b, layer(t, y, channels, 1, 1, 1), x);
    return draw(t, 0, 1) ? y : pm_mean(t->b, y, pm_axis_range(2, 4));
}

pm_value random_square_convolution(trial *t)
{
    int64_t inputs = draw(t, 24, 40), outputs = draw(t, 24, 70), pad = draw(t, 0, 2);
    pm_shape shape = {4, {draw(t, 1, 2), inputs, draw(t, 5, 12), draw(t, 6, 24)}};
    pm_window window = {2,      {3, 3},   {1, 1},
                        {1, 1}, {pad, 1}, {shape.dims[2] + 2 * pad - 2, shape.dims[3]}};
    pm_value x = random_image(t, f32, &shape, draw(t, 0, 3));
    if (draw(t, 0, 3) == 0) {
        x = pm_pad(t->b, x, 3, 1, 1, (pm_scalar){.f = 0.5});
        window.pad[1] = 0;
    }
    pm_value weights = random_weights(t, f32, PM_SHAPE(outputs, inputs, 3, 3));
    pm_value y = random_epilogue(t, pm_convolve(t->b, x, weights, 1, &window), 1);
    return draw(t, 0, 3) ? pm_move_axis(t->b, y, 1, 3) : y;
}

pm_value random_transposed_convolution(trial *t)
{
    int64_t groups = draw(t, 1, 2), inputs = draw(t, 1, 9);
    pm_shape shape = {.dims = {1, groups * inputs}};
    pm_window window = random_window(t, &shape);
    pm_shape filter = {shape.rank, {groups * inputs, draw(t, 1, 20)}};
    for (int d = 0; d < window.rank; d++) {
        int64_t output = shape.dims[2 + d];
        shape.dims[2 + d] = window.output[d];
        window.output[d] = output;
        filter.dims[2 + d] = window.kernel[d];
    }
    pm_value x = random_image(t, f32, &shape, draw(t, 0, 1));
    pm_value weights = random_weights(t, f32, &filter);
    return random_epilogue(t, pm_convolve_transposed(t->b, x, weights, groups, &window), 1);
}

pm_value random_coded_product(trial *t)
{
    static const pumice_type types[] = {PUMICE_INT8, PUMICE_UINT8, PUMICE_INT4, PUMICE_UINT4};
    pumice_type type = types[draw(t, 0, 3)];
    int64_t groups = draw(t, 0, 1) ? 1 : draw(t, 2, 9), depth = draw(t, 200, 300) / groups;
    int64_t m = draw(t, 0, 1) ? 1 : draw(t, 2, 14), n = draw(t, 90, 170);
    pm_value codes =
        pm_cast(t->b, random_weights(t, type, PM_SHAPE(n, groups, depth)), PUMICE_INT32);
    pm_value zeros = pm_cast(t->b, random_weights(t, type, PM_SHAPE(n, groups, 1)), PUMICE_INT32);
    pm_value values = pm_cast(t->b, draw(t, 0, 2) ? pm_sub(t->b, codes, zeros) : codes, f32);
    pm_value weights = pm_mul(t->b, values, random_weights(t, f32, PM_SHAPE(n, groups, 1)));
    weights = pm_move_axis(t->b, pm_merge_axes(t->b, weights, 1, 2), 0, 1);
    pm_value x = random_input(t, f32, PM_SHAPE(m, groups * depth));
    return random_epilogue(t, pm_matmul(t->b, pm_with(t->b, PM_OP_MUL, x, 0.01), weights), 1);
}

static pm_value less_zero_point(trial *t, pm_value x)
{
    return pm_with(t->b, PM_OP_SUB, pm_cast(t->b, x, PUMICE_INT32), (double)draw(t, -128, 255));
}

pm_value random_integer_convolution(trial *t)
{
    bool depthwise = draw(t, 0, 2) == 0;
    int64_t inputs = draw(t, 1, 24), outputs = depthwise ? inputs : draw(t, 2, 40);
    pm_shape shape = {.dims = {1, inputs}};
    pm_window window = random_window(t, &shape);
    pm_shape filter = {shape.rank, {outputs, depthwise ? 1 : inputs}};
    memcpy(filter.dims + 2, window.kernel, sizeof(window.kernel));
    pm_value x = less_zero_point(t, random_image(t, PUMICE_UINT8, &shape, draw(t, 0, 3)));
    pm_value weights = (draw(t, 0, 3) ? random_weights : random_input)(t, PUMICE_INT8, &filter);
    weights = less_zero_point(t, weights);
    // These no longer fit 16 bits.
    if (draw(t, 0, 5) == 0)
        weights = pm_with(t->b, PM_OP_MUL, weights, 1000);
    pm_value y = pm_convolve(t->b, x, weights, depthwise ? inputs : 1, &window);
    return pm_move_axis(t->b, y, 1, shape.rank - 1);
}

// Each gives values near those that it takes, so that any can follow any other.
static pm_value random_link(trial *t, pm_value x, pm_value start)
{
    static const pm_op functions[] = {PM_OP_SIGMOID, PM_OP_TANH, PM_OP_ERF, PM_OP_ABS};
    static const pm_op operations[] = {PM_OP_ADD, PM_OP_SUB, PM_OP_MUL, PM_OP_MIN, PM_OP_MAX};
    pm_op op = operations[draw(t, 0, 4)];
    pm_shape thin = {2, {draw(t, 0, 1) ? pm_dim(x, 0) : 1, draw(t, 0, 1) ? pm_dim(x, 1) : 1}};
    switch (draw(t, 0, 6)) {
    case 0:
        return pm_unary(t->b, functions[draw(t, 0, 3)], x);
    case 1:
        return pm_with(t->b, PM_OP_DIV, x, 1.25);
    case 2:
        return pm_binary(t->b, op, x, start);
    case 3:
        return pm_binary(t->b, op, random_weights(t, f32, &thin), x);
    case 4:
        return pm_binary(t->b, op, x, random_weights(t, f32, &thin));
    default:
        return pm_with(t->b, op, x, op == PM_OP_MAX ? -0.25 : 0.75);
    }
}

pm_value random_chain(trial *t)
{
    pm_shape shape = random_shape(t, 2, 3000);
    pm_value start = random_input(t, f32, &shape), x = start;
    if (draw(t, 0, 1)) {
        double low = draw(t, 0, 1) ? -128 : -200, high = draw(t, 0, 1) ? 127 : 200;
        pm_value steps = pm_unary(t->b, PM_OP_ROUND, pm_with(t->b, PM_OP_MUL, x, 256));
        steps = pm_clamp(t->b, pm_with(t->b, PM_OP_ADD, steps, 3), low, high);
        pm_value codes = pm_cast(t->b, steps, draw(t, 0, 2) ? PUMICE_INT8 : PUMICE_INT32);
        x = pm_with(t->b, PM_OP_MUL, pm_with(t->b, PM_OP_SUB, pm_cast(t->b, codes, f32), 3), 0.01);
    }
    for (int64_t left = draw(t, 1, 10); left > 0; left--)
        x = random_link(t, x, start);
    return pm_add(t->b, x, start);
}

pm_value random_attention(trial *t)
{
    pm_builder *b = t->b;
    int64_t heads = draw(t, 1, 3), length = draw(t, 2, 150), width = 2 * draw(t, 2, 32);
    pm_value x = random_input(t, f32, PM_SHAPE(length, 8));
    pm_value all = pm_matmul(
        b, x, pm_affine(b, random_weights(t, f32, PM_SHAPE(8, 3 * heads * width)), 0.5, 0));
    pm_value parts[3];
    for (int p = 0; p < 3; p++)
        parts[p] = pm_move_axis(
            b, pm_pick(b, pm_reshape(b, all, PM_SHAPE(length, 3, heads, width)), 1, p), 1, 0);
    pm_value queries = pm_affine(b, parts[0], draw(t, 0, 1) ? 0.25 : 1, 0);
    pm_value scores = pm_matmul(b, queries, pm_move_axis(b, parts[1], 1, 2));
    if (draw(t, 0, 1))
        scores = pm_add(b, scores, random_input(t, f32, PM_SHAPE(length)));
    return pm_matmul(b, pm_softmax(b, scores, 1U << 2), parts[2]);
}
