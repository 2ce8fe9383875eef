// Operators on activations in bytes (formats/mnn/operators.h). They compute whole numbers in
// floats, which the fastest kernels take, and which are exact up to 2^24.
#include "formats/mnn/operators.h"

enum {
    INT8_WEIGHTS = 0,
    INT8_BIASES = 1,
    INT8_SCALES = 2,
    INT8_TENSOR_SCALES = 3,
    INT8_ZERO = 6,
    INT8_OUTPUT_ZERO = 7,
    INT8_LOW = 8,
    INT8_HIGH = 9,
    INT8_OUTPUT_TYPE = 11,
    INT8_FLOAT_ZEROS = 12,
};

static int by_channel(pm_mnn_op *op, const char *type, int x, int vector, pm_mnn_layout layout)
{
    return PM_EMIT(op, type, x, pm_mnn_per_channel(op, vector, x, layout));
}

static int by_number(pm_mnn_op *op, const char *type, int x, float number)
{
    return PM_EMIT(op, type, x, pm_mnn_number(op, number));
}

static int round_to_bytes(pm_mnn_op *op, int x, int low, int high)
{
    int whole = PM_EMIT(op, "mnn.Round", x);
    return pm_mnn_cast(op, pm_mnn_clamp(op, whole, (float)low, (float)high), PUMICE_INT8);
}

static int shift_by_zero(pm_mnn_op *op, const char *type, int x)
{
    pm_flat_vector zeros = pm_flat_list(op->parameter, INT8_FLOAT_ZEROS, 4);
    if (zeros.count)
        return by_channel(op, type, x, pm_mnn_vector(op, PUMICE_FLOAT32, zeros), op->in_layouts[0]);
    int zero = pm_flat_byte(op->parameter, INT8_ZERO, 0);
    return zero ? by_number(op, type, x, (float)zero) : x;
}

static int scale_tensor(pm_mnn_op *op, pm_flat bytes, int x)
{
    int scales = pm_mnn_vector(op, PUMICE_FLOAT32, pm_flat_list(bytes, INT8_TENSOR_SCALES, 4));
    return by_channel(op, "Mul", x, scales, op->in_layouts[0]);
}

// Without a parameter the tensor has quantInfo, and such a model runs in floats throughout.
void pm_mnn_quantise(pm_mnn_op *op)
{
    op->out[0] = op->in[0];
    if (op->parameter.at)
        op->out[0] =
            round_to_bytes(op, shift_by_zero(op, "Add", scale_tensor(op, op->parameter, op->in[0])),
                           pm_flat_byte(op->parameter, INT8_LOW, INT8_MIN),
                           pm_flat_byte(op->parameter, INT8_HIGH, INT8_MAX));
}

void pm_mnn_dequantise(pm_mnn_op *op)
{
    if (!op->parameter.at) {
        op->out[0] = pm_mnn_cast(op, op->in[0], PUMICE_FLOAT32);
        return;
    }
    int levels = PM_EMIT(op, "mnn.Levels", op->in[0]);
    op->out[0] = scale_tensor(op, op->parameter, shift_by_zero(op, "Sub", levels));
}

// The older form: (sum + bias) * scale, with integer weights and biases.
static int convolve_levels(pm_mnn_op *op, pm_flat bytes, int x)
{
    pm_flat_vector levels = pm_flat_list(bytes, INT8_WEIGHTS, 1);
    pm_mnn_filter filter = {PM_NO_VALUE, (int64_t)levels.count};
    if (levels.count)
        filter.weights = pm_mnn_cast(op, pm_mnn_vector(op, PUMICE_INT8, levels), PUMICE_FLOAT32);
    else
        filter = pm_mnn_read_filter(op, op->parameter, false);
    filter.bias = pm_mnn_vector(op, PUMICE_INT32, pm_flat_list(bytes, INT8_BIASES, 4));
    filter.bias = pm_mnn_cast(op, filter.bias, PUMICE_FLOAT32);
    int scales = pm_mnn_vector(op, PUMICE_FLOAT32, pm_flat_list(bytes, INT8_SCALES, 4));
    return by_channel(op, "Mul", pm_mnn_convolve(op, x, filter), scales, PM_NCHW);
}

static int convolve_reals(pm_mnn_op *op, int x)
{
    pm_flat steps = pm_flat_table(op->parameter, CONVOLUTION_QUANTISED);
    x = by_number(op, "Mul", x, pm_flat_float(steps, QUANTISED_INPUT_STEP, 0));
    int y = pm_mnn_convolve(op, x, pm_mnn_read_filter(op, op->parameter, true));
    return by_number(op, "Div", y, pm_flat_float(steps, QUANTISED_OUTPUT_STEP, 0));
}

void pm_mnn_convolution_int8(pm_mnn_op *op)
{
    pm_flat bytes = pm_flat_table(op->parameter, CONVOLUTION_INT8);
    int zero = pm_flat_byte(bytes, INT8_ZERO, 0),
        output_zero = pm_flat_byte(bytes, INT8_OUTPUT_ZERO, 0);
    int x = PM_EMIT(op, "mnn.Levels", op->in[0]);
    if (zero)
        x = by_number(op, "Sub", x, (float)zero);

    bool older =
        pm_flat_list(bytes, INT8_BIASES, 4).count && pm_flat_list(bytes, INT8_SCALES, 4).count;
    if (pm_flat_int(bytes, INT8_OUTPUT_TYPE, 0) == ELEMENT_FLOAT)
        pm_cannot_read(op->r, "a result in floats is not supported");
    if (older && (zero || output_zero))
        pm_cannot_read(op->r, "zero points together with integer biases are not supported");
    int y = older ? convolve_levels(op, bytes, x) : convolve_reals(op, x);
    if (output_zero)
        y = by_number(op, "Add", y, (float)output_zero);

    bool relu = pm_mnn_rectifies(op);
    op->out[0] = round_to_bytes(op, y, relu ? output_zero : pm_flat_byte(bytes, INT8_LOW, INT8_MIN),
                                pm_flat_byte(bytes, INT8_HIGH, INT8_MAX));
}

// It adds, whatever its type says, and rounds towards zero.
void pm_mnn_eltwise_int8(pm_mnn_op *op)
{
    enum {
        FIRST_INPUT = 1,
        OUTPUT = 3
    };
    int terms[2];
    for (int k = 0; k < 2; k++)
        terms[k] = scale_tensor(op, pm_flat_table(op->parameter, FIRST_INPUT + k),
                                pm_mnn_cast(op, op->in[k], PUMICE_FLOAT32));
    int sum =
        scale_tensor(op, pm_flat_table(op->parameter, OUTPUT), pm_mnn_emit(op, "Add", terms, 2));
    op->out[0] = pm_mnn_cast(op, pm_mnn_clamp(op, sum, -INT8_MAX, INT8_MAX), PUMICE_INT8);
}
