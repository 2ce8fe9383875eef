// Changes of element type.
#include "ops/casts.h"

#include <float.h>
#include <math.h>

#include "base/half.h"
#include "ops/operator.h"

enum {
    FRACTION_MASK = 0x7fffff, // of a float32
};

typedef enum exponent_rounding {
    ROUND_UP,
    ROUND_DOWN,
    ROUND_NEAREST,
} exponent_rounding;

double pm_largest_finite(pumice_type type)
{
    switch (type) {
    case PUMICE_FLOAT64:
        return DBL_MAX;
    case PUMICE_FLOAT32:
        return FLT_MAX;
    case PUMICE_BFLOAT16:
        return 0x1.fep127;
    case PUMICE_FLOAT16:
        return PM_HALF_MAX;
    case PUMICE_FLOAT8_E4M3FN:
        return 448;
    case PUMICE_FLOAT8_E4M3FNUZ:
        return 240;
    case PUMICE_FLOAT8_E5M2:
    case PUMICE_FLOAT8_E5M2FNUZ:
        return 57344;
    default:
        return INFINITY;
    }
}

pm_value pm_cast_saturating(pm_builder *b, pm_value x, pumice_type type)
{
    double largest = pm_largest_finite(type);
    if (pumice_type_bits(type) != 8 || isinf(largest) || x->type == type)
        return pm_cast(b, x, type);
    pm_value wide = pm_type_is_float(x->type) ? x : pm_cast(b, x, PUMICE_FLOAT32);
    return pm_cast(b, pm_clamp(b, wide, -largest, largest), type);
}

// A power of two from 2^-127 to 2^127, rounded in the bits of a float32.
static pm_value cast_to_exponent(pm_builder *b, const pm_node *node, pm_value x, bool saturate)
{
    static const int carried[] = {
        [ROUND_UP] = FRACTION_MASK, [ROUND_DOWN] = 0, [ROUND_NEAREST] = FRACTION_MASK / 2 + 1};
    int mode = pm_attr_choice(b, node, "round_mode", "up|down|nearest");
    pm_value size = pm_unary(b, PM_OP_ABS, pm_cast(b, x, PUMICE_FLOAT32));
    pm_value bits = pm_with(b, PM_OP_ADD, pm_bitcast(b, size, PUMICE_INT32), carried[mode]);
    bits = pm_with(b, PM_OP_AND, bits, ~FRACTION_MASK);
    if (saturate) // still in bits: the least power is subnormal, and a GPU may take that for 0
        bits = pm_clamp(b, bits, 0x00400000, 0x7f000000);
    pm_value power = pm_bitcast(b, bits, PUMICE_FLOAT32);
    power = pm_select(b, pm_unary(b, PM_OP_IS_NAN, size), size, power);
    return pm_cast(b, power, PUMICE_FLOAT8_E8M0);
}

// CastLike has its type from a second input.
static pm_value lower_cast(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), like = pm_input(node, 1);
    pumice_type type = like ? like->type : pm_attr_type(b, node, "to", PUMICE_UNDEFINED);
    bool saturate = pm_attr_int(b, node, "saturate", 1);
    if (type == PUMICE_FLOAT8_E8M0 && x->type != type)
        return cast_to_exponent(b, node, x, saturate);
    // The standard leaves overflow open. The types that share a byte have so few values that they
    // saturate.
    if (pm_type_is_float(x->type) && !pm_type_is_float(type) && pumice_type_bits(type) < 8)
        x = pm_clamp_to_type(b, x, type);
    return saturate ? pm_cast_saturating(b, x, type) : pm_cast(b, x, type);
}

typedef struct relabelling {
    pumice_type from, to;
} relabelling;

static pumice_status relabel(pm_arena *arena, const void *parameters, const pm_array *inputs,
                             pm_array *outputs, pumice_error *err)
{
    const relabelling *types = parameters;
    int64_t count = pm_shape_count(&inputs[0].shape);
    void *bytes = pm_arena_array(arena, pm_type_bytes(types->from, count), 1);
    if (!bytes)
        return pm_out_of_memory(err);
    pm_convert(bytes, types->from, inputs[0].data, inputs[0].type, count);
    outputs[0] = (pm_array){types->to, inputs[0].shape, bytes};
    return PUMICE_OK;
}

static pm_value lower_bit_cast(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    relabelling types = {x->type, pm_attr_type(b, node, "to", PUMICE_UNDEFINED)};
    size_t bits = pumice_type_bits(types.from);
    if (pumice_type_bits(types.to) != bits)
        return pm_invalid(b, "%s and %s differ in width", pumice_type_name(types.from),
                          pumice_type_name(types.to));
    if (types.from == types.to || (!pm_type_is_float(types.from) && !pm_type_is_float(types.to)))
        return pm_cast(b, x, types.to);
    if (bits == 32)
        return pm_bitcast(b, x, types.to);

    // Kernels hold no other float in its own bits.
    pm_value result;
    pm_call_host(b, &(pm_host_call){relabel, &types, sizeof types, &x, 1, 1}, &result);
    return result;
}

static const pm_operator operators[] = {
    {"BitCast", 26, {1, 1}, lower_bit_cast},
    {"Cast", 6, {1, 1}, lower_cast},
    {"CastLike", 15, {2, 2}, lower_cast},
};

PM_DEFINE_FAMILY(casts, "", operators);
