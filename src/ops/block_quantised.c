// ONNX Runtime's operators for weights of a few bits, with a scale for each block.
#include <inttypes.h>

#include "ops/formulas.h"
#include "ops/quantise.h"

static int read_bits(pm_builder *b, const pm_node *node)
{
    int64_t bits = pm_attr_int(b, node, "bits", 4);
    if (bits == 2 || bits == 4 || bits == 8)
        return (int)bits;
    pm_unsupported(b, "codes of %" PRId64 " bits are not supported", bits);
    return 8;
}

// The codes packed in the bytes of the last axis, lowest bits first.
static pm_value unpack_bytes(pm_builder *b, pm_value bytes, int bits)
{
    int rank = pm_rank(bytes), per_byte = 8 / bits;
    if (bytes->type != PUMICE_UINT8 || rank == 0)
        return pm_invalid(b, "packed codes must be an array of uint8");
    if (bits == 8)
        return bytes;
    if (bytes->kind == PM_CONSTANT) {
        pm_shape shape = bytes->shape;
        shape.dims[rank - 1] *= per_byte;
        return pm_retype_constant(b, bytes, bits == 4 ? PUMICE_UINT4 : PUMICE_UINT2, &shape);
    }
    pm_value shifts = pm_cast(b, pm_affine(b, pm_iota(b, per_byte, 1, 0), bits, 0), PUMICE_UINT8);
    pm_value shifted = pm_binary(b, PM_OP_SHIFT_RIGHT, pm_unsqueeze(b, bytes, 1U << rank), shifts);
    return pm_merge_axes(b, pm_with(b, PM_OP_AND, shifted, (1 << bits) - 1), rank - 1, 2);
}

// The zero points of packed codes, for scales of this shape. They are packed too, each row from a
// new byte, unless they are floats. By default they lie in the middle of the codes.
static pm_value zero_points(pm_builder *b, pm_value given, const pm_shape *shape, int bits)
{
    if (!given)
        return pm_integer(b, PUMICE_UINT8, 1 << (bits - 1));
    if (pm_type_is_float(given->type) || shape->rank == 0)
        return pm_reshape(b, given, shape);
    int last = shape->rank - 1;
    pm_shape packed = *shape;
    packed.dims[last] = pm_ceil_div(shape->dims[last], 8 / bits);
    pm_value codes = unpack_bytes(b, pm_reshape(b, given, &packed), bits);
    return pm_slice(b, codes, last, 0, shape->dims[last]);
}

// The weights are [N, blocks, block]. K stays as those two axes, so a scale is a plain broadcast.
static pm_value lower_matmul_nbits(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), groups = pm_input(node, 4), bias = pm_input(node, 5);
    int64_t depth = pm_attr_size(b, node, "K"), columns = pm_attr_size(b, node, "N");
    int64_t block = pm_attr_size(b, node, "block_size"), blocks = pm_ceil_div(depth, block);
    int bits = read_bits(b, node), last = pm_rank(x) - 1;
    if (pm_attr_int(b, node, "weight_prepacked", 0))
        return pm_unsupported(b, "weights that are packed for one kind of GPU are not supported");
    if (last < 0 || pm_dim(x, -1) != depth)
        return pm_invalid(b, "the input has shape %s, but K is %" PRId64,
                          pm_shape_text(&x->shape).text, depth);

    const pm_shape *per_block = PM_SHAPE(columns, blocks);
    const pm_shape *per_code = PM_SHAPE(columns, blocks, block);
    pm_value codes = pm_reshape(b, unpack_bytes(b, pm_input(node, 1), bits), per_code);
    pm_value scale = pm_reshape(b, pm_input(node, 2), per_block);
    pm_value zero = zero_points(b, pm_input(node, 3), per_block, bits);
    zero = pm_broadcast(b, zero, per_block);
    pm_quantisation q;
    if (groups) { // each position along K names its block
        pm_value whole = pm_slice(b, groups, 0, 0, blocks * block);
        pm_value owners = pm_reshape(b, whole, PM_SHAPE(blocks, block));
        scale = pm_take(b, scale, owners, 1);
        q = (pm_quantisation){.scale = scale, .zero = pm_take(b, zero, owners, 1)};
    } else {
        scale = pm_align(b, scale, 3, 0);
        q = (pm_quantisation){.scale = scale, .zero = pm_align(b, zero, 3, 0)};
    }
    pm_value weights = pm_dequantise(b, codes, &q);

    pm_value rows = pm_split_axis(b, pm_slice(b, x, last, 0, blocks * block), last, blocks, block);
    uint32_t summed = pm_axis_range(last + 1, last + 3);
    pm_value sums = pm_contract(b, pm_unsqueeze(b, rows, 1U << last), weights, summed);
    return pm_plus(b, pm_squeeze(b, sums, summed), bias);
}

// Gathers first and decodes after, so that only the rows that are wanted are decoded.
static pm_value lower_gather_block_quantized(pm_builder *b, const pm_node *node)
{
    pm_value codes = pm_input(node, 0), indices = pm_input(node, 1);
    pm_quantisation q = pm_quantisation_inputs(node, 2, 0);
    int axis = pm_axis(b, pm_attr_int(b, node, "gather_axis", 0), pm_rank(codes));
    q.axis = pm_axis(b, pm_attr_int(b, node, "quantize_axis", 1), pm_rank(codes));
    q.block = pm_attr_int(b, node, "block_size", 128);
    if (codes->type == PUMICE_UINT8) {
        int bits = read_bits(b, node);
        codes = unpack_bytes(b, codes, bits);
        q.zero = zero_points(b, q.zero, &q.scale->shape, bits);
    }
    if (q.block <= 0 || q.block > INT32_MAX)
        q.block = INT32_MAX;
    pm_shape per_block = codes->shape;
    per_block.dims[q.axis] = pm_ceil_div(pm_dim(codes, q.axis), q.block);

    int64_t size = pm_dim(codes, axis);
    pm_value rows = pm_wrap_negative(b, indices, size), scale_rows = rows;
    if (axis == q.axis) {
        scale_rows = pm_with(b, PM_OP_DIV, rows, (double)q.block);
        q.block = 0;
    } else if (axis < q.axis) {
        q.axis += pm_rank(indices) - 1;
    }
    q.scale = pm_take(b, pm_broadcast(b, q.scale, &per_block), scale_rows, axis);
    if (q.zero)
        q.zero = pm_take(b, pm_broadcast(b, q.zero, &per_block), scale_rows, axis);
    pm_value y = pm_dequantise(b, pm_take(b, codes, rows, axis), &q);

    // An index out of range gives zeros.
    pm_value clamped = pm_clamp(b, rows, 0, (double)(size - 1));
    pm_value inside = pm_align(b, pm_binary(b, PM_OP_EQUAL, rows, clamped), pm_rank(y), axis);
    return pm_select(b, inside, y, pm_number(b, y->type, 0));
}

static const pm_operator operators[] = {
    {"MatMulNBits", .since = 1, .inputs = {3, 6}, .lower = lower_matmul_nbits},
    {"GatherBlockQuantized", .since = 1, .inputs = {3, 4}, .lower = lower_gather_block_quantized},
};

PM_DEFINE_FAMILY(block_quantised, "com.microsoft", operators);
