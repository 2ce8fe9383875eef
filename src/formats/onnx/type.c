// TypeProto (formats/onnx/onnx.h).
#include "formats/onnx/fields.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/protobuf.h"

// Some exporters write -1 for a dimension that is open.
static void read_shape(pm_reader *r, pm_bytes message, pumice_value_info *info)
{
    size_t rank = pm_proto_count(r, message, SHAPE_DIM);
    pm_within_limit(r, rank, PM_MAX_RANK, "dimensions");
    int64_t *dims = PM_KEEP(r, int64_t, rank);
    const char **names = PM_KEEP(r, const char *, rank);
    info->shape = dims;
    info->dim_names = names;
    info->rank = (int32_t)rank;
    for (pm_bytes dim; pm_proto_next(r, &message, SHAPE_DIM, &dim); dims++, names++) {
        int64_t size = pm_proto_has(r, dim, DIM_VALUE) ? pm_proto_int(r, dim, DIM_VALUE) : -1;
        const char *name = pm_proto_string(r, dim, DIM_PARAM);
        *dims = size < 0 ? -1 : size;
        *names = *name ? name : NULL;
    }
}

// Replaces `*type` by its element's, if it is this kind of container.
static bool unwrap(pm_reader *r, pm_bytes *type, int kind)
{
    pm_bytes container = pm_proto_bytes(r, *type, kind);
    if (container.data)
        *type = pm_proto_bytes(r, container, CONTAINER_ELEMENT);
    return container.data;
}

pm_declaration pm_onnx_read_type(pm_reader *r, pm_bytes message)
{
    pm_declaration declared = {.info = {.name = "", .rank = -1}, .value = PM_NO_VALUE};
    declared.optional = unwrap(r, &message, TYPE_OPTIONAL);
    if (unwrap(r, &message, TYPE_SEQUENCE))
        declared.container = PM_CONTAINER_SEQUENCE;

    pm_bytes tensor = pm_proto_bytes(r, message, TYPE_TENSOR);
    if (!tensor.data)
        tensor = pm_proto_bytes(r, message, TYPE_SPARSE_TENSOR);
    int64_t code = pm_proto_int(r, tensor, CONTAINER_ELEMENT);
    declared.info.type = pm_onnx_element_type(code);
    pm_bytes shape = pm_proto_bytes(r, tensor, TENSOR_SHAPE);
    if (shape.data)
        read_shape(r, shape, &declared.info);

    if ((code && !declared.info.type) || pm_proto_has(r, message, TYPE_MAP) ||
        pm_proto_has(r, message, TYPE_OPAQUE) || pm_proto_has(r, message, TYPE_SEQUENCE) ||
        pm_proto_has(r, message, TYPE_OPTIONAL))
        declared.container = PM_CONTAINER_OTHER;
    return declared;
}
