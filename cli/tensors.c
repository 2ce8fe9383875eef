#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define INTEGER_TYPES(X)                           \
    X(PUMICE_BOOL, uint8_t, 0, 1)                  \
    X(PUMICE_UINT8, uint8_t, 0, UINT8_MAX)         \
    X(PUMICE_INT8, int8_t, INT8_MIN, INT8_MAX)     \
    X(PUMICE_UINT16, uint16_t, 0, UINT16_MAX)      \
    X(PUMICE_INT16, int16_t, INT16_MIN, INT16_MAX) \
    X(PUMICE_UINT32, uint32_t, 0, UINT32_MAX)      \
    X(PUMICE_INT32, int32_t, INT32_MIN, INT32_MAX) \
    X(PUMICE_UINT64, uint64_t, 0, UINT64_MAX)      \
    X(PUMICE_INT64, int64_t, INT64_MIN, INT64_MAX)

// The widths of the fraction in the two 16-bit floats.
enum {
    FLOAT16_FRACTION = 10,
    BFLOAT16_FRACTION = 7
};

static double decode_short_float(uint16_t bits, int width)
{
    int all_ones = 0x7fff >> width, bias = all_ones / 2;
    int exponent = (bits & 0x7fff) >> width, fraction = bits & ((1 << width) - 1);
    double magnitude = exponent == 0 ? ldexp(fraction, 1 - bias - width)
                                     : ldexp(fraction + (1 << width), exponent - bias - width);
    if (exponent == all_ones)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_short_float(double value, int width)
{
    int all_ones = 0x7fff >> width, bias = all_ones / 2, infinity = all_ones << width;
    int sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return (uint16_t)(isnan(value) ? 0x7fff : sign | infinity);

    int exponent = fabs(value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(value);
    // The leading one, and any carry from rounding, add themselves to the exponent's field.
    int bits = ((exponent + bias - 1) << width) + (int)rint(ldexp(fabs(value), width - exponent));
    return (uint16_t)(sign | (bits < infinity ? bits : infinity));
}

bool is_float(pumice_type type)
{
    return type == PUMICE_FLOAT32 || type == PUMICE_FLOAT64 || type == PUMICE_FLOAT16 ||
           type == PUMICE_BFLOAT16;
}

bool is_number(pumice_type type)
{
#define IS(name, c_type, lowest, highest) || type == (name)
    return is_float(type) INTEGER_TYPES(IS);
}

bool create_tensor(pumice_type type, const cli_shape *shape, pumice_tensor **out,
                   pumice_error *error)
{
    return pumice_tensor_create(type, shape->dims, shape->rank, NULL, out, error) == PUMICE_OK;
}

void free_tensors(pumice_tensor **tensors, size_t count)
{
    for (size_t i = 0; tensors && i < count; i++)
        pumice_tensor_free(tensors[i]);
    free(tensors);
}

size_t element_count(const pumice_tensor *tensor)
{
    size_t count = 1;
    for (size_t axis = 0; axis < pumice_tensor_rank(tensor); axis++)
        count *= (size_t)pumice_tensor_shape(tensor)[axis];
    return count;
}

number get_element(const pumice_tensor *tensor, size_t index)
{
#define GET(name, c_type, lowest, highest) \
    case name:                             \
        return ((const c_type *)data)[index];

    const void *data = pumice_tensor_data(tensor);
    switch (pumice_tensor_type(tensor)) {
        INTEGER_TYPES(GET)
    case PUMICE_FLOAT32:
        return ((const float *)data)[index];
    case PUMICE_FLOAT64:
        return ((const double *)data)[index];
    case PUMICE_FLOAT16:
        return decode_short_float(((const uint16_t *)data)[index], FLOAT16_FRACTION);
    case PUMICE_BFLOAT16:
        return decode_short_float(((const uint16_t *)data)[index], BFLOAT16_FRACTION);
    default:
        return NAN;
    }
}

void set_element(pumice_tensor *tensor, size_t index, number value)
{
#define SET(name, c_type, lowest, highest)                                          \
    case name:                                                                      \
        ((c_type *)data)[index] = value >= (number)(highest) ? (c_type)(highest)    \
                                  : value > (number)(lowest) ? (c_type)rintl(value) \
                                                             : (c_type)(lowest);    \
        break;

    void *data = pumice_tensor_data(tensor);
    switch (pumice_tensor_type(tensor)) {
        INTEGER_TYPES(SET)
    case PUMICE_FLOAT32:
        ((float *)data)[index] = (float)value;
        break;
    case PUMICE_FLOAT64:
        ((double *)data)[index] = (double)value;
        break;
    case PUMICE_FLOAT16:
        ((uint16_t *)data)[index] = encode_short_float((double)value, FLOAT16_FRACTION);
        break;
    case PUMICE_BFLOAT16:
        ((uint16_t *)data)[index] = encode_short_float((double)value, BFLOAT16_FRACTION);
        break;
    default:
        break;
    }
}

bool convert_tensor(pumice_tensor **tensor, pumice_type type, pumice_error *error)
{
    pumice_tensor *from = *tensor, *to;
    if (pumice_tensor_type(from) == type)
        return true;
    if (!is_number(pumice_tensor_type(from)) || !is_number(type))
        return fail(error, "cannot convert %s to %s", pumice_type_name(pumice_tensor_type(from)),
                    pumice_type_name(type));
    if (pumice_tensor_create(type, pumice_tensor_shape(from), pumice_tensor_rank(from), NULL, &to,
                             error) != PUMICE_OK)
        return false;

    for (size_t i = 0, count = element_count(from); i < count; i++) {
        number value = get_element(from, i);
        set_element(to, i, value);
        if (!is_float(type) && get_element(to, i) != value) {
            pumice_tensor_free(to);
            return fail(error, "element %zu is %.17g, which the input's type %s cannot hold", i,
                        (double)value, pumice_type_name(type));
        }
    }
    pumice_tensor_free(from);
    *tensor = to;
    return true;
}

static void append(description *out, const char *text)
{
    size_t used = strlen(out->text);
    snprintf(out->text + used, sizeof out->text - used, "%s", text);
}

description describe_value(const pumice_value_info *value)
{
    description out = {""};
    append(&out, pumice_type_name(value->type));
    append(&out, value->rank < 0 ? "[..." : "[");
    for (int32_t axis = 0; axis < value->rank; axis++) {
        char size[24];
        snprintf(size, sizeof size, "%" PRId64, value->shape[axis]);
        const char *name = value->dim_names ? value->dim_names[axis] : NULL;
        append(&out, axis ? "," : "");
        append(&out, value->shape[axis] >= 0 ? size : name ? name : "?");
    }
    append(&out, "]");
    return out;
}

description describe_tensor(const pumice_tensor *tensor)
{
    return describe_value(&(pumice_value_info){.type = pumice_tensor_type(tensor),
                                               .rank = (int32_t)pumice_tensor_rank(tensor),
                                               .shape = pumice_tensor_shape(tensor)});
}
