// TensorProto and SparseTensorProto (formats/onnx/onnx.h).
#include <inttypes.h>
#include <string.h>

#include "base/element.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/protobuf.h"

enum {
    LOCATION_EXTERNAL = 1,
    TYPE_STRING = 8,
};

pumice_type pm_onnx_element_type(int64_t code)
{
    bool known = code > 0 && code <= UINT8_MAX && pumice_type_bits((pumice_type)code);
    return known ? (pumice_type)code : PUMICE_UNDEFINED;
}

static pm_shape read_shape(pm_reader *r, pm_bytes message, int number)
{
    pm_shape shape = {0};
    size_t rank = pm_proto_numbers(r, message, number, PM_WIRE_VARINT, NULL, 0);
    if (pm_within_limit(r, rank, PM_MAX_RANK, "dimensions"))
        shape.rank =
            (int)pm_proto_numbers(r, message, number, PM_WIRE_VARINT, shape.dims, sizeof(int64_t));
    return shape;
}

static bool spells(pm_bytes text, const char *word)
{
    return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

static int64_t parse_size(pm_reader *r, pm_bytes digits)
{
    int64_t value = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9' || value >= INT64_MAX / 10) {
            pm_malformed(r, "its external offset or length \"%.40s\" is no size",
                         pm_keep_string(r, digits));
            return 0;
        }
        value = value * 10 + (digits.data[i] - '0');
    }
    return value;
}

static pm_bytes read_external(pm_reader *r, pm_bytes message, size_t bytes)
{
    const char *location = "";
    int64_t offset = 0, length = 0;
    for (pm_bytes entry; pm_proto_next(r, &message, TENSOR_EXTERNAL_DATA, &entry);) {
        pm_bytes key = pm_proto_bytes(r, entry, ENTRY_KEY);
        pm_bytes value = pm_proto_bytes(r, entry, ENTRY_VALUE);
        if (spells(key, "location"))
            location = pm_keep_string(r, value);
        else if (spells(key, "offset"))
            offset = parse_size(r, value);
        else if (spells(key, "length"))
            length = parse_size(r, value);
    }
    if (!*location)
        pm_malformed(r, "its data is external, but names no file");
    return pm_external_bytes(r, location, offset, length ? length : (int64_t)bytes);
}

// Types narrower than 32 bits put one element, or one byte of packed ones, in each int32.
static pm_bytes read_typed(pm_reader *r, pm_bytes message, pumice_type type)
{
    int number = TENSOR_INT32_DATA;
    pm_wire wire = PM_WIRE_VARINT;
    if (type == PUMICE_FLOAT32) {
        number = TENSOR_FLOAT_DATA;
        wire = PM_WIRE_FIXED32;
    } else if (type == PUMICE_FLOAT64) {
        number = TENSOR_DOUBLE_DATA;
        wire = PM_WIRE_FIXED64;
    } else if (type == PUMICE_INT64) {
        number = TENSOR_INT64_DATA;
    } else if (type == PUMICE_UINT32 || type == PUMICE_UINT64) {
        number = TENSOR_UINT64_DATA;
    }
    pm_bytes in_place =
        wire == PM_WIRE_VARINT ? (pm_bytes){0} : pm_proto_packed(r, message, number);
    if (in_place.data)
        return in_place;

    size_t width = pm_type_bytes(type, 1);
    size_t count = pm_proto_numbers(r, message, number, wire, NULL, 0);
    uint8_t *data = pm_reader_array(r, r->arena, count, width);
    return (pm_bytes){data, width * pm_proto_numbers(r, message, number, wire, data, width)};
}

// Kernels rely on a bool being 0 or 1.
static const void *canonical_bools(pm_reader *r, pm_bytes bools)
{
    size_t clean = 0;
    while (clean < bools.size && bools.data[clean] <= 1)
        clean++;
    if (clean == bools.size)
        return bools.data;
    uint8_t *copy = PM_KEEP(r, uint8_t, bools.size);
    for (size_t i = 0; copy && i < bools.size; i++)
        copy[i] = bools.data[i] != 0;
    return copy;
}

pm_array pm_onnx_read_tensor(pm_reader *r, pm_bytes message)
{
    int64_t code = pm_proto_int(r, message, TENSOR_DATA_TYPE);
    pm_array array = {pm_onnx_element_type(code), read_shape(r, message, TENSOR_DIMS), NULL};
    if (code <= 0)
        pm_malformed(r, "the tensor has no element type");
    else if (code == TYPE_STRING)
        pm_cannot_read(r, "tensors of strings are not supported");
    else if (!array.type)
        pm_cannot_read(r, "tensors of ONNX element type %" PRId64 " are not supported", code);
    if (pm_proto_has(r, message, TENSOR_SEGMENT))
        pm_cannot_read(r, "tensors in segments are not supported");
    size_t bytes = pm_type_bytes(array.type, pm_checked_count(r, &array.shape));

    pm_bytes data = pm_proto_bytes(r, message, TENSOR_RAW_DATA);
    if (pm_proto_int(r, message, TENSOR_DATA_LOCATION) == LOCATION_EXTERNAL)
        data = read_external(r, message, bytes);
    else if (data.size == 0)
        data = read_typed(r, message, array.type);
    if (data.size != bytes)
        pm_malformed(r, "a %s tensor of shape %s needs %zu bytes, but has %zu",
                     pumice_type_name(array.type), pm_shape_text(&array.shape).text, bytes,
                     data.size);
    array.data = !bytes ? "" : array.type == PUMICE_BOOL ? canonical_bools(r, data) : data.data;
    return r->status ? (pm_array){0} : array;
}

pm_bytes pm_onnx_tensor_name(pm_reader *r, pm_bytes message)
{
    return pm_proto_bytes(r, message, TENSOR_NAME);
}

// Indices are either row-major positions or rows of coordinates. -1 if outside.
static int64_t sparse_position(const pm_array *indices, int64_t k, const pm_shape *shape)
{
    if (indices->shape.rank == 1)
        return pm_element_load(indices->type, indices->data, k).i;
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t at = pm_element_load(indices->type, indices->data, k * shape->rank + axis).i;
        if (at < 0 || at >= shape->dims[axis])
            return -1;
        position = position * shape->dims[axis] + at;
    }
    return position;
}

pm_array pm_onnx_read_sparse_tensor(pm_reader *r, pm_bytes message)
{
    pm_array values = pm_onnx_read_tensor(r, pm_proto_bytes(r, message, SPARSE_VALUES));
    pm_shape shape = read_shape(r, message, SPARSE_DIMS);
    int64_t count = pm_checked_count(r, &shape), given = pm_checked_count(r, &values.shape);
    pm_array indices = {0};
    if (given > 0) {
        indices = pm_onnx_read_tensor(r, pm_proto_bytes(r, message, SPARSE_INDICES));
        if (pm_type_is_float(indices.type) ||
            !(pm_shape_equal(&indices.shape, &(pm_shape){1, {given}}) ||
              pm_shape_equal(&indices.shape, &(pm_shape){2, {given, shape.rank}})))
            pm_malformed(r, "%s indices of shape %s do not fit %" PRId64 " sparse values",
                         pumice_type_name(indices.type), pm_shape_text(&indices.shape).text, given);
    }
    void *dense = pm_keep_expanded(r, pm_type_bytes(values.type, count));
    for (int64_t k = 0; k < given && !r->status; k++) {
        int64_t position = sparse_position(&indices, k, &shape);
        if (position < 0 || position >= count)
            pm_malformed(r, "sparse value %" PRId64 " lies outside the shape %s", k,
                         pm_shape_text(&shape).text);
        else
            pm_element_store(values.type, dense, position,
                             pm_element_load(values.type, values.data, k));
    }
    return (pm_array){values.type, shape, dense};
}

pm_bytes pm_onnx_sparse_tensor_name(pm_reader *r, pm_bytes message)
{
    return pm_onnx_tensor_name(r, pm_proto_bytes(r, message, SPARSE_VALUES));
}
