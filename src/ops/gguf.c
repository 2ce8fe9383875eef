// DequantizePacked: GGUF's block formats. Each is scale * code + shift, with the code's bits in one
// or two runs of bytes. The formats that need a large codebook are not here.
#include <math.h>
#include <string.h>

#include "ops/operator.h"

// A run of bytes with several fields in each. The lowest fields of `group` bytes come first, then
// their next fields, and so on; then the next group of bytes.
typedef struct fields {
    int offset, bits, group;
} fields;

typedef struct factors {
    pm_value scale, shift; // float32 [blocks, parts of a block]; the shift may be NULL
} factors;

typedef struct format {
    const char *name;
    int elements, bytes;
    factors (*read_factors)(pm_builder *b, pm_value blocks);
    fields low, high;    // of the code; `high` has no bits in some formats
    int zero;            // comes off the code. Codes of 8 bits are signed instead.
    const int8_t *table; // what each code of 4 bits stands for, or NULL
} format;

// `blocks` is uint8 [blocks, bytes] throughout. Fields are uint32.
static pm_value read_bytes(pm_builder *b, pm_value blocks, int offset, int count)
{
    return pm_cast(b, pm_slice(b, blocks, 1, offset, count), PUMICE_UINT32);
}

static pm_value bits_at(pm_builder *b, pm_value x, int first, int count)
{
    return pm_with(b, PM_OP_AND, pm_with(b, PM_OP_SHIFT_RIGHT, x, first), (1 << count) - 1);
}

static pm_value join_bits(pm_builder *b, pm_value low, int low_bits, pm_value high)
{
    return pm_binary(b, PM_OP_OR, low, pm_with(b, PM_OP_SHIFT_LEFT, high, low_bits));
}

static pm_value read_fields(pm_builder *b, pm_value blocks, fields f, int count)
{
    int bytes = count * f.bits / 8;
    const pm_shape *groups = PM_SHAPE(pm_dim(blocks, 0), bytes / f.group, 1, f.group);
    pm_value run = pm_reshape(b, read_bytes(b, blocks, f.offset, bytes), groups);
    pm_value firsts = pm_affine(b, pm_iota(b, 8 / f.bits, 2, 0), f.bits, 0);
    pm_value shifted = pm_binary(b, PM_OP_SHIFT_RIGHT, run, pm_cast(b, firsts, PUMICE_UINT32));
    return pm_merge_axes(b, pm_with(b, PM_OP_AND, shifted, (1 << f.bits) - 1), 1, 3);
}

static pm_value real(pm_builder *b, pm_value x)
{
    return pm_cast(b, x, PUMICE_FLOAT32);
}

static pm_value signed_bytes(pm_builder *b, pm_value bytes)
{
    return real(b, pm_cast(b, bytes, PUMICE_INT8));
}

static pm_value read_uint16(pm_builder *b, pm_value blocks, int offset)
{
    pm_value low = read_bytes(b, blocks, offset, 1);
    return join_bits(b, low, 8, read_bytes(b, blocks, offset + 1, 1));
}

// Never by way of a subnormal float32, which a GPU may flush to zero.
static pm_value read_half(pm_builder *b, pm_value blocks, int offset)
{
    pm_value half = read_uint16(b, blocks, offset);
    pm_value fraction = bits_at(b, half, 0, 10), exponent = bits_at(b, half, 10, 5);
    pm_value special = pm_with(b, PM_OP_EQUAL, exponent, 31);
    pm_value rebiased = pm_with(b, PM_OP_ADD, exponent, 127 - 15);
    rebiased = pm_select(b, special, pm_integer(b, PUMICE_UINT32, 255), rebiased);
    pm_value wide = pm_with(b, PM_OP_SHIFT_LEFT, join_bits(b, fraction, 10, rebiased), 13);

    pm_value small = pm_with(b, PM_OP_EQUAL, exponent, 0);
    pm_value subnormal = pm_affine(b, real(b, fraction), ldexp(1, -24), 0);
    pm_value size = pm_select(b, small, subnormal, pm_bitcast(b, wide, PUMICE_FLOAT32));
    return pm_mul(b, size, pm_affine(b, real(b, bits_at(b, half, 15, 1)), -2, 1));
}

static factors half_scale(pm_builder *b, pm_value blocks)
{
    return (factors){.scale = read_half(b, blocks, 0)};
}

static factors half_scale_and_shift(pm_builder *b, pm_value blocks)
{
    pm_value scale = read_half(b, blocks, 0);
    return (factors){scale, read_half(b, blocks, 2)};
}

static factors float_scale(pm_builder *b, pm_value blocks)
{
    pm_value low = read_uint16(b, blocks, 0);
    pm_value bits = join_bits(b, low, 16, read_uint16(b, blocks, 2));
    return (factors){.scale = pm_bitcast(b, bits, PUMICE_FLOAT32)};
}

// 2^(byte - 128), since the table holds twice each float4. The two smallest are subnormal.
static factors power_scale(pm_builder *b, pm_value blocks)
{
    pm_value exponent = read_bytes(b, blocks, 0, 1), small = pm_with(b, PM_OP_LESS, exponent, 2);
    pm_value subnormal = pm_with_left(b, PM_OP_SHIFT_LEFT, 1 << 21, exponent);
    pm_value normal = pm_with(b, PM_OP_SHIFT_LEFT, pm_with(b, PM_OP_SUB, exponent, 1), 23);
    return (factors){.scale =
                         pm_bitcast(b, pm_select(b, small, subnormal, normal), PUMICE_FLOAT32)};
}

// Each part's scale and minimum are small multiples of two halves at `offset`.
static factors multiples(pm_builder *b, pm_value blocks, int offset, pm_value scales,
                         pm_value minima)
{
    pm_value scale = pm_mul(b, real(b, scales), read_half(b, blocks, offset));
    pm_value minimum = pm_mul(b, real(b, minima), read_half(b, blocks, offset + 2));
    return (factors){scale, pm_unary(b, PM_OP_NEG, minimum)};
}

static factors q2_k_factors(pm_builder *b, pm_value blocks)
{
    pm_value both = read_bytes(b, blocks, 0, 16), scales = bits_at(b, both, 0, 4);
    return multiples(b, blocks, 80, scales, bits_at(b, both, 4, 4));
}

static factors q3_k_factors(pm_builder *b, pm_value blocks)
{
    pm_value low = read_fields(b, blocks, (fields){96, 4, 8}, 16);
    pm_value codes = join_bits(b, low, 4, read_fields(b, blocks, (fields){104, 2, 4}, 16));
    pm_value scales = pm_affine(b, real(b, codes), 1, -32);
    return (factors){.scale = pm_mul(b, scales, read_half(b, blocks, 108))};
}

// Eight scales and eight minima of 6 bits. The first four of each have a byte, whose spare bits top
// up the half byte that each of the last four has.
static factors q4_k_factors(pm_builder *b, pm_value blocks)
{
    pm_value codes[2], halves = read_bytes(b, blocks, 12, 4);
    for (int k = 0; k < 2; k++) {
        pm_value whole = read_bytes(b, blocks, 4 + 4 * k, 4), low = bits_at(b, halves, 4 * k, 4);
        pm_value last = join_bits(b, low, 4, bits_at(b, whole, 6, 2));
        codes[k] = pm_concat(b, (pm_value[]){bits_at(b, whole, 0, 6), last}, 2, 1);
    }
    return multiples(b, blocks, 0, codes[0], codes[1]);
}

static factors q6_k_factors(pm_builder *b, pm_value blocks)
{
    pm_value scales = signed_bytes(b, read_bytes(b, blocks, 192, 16));
    return (factors){.scale = pm_mul(b, scales, read_half(b, blocks, 208))};
}

static const int8_t non_linear[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t twice_float4[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static const format formats[] = {
    {"gguf:q4_0", 32, 18, half_scale, .low = {2, 4, 16}, .zero = 8},
    {"gguf:q4_1", 32, 20, half_scale_and_shift, .low = {4, 4, 16}},
    {"gguf:q5_0", 32, 22, half_scale, .low = {6, 4, 16}, .high = {2, 1, 1}, .zero = 16},
    {"gguf:q5_1", 32, 24, half_scale_and_shift, .low = {8, 4, 16}, .high = {4, 1, 1}},
    {"gguf:q8_0", 32, 34, half_scale, .low = {2, 8, 32}},
    {"gguf:q8_1", 32, 36, half_scale, .low = {4, 8, 32}},
    {"gguf:q2_k", 256, 84, q2_k_factors, .low = {16, 2, 32}},
    {"gguf:q3_k", 256, 110, q3_k_factors, .low = {32, 2, 32}, .high = {0, 1, 32}, .zero = 4},
    {"gguf:q4_k", 256, 144, q4_k_factors, .low = {16, 4, 32}},
    {"gguf:q5_k", 256, 176, q4_k_factors, .low = {48, 4, 32}, .high = {16, 1, 32}},
    {"gguf:q6_k", 256, 210, q6_k_factors, .low = {0, 4, 64}, .high = {128, 2, 32}, .zero = 32},
    {"gguf:q8_k", 256, 292, float_scale, .low = {4, 8, 256}},
    {"gguf:iq4_nl", 32, 18, half_scale, .low = {2, 4, 16}, .table = non_linear},
    {"gguf:mxfp4", 32, 17, power_scale, .low = {1, 4, 16}, .table = twice_float4},
};

static pm_value decode(pm_builder *b, const format *f, pm_value blocks)
{
    pm_value codes = read_fields(b, blocks, f->low, f->elements);
    if (f->high.bits)
        codes = join_bits(b, codes, f->low.bits, read_fields(b, blocks, f->high, f->elements));
    if (f->table) {
        pm_value table = pm_constant(b, PUMICE_INT8, PM_SHAPE(16), f->table);
        codes = pm_take(b, table, pm_cast(b, codes, PUMICE_INT32), 0);
    }
    pm_value y =
        f->low.bits == 8 ? signed_bytes(b, codes) : pm_affine(b, real(b, codes), 1, -f->zero);

    factors given = f->read_factors(b, blocks);
    int64_t parts = pm_dim(given.scale, 1);
    y = pm_split_axis(b, y, 1, parts, f->elements / parts);
    y = pm_mul(b, y, pm_align(b, given.scale, 3, 0));
    return given.shift ? pm_add(b, y, pm_align(b, given.shift, 3, 0)) : y;
}

static pm_value lower_dequantize_packed(pm_builder *b, const pm_node *node)
{
    const char *name = pm_attr_string(b, node, "format", "");
    const format *f = NULL;
    for (size_t k = 0; k < PM_COUNT(formats); k++)
        if (strcmp(formats[k].name, name) == 0)
            f = &formats[k];
    if (!f)
        return pm_unsupported(b, "the format \"%s\" is not supported", name);
    pm_shape shape = pm_shape_from(b, pm_attr_ints(b, node, "shape"));
    int64_t count = pm_shape_count(&shape);
    if (shape.rank == 0 || count < 0 || shape.dims[shape.rank - 1] % f->elements != 0)
        return pm_invalid(b, "the rows of shape %s are not whole blocks of %d",
                          pm_shape_text(&shape).text, f->elements);

    pm_value x = pm_input(node, 0);
    if (x->type != PUMICE_UINT8)
        return pm_invalid(b, "the blocks must be uint8, not %s", pumice_type_name(x->type));
    if (!pm_expect_shape(b, x, "the blocks", PM_SHAPE(count / f->elements * f->bytes)))
        return pm_stand_in();
    pm_value y = decode(b, f, pm_split_axis(b, x, 0, count / f->elements, f->bytes));
    return pm_reshape(b, pm_cast(b, y, pm_attr_type(b, node, "output_dtype", PUMICE_FLOAT32)),
                      &shape);
}

static const pm_operator operators[] = {
    {"DequantizePacked", .since = 29, .inputs = {1, 1}, .lower = lower_dequantize_packed},
};

PM_DEFINE_FAMILY(gguf, "", operators);
