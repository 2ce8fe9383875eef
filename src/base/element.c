#include "base/element.h"

#include <math.h>
#include <string.h>

#include "base/half.h"
#include "base/integers.h"
#include "base/minifloat.h"

typedef struct type_facts {
    const char *name;
    unsigned bits;
    enum {
        UNSIGNED,
        SIGNED,
        FLOAT
    } kind;
} type_facts;

static const type_facts types[] = {
    [PUMICE_UNDEFINED] = {"undefined", 0, UNSIGNED},
    [PUMICE_FLOAT32] = {"float32", 32, FLOAT},
    [PUMICE_UINT8] = {"uint8", 8, UNSIGNED},
    [PUMICE_INT8] = {"int8", 8, SIGNED},
    [PUMICE_UINT16] = {"uint16", 16, UNSIGNED},
    [PUMICE_INT16] = {"int16", 16, SIGNED},
    [PUMICE_INT32] = {"int32", 32, SIGNED},
    [PUMICE_INT64] = {"int64", 64, SIGNED},
    [PUMICE_BOOL] = {"bool", 8, UNSIGNED},
    [PUMICE_FLOAT16] = {"float16", 16, FLOAT},
    [PUMICE_FLOAT64] = {"float64", 64, FLOAT},
    [PUMICE_UINT32] = {"uint32", 32, UNSIGNED},
    [PUMICE_UINT64] = {"uint64", 64, UNSIGNED},
    [PUMICE_BFLOAT16] = {"bfloat16", 16, FLOAT},
    [PUMICE_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8, FLOAT},
    [PUMICE_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8, FLOAT},
    [PUMICE_FLOAT8_E5M2] = {"float8_e5m2", 8, FLOAT},
    [PUMICE_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8, FLOAT},
    [PUMICE_UINT4] = {"uint4", 4, UNSIGNED},
    [PUMICE_INT4] = {"int4", 4, SIGNED},
    [PUMICE_FLOAT4_E2M1] = {"float4_e2m1fn", 4, FLOAT},
    [PUMICE_FLOAT8_E8M0] = {"float8_e8m0fnu", 8, FLOAT},
    [PUMICE_UINT2] = {"uint2", 2, UNSIGNED},
    [PUMICE_INT2] = {"int2", 2, SIGNED},
};

static const type_facts *facts_of(pumice_type type)
{
    bool known = (size_t)type < PM_COUNT(types) && types[type].name;
    return &types[known ? type : PUMICE_UNDEFINED];
}

const char *pumice_type_name(pumice_type type)
{
    return facts_of(type)->name;
}

size_t pumice_type_bits(pumice_type type)
{
    return facts_of(type)->bits;
}

bool pm_type_is_float(pumice_type type)
{
    return facts_of(type)->kind == FLOAT;
}

bool pm_type_is_signed(pumice_type type)
{
    return facts_of(type)->kind != UNSIGNED;
}

// SIZE_MAX, which nothing can allocate or hold, stands for every size beyond it.
size_t pm_type_bytes(pumice_type type, int64_t count)
{
    uint64_t bits = facts_of(type)->bits;
    if (count < 0 || (uint64_t)count > (UINT64_MAX - 7) / 64)
        return SIZE_MAX;
    uint64_t bytes = ((uint64_t)count * bits + 7) / 8;
    return bytes < SIZE_MAX ? (size_t)bytes : SIZE_MAX;
}

// Like the file formats, this takes the host to be little-endian.
static uint64_t load_bits(unsigned bits, const unsigned char *data, int64_t index)
{
    uint16_t two;
    uint32_t four;
    uint64_t eight;
    switch (bits) {
    case 8:
        return data[index];
    case 16:
        memcpy(&two, data + index * 2, sizeof two);
        return two;
    case 32:
        memcpy(&four, data + index * 4, sizeof four);
        return four;
    case 64:
        memcpy(&eight, data + index * 8, sizeof eight);
        return eight;
    default:
        return (data[index * bits / 8] >> (index * bits % 8)) & ((1U << bits) - 1);
    }
}

static void store_bits(unsigned bits, unsigned char *data, int64_t index, uint64_t value)
{
    switch (bits) {
    case 8:
        data[index] = (unsigned char)value;
        break;
    case 16:
        memcpy(data + index * 2, &value, 2);
        break;
    case 32:
        memcpy(data + index * 4, &value, 4);
        break;
    case 64:
        memcpy(data + index * 8, &value, 8);
        break;
    default: {
        unsigned char *byte = &data[index * bits / 8];
        int64_t shift = index * bits % 8;
        unsigned mask = ((1U << bits) - 1) << shift;
        *byte = (unsigned char)((*byte & ~mask) | ((value << shift) & mask));
    }
    }
}

static int64_t wrap(const type_facts *facts, uint64_t value)
{
    if (facts->bits == 0 || facts->bits == 64)
        return (int64_t)value;
    uint64_t top = UINT64_C(1) << (facts->bits - 1);
    value &= 2 * top - 1;
    return (int64_t)(facts->kind == SIGNED ? (value ^ top) - top : value);
}

static pm_scalar decode(pumice_type type, uint64_t bits)
{
    pm_scalar value = {.i = (int64_t)bits};
    float single;
    switch (type) {
    case PUMICE_FLOAT64:
        return value;
    case PUMICE_FLOAT32:
        memcpy(&single, &bits, sizeof single);
        return (pm_scalar){.f = (double)single};
    case PUMICE_FLOAT16:
        return (pm_scalar){.f = (double)pm_half_to_float((uint16_t)bits)};
    case PUMICE_BOOL:
        return (pm_scalar){.i = bits != 0};
    default:
        if (pm_type_is_float(type))
            return (pm_scalar){.f = pm_minifloat_decode(type, (uint32_t)bits)};
        return (pm_scalar){.i = wrap(facts_of(type), bits)};
    }
}

static uint64_t encode(pumice_type type, pm_scalar value)
{
    if (type == PUMICE_FLOAT32) {
        float single = (float)value.f;
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    if (type == PUMICE_BOOL)
        return value.i != 0;
    if (type != PUMICE_FLOAT64 && pm_type_is_float(type))
        return pm_minifloat_encode(type, value.f);
    return (uint64_t)value.i;
}

pm_scalar pm_element_load(pumice_type type, const void *data, int64_t index)
{
    return decode(type, load_bits(facts_of(type)->bits, data, index));
}

void pm_element_store(pumice_type type, void *data, int64_t index, pm_scalar value)
{
    store_bits(facts_of(type)->bits, data, index, encode(type, value));
}

static int64_t float_to_integer(double value, pumice_type to)
{
    if (isnan(value))
        return 0;
    switch (to) {
    case PUMICE_UINT64:
        return value <= 0 ? 0 : value >= 0x1p64 ? -1 : (int64_t)(uint64_t)value;
    case PUMICE_INT64:
        return value <= -0x1p63 ? INT64_MIN : value >= 0x1p63 ? INT64_MAX : (int64_t)value;
    case PUMICE_UINT32:
        return (int64_t)fmin(fmax(value, 0), UINT32_MAX);
    default:
        return (int64_t)fmin(fmax(value, INT32_MIN), INT32_MAX);
    }
}

// Going through double would round a long integer twice on its way to float32.
static double integer_to_float(int64_t value, pumice_type from, pumice_type to)
{
    if (from == PUMICE_UINT64)
        return to == PUMICE_FLOAT32 ? (double)(float)(uint64_t)value : (double)(uint64_t)value;
    return to == PUMICE_FLOAT32 ? (double)(float)value : (double)value;
}

pm_scalar pm_scalar_cast(pm_scalar value, pumice_type from, pumice_type to)
{
    bool from_float = pm_type_is_float(from);
    if (to == PUMICE_BOOL)
        return (pm_scalar){.i = from_float ? value.f != 0 : value.i != 0};
    if (from_float && !pm_type_is_float(to))
        value.i = float_to_integer(value.f, to);
    else if (!from_float && pm_type_is_float(to))
        value.f = integer_to_float(value.i, from, to);
    return decode(to, encode(to, value));
}
