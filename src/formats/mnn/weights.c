#include "formats/mnn/weights.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/element.h"
#include "base/text.h"
#include "formats/mnn/operators.h"
#include "formats/mnn/streams.h"

enum {
    ENCODING_DENSE = 1,
    ENCODING_SPARSE = 2,
    ENCODING_HALVES = 3,
    ENCODING_BYTES = 4,
    ENCODING_FLOATS = 8,
};

pumice_type pm_mnn_type(pm_reader *r, int code)
{
    static const pumice_type types[] = {
        [1] = PUMICE_FLOAT32, [2] = PUMICE_FLOAT32,  [3] = PUMICE_INT32,  [4] = PUMICE_UINT8,
        [5] = PUMICE_INT16,   [6] = PUMICE_INT8,     [9] = PUMICE_INT32,  [10] = PUMICE_INT32,
        [11] = PUMICE_INT8,   [12] = PUMICE_UINT8,   [13] = PUMICE_INT32, [14] = PUMICE_FLOAT32,
        [17] = PUMICE_UINT16, [19] = PUMICE_FLOAT32,
    };
    if ((size_t)code < PM_COUNT(types) && types[code])
        return types[code];
    pm_cannot_read(r, "MNN's element type %d is not supported", code);
    return PUMICE_FLOAT32;
}

pm_mnn_layout pm_mnn_layout_of(pm_reader *r, int code)
{
    if (code < PM_NCHW || code > PM_NC4HW4)
        pm_cannot_read(r, "MNN's layout %d is not supported", code);
    return r->status ? PM_NCHW : (pm_mnn_layout)code;
}

pm_shape pm_mnn_shape(pm_flat_vector dims)
{
    pm_shape shape = {0};
    if (pm_within_limit(dims.file->r, dims.count, PM_MAX_RANK, "dimensions"))
        for (; (size_t)shape.rank < dims.count; shape.rank++)
            shape.dims[shape.rank] = pm_flat_int_at(dims, (size_t)shape.rank);
    return shape;
}

// The file of weights is the model's own name with ".weight" added.
static pm_bytes external_piece(pm_mnn_op *op, pm_flat_vector external, size_t piece)
{
    pm_reader *r = op->r;
    uint64_t offset = 0, length = 0;
    for (size_t k = 0; k <= piece + 1; k++) {
        offset += length;
        length =
            k < external.count ? (uint64_t)pm_element_load(PUMICE_INT64, external.data, k).i : 0;
    }
    if (length == 0)
        return (pm_bytes){0};
    if (!r->path && !r->options.find_weights) {
        pm_reject(r, PUMICE_INVALID_ARGUMENT,
                  "its weights are in a .weight file named after the model's: load it by its path");
        return (pm_bytes){0};
    }
    const char *path = r->path ? r->path : "";
    const char *slash = pm_last_separator(path);
    const char *name = pm_arena_printf(&r->scratch, "%s.weight", slash ? slash + 1 : path);
    if (!pm_allocated(r, name))
        return (pm_bytes){0};
    pm_bytes bytes = pm_external_bytes(r, name, (int64_t)offset, (int64_t)length);

    pm_mnn_net *net = op->graph->net;
    if (!r->status && offset + length > net->external_read) {
        pm_flat_allow(&net->file, offset + length - net->external_read);
        net->external_read = offset + length;
    }
    return pm_flat_spend(&net->file, length) ? bytes : (pm_bytes){0};
}

static pm_array as_vector(pm_bytes bytes, pumice_type type)
{
    return (pm_array){type, {1, {(int64_t)(bytes.size / pm_type_bytes(type, 1))}}, bytes.data};
}

static pm_bytes payload_bytes(pm_mnn_op *op, pm_flat table, int slot, size_t width,
                              pm_flat_vector external, size_t piece)
{
    pm_flat_vector vector = pm_flat_list(table, slot, width);
    return vector.count ? (pm_bytes){vector.data, vector.count * width}
                        : external_piece(op, external, piece);
}

pm_array pm_mnn_payload(pm_mnn_op *op, pm_flat table, int slot, pumice_type type, int external_slot,
                        size_t piece)
{
    pm_flat_vector external = pm_flat_list(table, external_slot, sizeof(int64_t));
    return as_vector(payload_bytes(op, table, slot, pm_type_bytes(type, 1), external, piece), type);
}

int pm_mnn_blob(pm_mnn_op *op, pm_flat blob)
{
    int code = pm_flat_int(blob, BLOB_TYPE, ELEMENT_FLOAT);
    pumice_type type = code == ELEMENT_FLOAT16    ? PUMICE_FLOAT16
                       : code == ELEMENT_BFLOAT16 ? PUMICE_BFLOAT16
                                                  : pm_mnn_type(op->r, code);
    int slot = type == PUMICE_FLOAT32 ? BLOB_FLOATS
               : type == PUMICE_INT32 ? BLOB_INT32S
               : type == PUMICE_INT8  ? BLOB_INT8S
                                      : BLOB_UINT8S;
    pm_bytes bytes = payload_bytes(op, blob, slot, slot == BLOB_UINT8S ? 1 : pm_type_bytes(type, 1),
                                   pm_flat_list(blob, BLOB_EXTERNAL, sizeof(int64_t)), 0);

    pm_shape shape = pm_mnn_shape(pm_flat_list(blob, BLOB_DIMS, 4));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = pm_max(shape.dims[axis], 0);
    size_t needed = pm_type_bytes(type, pm_checked_count(op->r, &shape));
    if (bytes.size < needed)
        pm_malformed(op->r, "a %s constant of shape %s needs %zu bytes, but has %zu",
                     pumice_type_name(type), pm_shape_text(&shape).text, needed, bytes.size);
    return pm_mnn_weight(op, (pm_array){type, shape, bytes.data});
}

// An IDSTQuan, with its vectors found.
typedef struct quantised {
    pm_flat table;
    int encoding;
    pm_bytes buffer;
    pm_array alpha, index;
} quantised;

static quantised read_quantised(pm_mnn_op *op, pm_flat table, pm_flat_vector external)
{
    quantised q = {table, pm_flat_int(table, QUANTISED_TYPE, 0)};
    bool halves = pm_flat_byte(table, QUANTISED_SCALE_STORAGE, 0) == 1;
    int alpha_slot = halves ? QUANTISED_ALPHA_HALVES : QUANTISED_ALPHA;
    q.buffer = payload_bytes(op, table, QUANTISED_BUFFER, 1, external, 0);
    q.alpha = as_vector(payload_bytes(op, table, alpha_slot, halves ? 2 : 4, external, 1),
                        halves ? PUMICE_FLOAT16 : PUMICE_FLOAT32);
    q.index = as_vector(payload_bytes(op, table, QUANTISED_INDEX, 4, external, 3), PUMICE_UINT32);
    return q;
}

static pm_array scatter_floats(pm_reader *r, const quantised *q)
{
    int64_t count = (uint32_t)pm_flat_int(q->table, QUANTISED_COUNT, 0);
    void *dense = pm_keep_expanded(r, pm_type_bytes(PUMICE_FLOAT32, count));
    for (int64_t k = 0; k < q->index.shape.dims[0] && !r->status; k++) {
        int64_t position = pm_element_load(PUMICE_UINT32, q->index.data, k).i;
        if (position >= count || k >= q->alpha.shape.dims[0])
            pm_malformed(r, "sparse weight %" PRId64 " has no place or no value", k);
        else
            pm_element_store(PUMICE_FLOAT32, dense, position,
                             pm_element_load(q->alpha.type, q->alpha.data, k));
    }
    return (pm_array){PUMICE_FLOAT32, {1, {count}}, dense};
}

// Column `column` of the scales, as [blocks, 1].
static int scale_column(pm_mnn_op *op, const quantised *q, int64_t blocks, int column)
{
    float *values = PM_KEEP(op->r, float, (size_t)blocks);
    int64_t stride = q->alpha.shape.dims[0] / blocks, one = 1;
    if (values)
        pm_copy_strided(values, (pm_strided){PUMICE_FLOAT32, 0, &one}, q->alpha.data,
                        (pm_strided){q->alpha.type, column, &stride}, 1, &blocks);
    return pm_mnn_weight(op, (pm_array){PUMICE_FLOAT32, {2, {blocks, 1}}, values});
}

static int add_number(pm_mnn_op *op, int value, int number)
{
    return number ? PM_EMIT(op, "Add", value, pm_mnn_number(op, (float)number)) : value;
}

// w = q * scale, or with a minimum for each block, w = (q - least) * scale + minimum.
static int dequantise(pm_mnn_op *op, const quantised *q, pm_mnn_levels levels)
{
    float overall = pm_flat_float(q->table, QUANTISED_SCALE, 0);
    int least = pm_flat_int(q->table, QUANTISED_LEAST, 0);
    bool legacy = q->encoding == ENCODING_BYTES && least == 0 && fabsf(overall) < 1e-6f;
    bool paired = legacy || pm_flat_int(q->table, QUANTISED_READ_TYPE, 0) != 0;
    int64_t count = levels.stored.shape.dims[0], blocks = q->alpha.shape.dims[0] / (1 + paired);
    if (blocks == 0 || count % blocks != 0 || least < INT16_MIN) {
        pm_malformed(op->r, "%" PRId64 " scales do not fit %" PRId64 " quantised weights",
                     q->alpha.shape.dims[0], count);
        return PM_NO_VALUE;
    }

    levels.stored.shape = (pm_shape){2, {blocks, count / blocks}};
    int w = pm_mnn_cast(op, pm_mnn_weight(op, levels.stored), PUMICE_FLOAT32);
    int origin = !paired || least > 0 ? 0 : least < 0 ? least : INT8_MIN;
    w = add_number(op, w, levels.offset - origin);
    w = PM_EMIT(op, "Mul", w, scale_column(op, q, blocks, paired));
    if (paired)
        w = PM_EMIT(op, "Add", w, scale_column(op, q, blocks, 0));
    if (overall != 1 && !legacy && !pm_flat_byte(q->table, QUANTISED_HAS_INTEGER_SCALE, 0))
        w = PM_EMIT(op, "Mul", w, pm_mnn_number(op, overall));
    return w;
}

static pm_mnn_levels decode(pm_reader *r, const quantised *q)
{
    bool wide = pm_flat_byte(q->table, QUANTISED_WIDE_DIMS, 0);
    if (q->buffer.size == 0)
        return (pm_mnn_levels){as_vector(q->buffer, PUMICE_FLOAT32)};
    if (q->encoding == ENCODING_DENSE)
        return pm_mnn_decode_dense(r, q->buffer, wide);
    if (q->encoding == ENCODING_SPARSE)
        return pm_mnn_decode_sparse(r, q->buffer, wide, &q->alpha);
    if (q->encoding != ENCODING_BYTES && q->encoding != ENCODING_HALVES &&
        q->encoding != ENCODING_FLOATS)
        pm_cannot_read(r, "weights of encoding %d are not supported", q->encoding);
    return (pm_mnn_levels){as_vector(q->buffer, q->encoding == ENCODING_BYTES    ? PUMICE_INT8
                                                : q->encoding == ENCODING_HALVES ? PUMICE_FLOAT16
                                                                                 : PUMICE_FLOAT32)};
}

// They are the same every time, and keep the size of a layer's results near that of its inputs.
pm_array pm_mnn_absent_weights(pm_mnn_op *op, int64_t count, int64_t terms)
{
    if (!op->r->makes_up_weights)
        pm_malformed(op->r, "it has no weights, as in a file that is made for benchmarks only; "
                            "`pumice bench --make-up-weights` can time it");
    else if (count <= 0)
        pm_malformed(op->r, "it has no weights, and does not say how many it needs");
    float *values =
        op->r->status ? NULL : pm_keep_expanded(op->r, pm_type_bytes(PUMICE_FLOAT32, count));
    uint32_t state = (uint32_t)op->index;
    float scale = sqrtf(3 / (float)terms) * 0x1p-31f;
    for (int64_t k = 0; values && k < count; k++) {
        state = state * 1664525U + 1013904223U;
        values[k] = ((float)state - 0x1p31f) * scale;
    }
    return (pm_array){PUMICE_FLOAT32, {1, {values ? count : 0}}, values};
}

static pm_mnn_filter absent_filter(pm_mnn_op *op, pm_flat common)
{
    int32_t type = op->row->type, outputs = pm_flat_int(common, COMMON_OUTPUTS, 0);
    int64_t inputs = type == TYPE_DEPTHWISE || type == TYPE_DEPTHWISE_DECONVOLUTION
                         ? 1
                         : pm_flat_int(common, COMMON_INPUTS, 0) /
                               pm_max(pm_flat_int(common, COMMON_GROUP, 1), 1);
    pm_shape shape = {4,
                      {outputs, inputs, pm_flat_int(common, COMMON_KERNEL_X + 1, 1),
                       pm_flat_int(common, COMMON_KERNEL_X, 1)}};
    pm_mnn_filter filter = {.count = pm_shape_count(&shape), .bias_count = outputs};
    int64_t terms = pm_max(filter.count / pm_max(outputs, 1), 1);
    filter.weights = pm_mnn_weight(op, pm_mnn_absent_weights(op, filter.count, terms));
    filter.bias = pm_mnn_weight(op, pm_mnn_absent_weights(op, outputs, terms));
    return filter;
}

pm_mnn_filter pm_mnn_read_filter(pm_mnn_op *op, pm_flat convolution, bool scaled)
{
    pm_flat table = pm_flat_table(convolution, CONVOLUTION_QUANTISED);
    quantised q = {0};
    pm_mnn_levels levels = {0};
    if (table.at) {
        q = read_quantised(op, table, pm_flat_list(convolution, CONVOLUTION_EXTERNAL, 8));
        levels = q.index.data ? (pm_mnn_levels){scatter_floats(op->r, &q)} : decode(op->r, &q);
    }
    if (levels.stored.shape.dims[0] == 0)
        levels.stored = pm_mnn_payload(op, convolution, CONVOLUTION_WEIGHT, PUMICE_FLOAT32,
                                       CONVOLUTION_EXTERNAL, 0);
    pm_mnn_filter filter = {PM_NO_VALUE, levels.stored.shape.dims[0], PM_NO_VALUE};
    if (op->r->status)
        return filter;
    if (filter.count == 0)
        return absent_filter(op, pm_flat_table(convolution, CONVOLUTION_COMMON));

    if (pm_type_is_float(levels.stored.type))
        filter.weights = pm_mnn_weight(op, levels.stored);
    else if (scaled)
        filter.weights = dequantise(op, &q, levels);
    else
        filter.weights = add_number(
            op, pm_mnn_cast(op, pm_mnn_weight(op, levels.stored), PUMICE_FLOAT32), levels.offset);

    pm_array bias = pm_mnn_payload(op, convolution, CONVOLUTION_BIAS, PUMICE_FLOAT32,
                                   CONVOLUTION_EXTERNAL, table.at ? 2 : 1);
    filter.bias_count = bias.shape.dims[0];
    if (bias.data)
        filter.bias = pm_mnn_weight(op, bias);
    return filter;
}
