// Quantising and dequantising, and the standard operators that do just that.
#include "ops/quantise.h"

#include <inttypes.h>

#include "ops/casts.h"

pm_quantisation pm_quantisation_inputs(const pm_node *node, size_t scale, int axis)
{
    return (pm_quantisation){
        .scale = pm_input(node, scale), .zero = pm_input(node, scale + 1), .axis = axis};
}

pm_value pm_along_axis(pm_builder *b, pm_value parameter, pm_value x, int axis)
{
    if (pm_count(parameter) == 1)
        return pm_reshape(b, parameter, PM_SCALAR_SHAPE);
    pm_value aligned = parameter;
    if (pm_rank(parameter) == 1)
        aligned = pm_align(b, parameter, pm_rank(x), pm_axis(b, axis, pm_rank(x)));
    for (int back = 1; back <= pm_rank(aligned); back++) {
        int64_t size = pm_dim(aligned, -back);
        if (back > pm_rank(x) || (size != 1 && size != pm_dim(x, -back)))
            return pm_invalid(b, "a scale or zero point of shape %s does not fit axis %d of %s",
                              pm_shape_text(&parameter->shape).text, axis,
                              pm_shape_text(&x->shape).text);
    }
    return aligned;
}

// A tensor with its scale and zero point, in shapes that broadcast.
typedef struct lined_up {
    pm_value x, scale, zero;
    int split_axis; // made into blocks and their elements, or -1
    int64_t length; // of that axis before
} lined_up;

static lined_up line_up(pm_builder *b, pm_value x, const pm_quantisation *q)
{
    lined_up l = {.x = x, .split_axis = -1};
    pm_expect_float(b, q->scale, "the scale");
    if (q->block <= 0 || pm_count(q->scale) == 1) {
        l.scale = pm_along_axis(b, q->scale, x, q->axis);
        l.zero = q->zero ? pm_along_axis(b, q->zero, x, q->axis) : NULL;
        return l;
    }

    int axis = l.split_axis = pm_axis(b, q->axis, pm_rank(x));
    l.length = pm_dim(x, axis);
    int64_t block = pm_max(1, pm_min(q->block, l.length));
    pm_shape blocks = x->shape;
    blocks.dims[axis] = pm_ceil_div(l.length, block);
    pm_expect_shape(b, q->scale, "the scale", &blocks);
    pm_value whole_blocks = pm_slice(b, x, axis, 0, blocks.dims[axis] * block);
    l.x = pm_split_axis(b, whole_blocks, axis, blocks.dims[axis], block);
    l.scale = pm_unsqueeze(b, q->scale, 2U << axis);
    if (q->zero)
        l.zero = pm_unsqueeze(b, pm_broadcast(b, q->zero, &blocks), 2U << axis);
    return l;
}

static pm_value join_blocks(pm_builder *b, const lined_up *l, pm_value result)
{
    if (l->split_axis < 0)
        return result;
    return pm_slice(b, pm_merge_axes(b, result, l->split_axis, 2), l->split_axis, 0, l->length);
}

// In float32 at least, which holds every code of up to 16 bits.
static pumice_type working_type(pm_value x)
{
    return x->type == PUMICE_FLOAT64 ? PUMICE_FLOAT64 : PUMICE_FLOAT32;
}

static pm_value decode(pm_builder *b, pm_value codes, const pm_quantisation *q, pumice_type type)
{
    lined_up l = line_up(b, codes, q);
    pumice_type wide = working_type(q->scale);
    pm_value real = pm_cast(b, l.x, wide);
    if (l.zero)
        real = pm_sub(b, real, pm_cast(b, l.zero, wide));
    real = pm_mul(b, real, pm_cast(b, l.scale, wide));
    return join_blocks(b, &l, pm_cast(b, real, type));
}

pm_value pm_dequantise(pm_builder *b, pm_value codes, const pm_quantisation *q)
{
    return decode(b, codes, q, q->scale->type);
}

// x / scale + zero, not yet cast. The quotient is rounded to `precision`, and then to an integer
// within the range of `type` if that is no float.
static pm_value encode(pm_builder *b, pm_value x, const pm_quantisation *q, pumice_type precision,
                       pumice_type type)
{
    lined_up l = line_up(b, x, q);
    pumice_type wide = working_type(q->scale);
    pm_value numerator = pm_cast(b, l.x, wide);
    pm_value steps = pm_div(b, numerator, pm_cast(b, l.scale, wide));
    steps = pm_cast(b, pm_cast(b, steps, precision), wide);

    bool integral = !pm_type_is_float(type);
    if (integral)
        steps = pm_unary(b, PM_OP_ROUND, steps);
    if (l.zero)
        steps = pm_add(b, steps, pm_cast(b, l.zero, wide));
    if (integral)
        steps = pm_clamp_to_type(b, steps, type);
    return join_blocks(b, &l, steps);
}

pm_value pm_quantise(pm_builder *b, pm_value x, const pm_quantisation *q, pumice_type type)
{
    return pm_cast(b, encode(b, x, q, working_type(q->scale), type), type);
}

pm_value pm_quantise_dynamically(pm_builder *b, pm_value x, pm_quantisation *q)
{
    pm_expect_float(b, x, "the input");
    uint32_t all = pm_axis_range(0, pm_rank(x));
    pm_value wide = pm_cast(b, x, PUMICE_FLOAT32);
    pm_value low = pm_with(b, PM_OP_MIN, pm_reduce(b, PM_OP_MIN, wide, all), 0);
    pm_value high = pm_with(b, PM_OP_MAX, pm_reduce(b, PM_OP_MAX, wide, all), 0);
    pm_value range = pm_sub(b, high, low);
    pm_value step = pm_with(b, PM_OP_DIV, range, UINT8_MAX);
    pm_value flat = pm_with(b, PM_OP_EQUAL, range, 0);
    pm_value scale = pm_select(b, flat, pm_number(b, PUMICE_FLOAT32, 1), step);

    *q = (pm_quantisation){.scale = pm_reshape(b, scale, PM_SCALAR_SHAPE)};
    pm_value zero = pm_quantise(b, pm_unary(b, PM_OP_NEG, low), q, PUMICE_UINT8);
    q->zero = pm_reshape(b, zero, PM_SCALAR_SHAPE);
    return pm_quantise(b, wide, q, PUMICE_UINT8);
}

static pm_quantisation read_quantisation(pm_builder *b, const pm_node *node)
{
    int64_t axis = pm_attr_int(b, node, "axis", 1);
    pm_quantisation q = pm_quantisation_inputs(node, 1, 0);
    q.block = pm_attr_int(b, node, "block_size", 0);
    if (q.block < 0)
        pm_invalid(b, "block_size is negative: %" PRId64, q.block);
    // The default axis need not exist when there is one scale.
    if (pm_count(q.scale) != 1)
        q.axis = pm_axis(b, axis, pm_rank(pm_input(node, 0)));
    return q;
}

// A type attribute whose 0 stands for `fallback`.
static pumice_type optional_type(pm_builder *b, const pm_node *node, const char *name,
                                 pumice_type fallback)
{
    return pm_attr_int(b, node, name, 0) ? pm_attr_type(b, node, name, fallback) : fallback;
}

static pm_value lower_quantize(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    pm_quantisation q = read_quantisation(b, node);
    pumice_type type = optional_type(b, node, "output_dtype", q.zero ? q.zero->type : PUMICE_UINT8);
    if (q.zero && q.zero->type != type)
        return pm_invalid(b, "output_dtype is %s, but the zero point is %s", pumice_type_name(type),
                          pumice_type_name(q.zero->type));
    pumice_type usual = x->type == q.scale->type ? x->type : PUMICE_FLOAT32;
    pm_value steps = encode(b, x, &q, optional_type(b, node, "precision", usual), type);
    bool saturates = pm_attr_int(b, node, "saturate", 1);
    return saturates ? pm_cast_saturating(b, steps, type) : pm_cast(b, steps, type);
}

static pm_value lower_dequantize(pm_builder *b, const pm_node *node)
{
    pm_quantisation q = read_quantisation(b, node);
    return decode(b, pm_input(node, 0), &q, optional_type(b, node, "output_dtype", q.scale->type));
}

static pm_value lower_dynamic_quantize(pm_builder *b, const pm_node *node)
{
    pm_quantisation q;
    pm_value codes = pm_quantise_dynamically(b, pm_input(node, 0), &q);
    pm_set_output(node, 1, q.scale);
    pm_set_output(node, 2, q.zero);
    return codes;
}

static const pm_operator operators[] = {
    {"QuantizeLinear", .since = 10, .inputs = {2, 3}, .lower = lower_quantize},
    {"DequantizeLinear", .since = 10, .inputs = {2, 3}, .lower = lower_dequantize},
    {"DynamicQuantizeLinear", .since = 11, .inputs = {1, 1}, .lower = lower_dynamic_quantize},
};

PM_DEFINE_FAMILY(quantise, "", operators);

// ONNX Runtime's own copies took 16-bit and 4-bit codes before the standard did.
static const pm_operator microsoft_operators[] = {
    {"QuantizeLinear", .since = 1, .inputs = {2, 3}, .lower = lower_quantize},
    {"DequantizeLinear", .since = 1, .inputs = {2, 3}, .lower = lower_dequantize},
};

PM_DEFINE_FAMILY(microsoft_quantise, "com.microsoft", microsoft_operators);
