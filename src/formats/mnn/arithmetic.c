// Operators that compute (formats/mnn/operators.h).
#include "formats/mnn/operators.h"

enum {
    BINARY_ADD = 0,
    BINARY_SUB = 1,
    BINARY_MUL = 2,
    BINARY_MAX = 9,
};

static int emit_binary(pm_mnn_op *op, int code, int a, int b)
{
    pm_mnn_set_int(op, "code", code);
    return PM_EMIT(op, "mnn.BinaryOp", a, b);
}

// MNN gives the result the layout of the operand of higher rank, which is not known here. The other
// operand is nearly always a constant, so a packed or a computed one is taken to be it.
static pm_mnn_layout layout_of_result(const pm_mnn_op *op)
{
    bool second = op->in_layouts[1] == PM_NC4HW4 ||
                  (op->in_layouts[0] != PM_NC4HW4 && op->in_constant[0] && !op->in_constant[1]);
    return op->in_layouts[second];
}

void pm_mnn_binary(pm_mnn_op *op)
{
    enum {
        CODE = 0,
        ACTIVATION = 2
    };
    op->out[0] = emit_binary(op, pm_flat_int(op->parameter, CODE, 0), op->in[0], op->in[1]);
    if (pm_flat_int(op->parameter, ACTIVATION, 0) == 1)
        op->out[0] = PM_EMIT(op, "Relu", op->out[0]);
    op->out_layouts[0] = layout_of_result(op);
}

void pm_mnn_eltwise(pm_mnn_op *op)
{
    enum {
        TYPE = 0,
        COEFFICIENTS = 1,
        ONE = 0x3f800000
    };
    static const int codes[] = {BINARY_MUL, BINARY_ADD, BINARY_MAX, BINARY_SUB};
    size_t type = (size_t)pm_flat_byte(op->parameter, TYPE, 0);
    pm_flat_vector coefficients = pm_flat_list(op->parameter, COEFFICIENTS, 4);
    bool copies = coefficients.count >= 2;
    if (type >= PM_COUNT(codes))
        pm_cannot_read(op->r, "its type is not supported");
    if (copies && (pm_flat_int_at(coefficients, 0) != ONE || pm_flat_int_at(coefficients, 1) != 0))
        pm_cannot_read(op->r, "coefficients other than (1, 0) are not supported");
    op->out[0] = op->in[0];
    for (size_t k = 1; k < op->in_count && !copies && !op->r->status; k++)
        op->out[0] = emit_binary(op, codes[type], op->out[0], op->in[k]);
}

void pm_mnn_unary(pm_mnn_op *op)
{
    enum {
        CODE = 0,
        TANH_GELU = 32
    };
    int code = pm_flat_int(op->parameter, CODE, 0);
    const char *type = PM_CHOOSE(
        op, "the function", code, "Abs", "Neg", "Floor", "Ceil", "mnn.Square", "Sqrt", "mnn.Rsqrt",
        "Exp", "Log", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Reciprocal", "Log1p",
        "Softplus", "Acosh", "Sinh", "Asinh", "Atanh", "Sign", "mnn.Round", "Cosh", "Erf",
        "mnn.Erfc", "mnn.Erfinv", "Expm1", "Sigmoid", "Tanh", "HardSwish", "Gelu", "Gelu", "Swish");
    if (code == TANH_GELU)
        pm_mnn_set_string(op, "approximate", "tanh");
    op->out[0] = PM_EMIT(op, type, op->in[0]);
}

void pm_mnn_relu(pm_mnn_op *op)
{
    enum {
        SLOPE = 0
    };
    float slope = pm_flat_float(op->parameter, SLOPE, 0);
    if (slope != 0)
        pm_mnn_set_float(op, "alpha", slope);
    op->out[0] = PM_EMIT(op, slope != 0 ? "LeakyRelu" : "Relu", op->in[0]);
}

void pm_mnn_relu6(pm_mnn_op *op)
{
    enum {
        LOW = 0,
        HIGH = 1
    };
    op->out[0] = pm_mnn_clamp(op, op->in[0], pm_flat_float(op->parameter, LOW, 0),
                              pm_flat_float(op->parameter, HIGH, 6));
}

void pm_mnn_prelu(pm_mnn_op *op)
{
    enum {
        SLOPES = 1
    };
    int slopes = pm_mnn_vector(op, PUMICE_FLOAT32, pm_flat_list(op->parameter, SLOPES, 4));
    slopes = pm_mnn_per_channel(op, slopes, op->in[0], op->in_layouts[0]);
    op->out[0] = PM_EMIT(op, "PRelu", op->in[0], slopes);
}

void pm_mnn_scale(pm_mnn_op *op)
{
    enum {
        CHANNELS = 0,
        SCALES = 1,
        BIASES = 2,
        EXTERNAL = 3
    };
    pm_array scales = pm_mnn_payload(op, op->parameter, SCALES, PUMICE_FLOAT32, EXTERNAL, 0);
    pm_array biases = pm_mnn_payload(op, op->parameter, BIASES, PUMICE_FLOAT32, EXTERNAL, 1);
    if (!scales.data)
        scales = biases = pm_mnn_absent_weights(op, pm_flat_int(op->parameter, CHANNELS, 0), 1);
    int x = op->in[0];
    int factor = pm_mnn_per_channel(op, pm_mnn_weight(op, scales), x, op->in_layouts[0]);
    op->out[0] = PM_EMIT(op, "Mul", x, factor);
    if (biases.data) {
        int shift = pm_mnn_per_channel(op, pm_mnn_weight(op, biases), x, op->in_layouts[0]);
        op->out[0] = PM_EMIT(op, "Add", op->out[0], shift);
    }
}

void pm_mnn_cast_to(pm_mnn_op *op)
{
    enum {
        TO = 1
    };
    int code = pm_flat_int(op->parameter, TO, 0);
    int x = code == ELEMENT_BOOL ? pm_mnn_cast(op, op->in[0], PUMICE_BOOL) : op->in[0];
    op->out[0] = pm_mnn_cast(op, x, pm_mnn_type(op->r, code));
}

void pm_mnn_reduction(pm_mnn_op *op)
{
    enum {
        OPERATION = 0,
        AXES = 1,
        KEEP = 3
    };
    const char *type = PM_CHOOSE(op, "the reduction", pm_flat_byte(op->parameter, OPERATION, 0),
                                 "ReduceSum", "ReduceL1", "ReduceSumSquare", "ReduceMean",
                                 "ReduceMax", "ReduceMin", "ReduceProd", "ReduceMax", "ReduceMin");
    pm_flat_vector listed = pm_flat_list(op->parameter, AXES, 4);
    int axes = listed.count ? pm_mnn_vector(op, PUMICE_INT32, listed) : pm_mnn_input(op, 1);
    pm_mnn_set_int(op, "keepdims", pm_flat_byte(op->parameter, KEEP, 0));
    op->out[0] = PM_EMIT(op, type, op->in[0], axes);
}

// On packed input this is Caffe's operator, which keeps the axis and gives floats.
void pm_mnn_arg_extreme(pm_mnn_op *op)
{
    enum {
        WITH_VALUES = 0,
        TOP = 1,
        AXIS = 2,
        LEGACY_AXIS = 10000
    };
    bool caffe = op->in_layouts[0] == PM_NC4HW4;
    int axis = pm_flat_int(op->parameter, AXIS, 0);
    if (caffe && (pm_flat_int(op->parameter, WITH_VALUES, 0) ||
                  pm_flat_int(op->parameter, TOP, 0) > 1 || axis == 0 || axis == LEGACY_AXIS))
        pm_cannot_read(op->r, "Caffe's form is supported only for one index along a given axis");
    pm_mnn_set_int(op, "keepdims", caffe);
    pm_mnn_translate_plainly(op);
    op->out[0] = pm_mnn_cast(op, op->out[0], caffe ? PUMICE_FLOAT32 : PUMICE_INT32);
}

void pm_mnn_lrn(pm_mnn_op *op)
{
    enum {
        REGION = 0
    };
    if (pm_flat_int(op->parameter, REGION, 0) != 0)
        pm_cannot_read(op->r, "normalising within a channel is not supported");
    pm_mnn_translate_plainly(op);
}

void pm_mnn_layer_norm(pm_mnn_op *op)
{
    enum {
        AXES = 0,
        EPSILON = 1,
        GAMMA = 2,
        BETA = 3,
        GROUP = 4,
        EXTERNAL = 5,
        RMS = 6
    };
    int inputs[] = {op->in[0], PM_NO_VALUE, PM_NO_VALUE};
    bool adds = op->in_count == 2 && op->out_count == 2;
    if (adds)
        inputs[0] = op->out[0] = PM_EMIT(op, "Add", op->in[0], op->in[1]);
    pm_array gamma = pm_mnn_payload(op, op->parameter, GAMMA, PUMICE_FLOAT32, EXTERNAL, 0);
    pm_array beta = pm_mnn_payload(op, op->parameter, BETA, PUMICE_FLOAT32, EXTERNAL, 1);
    if (gamma.data && beta.data) {
        inputs[1] = pm_mnn_weight(op, gamma);
        inputs[2] = pm_mnn_weight(op, beta);
    }
    int64_t count = (int64_t)pm_flat_list(op->parameter, AXES, 4).count;
    bool packed = op->in_layouts[0] == PM_NC4HW4;
    pm_mnn_set_int(op, "packed", packed);
    pm_mnn_set_int(op, "axis", packed ? 1 : -count);
    pm_mnn_set_int(op, "group", pm_max(pm_flat_int(op->parameter, GROUP, 1), 1));
    pm_mnn_set_int(op, "rms", pm_flat_byte(op->parameter, RMS, 0));
    pm_mnn_set_float(op, "epsilon", pm_flat_float(op->parameter, EPSILON, 0));
    op->out[adds] = pm_mnn_emit(op, "mnn.LayerNorm", inputs, PM_COUNT(inputs));
}

void pm_mnn_group_norm(pm_mnn_op *op)
{
    enum {
        EPSILON = 1,
        GAMMA = 2,
        BETA = 3,
        GROUP = 4,
        SWISH = 5,
        EXTERNAL = 6
    };
    int gamma =
        pm_mnn_weight(op, pm_mnn_payload(op, op->parameter, GAMMA, PUMICE_FLOAT32, EXTERNAL, 0));
    int beta =
        pm_mnn_weight(op, pm_mnn_payload(op, op->parameter, BETA, PUMICE_FLOAT32, EXTERNAL, 1));
    pm_mnn_set_float(op, "epsilon", pm_flat_float(op->parameter, EPSILON, 0));
    pm_mnn_set_int(op, "num_groups", pm_flat_int(op->parameter, GROUP, 1));
    pm_mnn_set_int(op, "swish", pm_flat_int(op->parameter, SWISH, 0));
    op->out[0] = PM_EMIT(op, "mnn.GroupNorm", op->in[0], gamma, beta, pm_mnn_input(op, 1));
}

// One that keeps its keys and values from run to run would be right only the first time.
void pm_mnn_attention(pm_mnn_op *op)
{
    enum {
        CACHES = 0,
        PACKED = 5
    };
    if (pm_flat_byte(op->parameter, CACHES, 1))
        pm_cannot_read(op->r, "a key-value cache inside the operator is not supported: convert the "
                              "model without --transformerFuse");
    pm_mnn_translate_plainly(op);
    if (pm_flat_byte(op->parameter, PACKED, 0))
        op->out_layouts[0] = PM_NC4HW4;
}

void pm_mnn_where(pm_mnn_op *op)
{
    int zero = PM_EMIT(op, "CastLike", pm_mnn_integer(op, 0), op->in[0]);
    int columns = PM_EMIT(op, "NonZero", PM_EMIT(op, "Greater", op->in[0], zero));
    op->out[0] = pm_mnn_cast(op, PM_EMIT(op, "Transpose", columns), PUMICE_INT32);
}

// MNN always sorts. With two outputs it is TensorFlow's operator, whose second is ONNX's third.
void pm_mnn_unique(pm_mnn_op *op)
{
    int results[4];
    pm_mnn_emit_many(op, "Unique", op->in, 1, results, PM_COUNT(results));
    op->out[0] = results[0];
    for (size_t k = 1; k < op->out_count && k < PM_COUNT(results); k++)
        op->out[k] = pm_mnn_cast(op, results[op->out_count == 2 ? 2 : k], PUMICE_INT32);
}
