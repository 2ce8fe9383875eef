// Convolutions and pools (formats/mnn/operators.h).
#include <inttypes.h>

#include "formats/mnn/operators.h"

static void set_pair(pm_mnn_op *op, const char *name, pm_flat table, int x_slot)
{
    int64_t pair[] = {pm_max(pm_flat_int(table, x_slot + 1, 1), 1),
                      pm_max(pm_flat_int(table, x_slot, 1), 1)};
    pm_mnn_set_ints(op, name, pair, 2);
}

// (top, left, bottom, right). A list of two is a 1-D pool's, and gives only the padded height:
// where the image starts within that is still up to the two fields.
static void set_pads(pm_mnn_op *op, pm_flat table, int x_slot, pm_flat_vector listed)
{
    int64_t x = pm_flat_int(table, x_slot, 0), y = pm_flat_int(table, x_slot + 1, 0);
    int64_t pads[] = {y, x, y, x};
    for (size_t k = 0; listed.count >= 4 && k < 4; k++)
        pads[k] = pm_flat_int_at(listed, k);
    if (listed.count == 2) {
        pads[2] = (int64_t)pm_flat_int_at(listed, 0) + pm_flat_int_at(listed, 1) - y;
        pads[3] = -x;
    }
    pm_mnn_set_ints(op, "pads", pads, 4);
}

static void set_window(pm_mnn_op *op, pm_flat common)
{
    set_pair(op, "strides", common, COMMON_STRIDE_X);
    set_pair(op, "dilations", common, COMMON_DILATION_X);
    pm_flat_vector pads = pm_flat_list(common, COMMON_PADS, 4);
    if (pads.count > 0 && pads.count < 4)
        pm_cannot_read(op->r, "a list of %zu pads is not supported", pads.count);
    set_pads(op, common, COMMON_PAD_X, pads);
    pm_mnn_set_int(op, "pad_mode", pm_flat_byte(common, COMMON_PAD_MODE, 0));
}

// `inputCount` cannot be trusted, so the number of weights tells the one size that is open.
static int shape_filter(pm_mnn_op *op, pm_flat common, pm_mnn_filter filter, pm_shape shape)
{
    shape.dims[shape.rank++] = pm_flat_int(common, COMMON_KERNEL_X + 1, 1);
    shape.dims[shape.rank++] = pm_flat_int(common, COMMON_KERNEL_X, 1);
    int open = shape.dims[0] == -1 ? 0 : 1;
    shape.dims[open] = 1;
    int64_t known = pm_shape_count(&shape);
    if (known <= 0 || filter.count % known != 0)
        pm_malformed(op->r, "%" PRId64 " weights do not fill filters of shape %s", filter.count,
                     pm_shape_text(&shape).text);
    else
        shape.dims[open] = filter.count / known;
    return pm_mnn_reshape(op, filter.weights, &shape);
}

static int forward_filter(pm_mnn_op *op, pm_flat common, pm_mnn_filter filter)
{
    int64_t outputs = pm_max(pm_flat_int(common, COMMON_OUTPUTS, 0), 0);
    return shape_filter(op, common, filter, (pm_shape){2, {outputs, -1}});
}

int pm_mnn_convolve(pm_mnn_op *op, int x, pm_mnn_filter filter)
{
    pm_flat common = pm_flat_table(op->parameter, CONVOLUTION_COMMON);
    int weights = forward_filter(op, common, filter);
    set_window(op, common);
    return PM_EMIT(op, op->row->target, x, weights, filter.bias);
}

bool pm_mnn_rectifies(const pm_mnn_op *op)
{
    pm_flat common = pm_flat_table(op->parameter, CONVOLUTION_COMMON);
    return pm_flat_byte(common, COMMON_RELU, 0) || pm_flat_byte(common, COMMON_RELU6, 0);
}

static int activate(pm_mnn_op *op, pm_flat common, int y)
{
    if (pm_flat_byte(common, COMMON_RELU6, 0))
        return pm_mnn_clamp(op, y, 0, 6);
    return pm_flat_byte(common, COMMON_RELU, 0) ? PM_EMIT(op, "Relu", y) : y;
}

void pm_mnn_convolution(pm_mnn_op *op)
{
    pm_flat common = pm_flat_table(op->parameter, CONVOLUTION_COMMON);
    bool depthwise = op->row->type == TYPE_DEPTHWISE_DECONVOLUTION;
    bool transposed = depthwise || op->row->type == TYPE_DECONVOLUTION;
    int64_t groups = pm_max(pm_flat_int(common, COMMON_GROUP, 1), 1);
    int size = PM_NO_VALUE;
    if (transposed && op->in_count > 1 && pm_flat_byte(common, COMMON_HAS_OUTPUT_SHAPE, 0))
        size = op->in[--op->in_count];

    pm_mnn_filter filter = {pm_mnn_input(op, 1), 0, pm_mnn_input(op, 2)};
    if (op->in_count == 1) {
        filter = pm_mnn_read_filter(op, op->parameter, true);
        int64_t each = depthwise ? 1 : pm_flat_int(common, COMMON_OUTPUTS, 0) / groups;
        filter.weights = transposed ? shape_filter(op, common, filter, (pm_shape){2, {-1, each}})
                                    : forward_filter(op, common, filter);
        if (!transposed)
            op->filter = filter;
    }
    set_window(op, common);
    if (transposed) {
        pm_mnn_set_int(op, "group", depthwise ? 0 : groups);
        pm_mnn_set_list(op, "output_padding", pm_flat_list(common, COMMON_OUTPUT_PADS, 4));
    }
    int y = PM_EMIT(op, op->row->target, op->in[0], filter.weights, filter.bias, size);
    op->out[0] = activate(op, common, y);
}

static bool convolve_alike(const pm_mnn_op *first, const pm_mnn_op *second)
{
    pm_flat one = pm_flat_table(first->parameter, CONVOLUTION_COMMON);
    pm_flat other = pm_flat_table(second->parameter, CONVOLUTION_COMMON);
    pm_flat_vector pads = pm_flat_list(one, COMMON_PADS, 4);
    pm_flat_vector other_pads = pm_flat_list(other, COMMON_PADS, 4);
    bool alike = first->filter.count == second->filter.count && pads.count == other_pads.count;
    for (size_t k = 0; k < 4; k++)
        alike &= pm_flat_int_at(pads, k) == pm_flat_int_at(other_pads, k);
    for (int slot = 0; slot <= COMMON_RELU6; slot++) {
        bool byte = slot == COMMON_PAD_MODE || slot >= COMMON_RELU;
        alike &= byte ? pm_flat_byte(one, slot, 0) == pm_flat_byte(other, slot, 0)
                      : pm_flat_int(one, slot, INT32_MIN) == pm_flat_int(other, slot, INT32_MIN);
    }
    return alike;
}

// Whether a Concat's input `k` is the convolution of part `k` of equal runs of one image's
// channels.
static bool is_group(const pm_mnn_op *op, size_t k)
{
    enum {
        AXIS = 0,
        CUTS = 1,
        SOURCE = 2
    };
    const pm_mnn_op *part = op->producers[k], *first = op->producers[0];
    if (!part || part->filter.count == 0 || part->out[0] != op->in[k] ||
        !convolve_alike(first, part))
        return false;
    const pm_mnn_op *slice = part->producers[0];
    if (!slice || slice != first->producers[0] || slice->row->type != TYPE_SLICE ||
        slice->out_count != op->in_count || slice->out[k] != part->in[0] || slice->in_count != 1)
        return false;

    pm_flat common = pm_flat_table(part->parameter, CONVOLUTION_COMMON);
    int64_t outputs = pm_flat_int(common, COMMON_OUTPUTS, 0);
    int64_t taps = (int64_t)pm_flat_int(common, COMMON_KERNEL_X, 1) *
                   pm_flat_int(common, COMMON_KERNEL_X + 1, 1);
    int64_t width = part->filter.count / pm_max(outputs, 1) / pm_max(taps, 1);
    pm_flat_vector cuts = pm_flat_list(slice->parameter, CUTS, 4);
    return part->filter.bias_count == outputs && pm_flat_int(slice->parameter, AXIS, 0) == 1 &&
           pm_flat_byte(slice->parameter, SOURCE, 0) == 0 &&
           (k == 0 || pm_flat_int_at(cuts, k - 1) == (int64_t)k * width);
}

// The converter cuts a grouped convolution into a Slice, a convolution for each group, and this.
void pm_mnn_concat(pm_mnn_op *op)
{
    enum {
        AXIS = 0
    };
    bool grouped = op->in_count > 1 && pm_flat_int(op->parameter, AXIS, 0) == 1;
    for (size_t k = 0; grouped && k < op->in_count; k++)
        grouped = is_group(op, k) && !op->r->status;
    int *parts = grouped ? PM_SCRATCH(op->r, int, op->in_count) : NULL;
    if (!parts) {
        pm_mnn_translate_plainly(op);
        return;
    }
    int joined[2];
    for (int biases = 0; biases < 2; biases++) {
        for (size_t k = 0; k < op->in_count; k++)
            parts[k] = biases ? op->producers[k]->filter.bias : op->producers[k]->filter.weights;
        pm_mnn_set_int(op, "axis", 0);
        joined[biases] = pm_mnn_emit(op, "Concat", parts, op->in_count);
    }
    const pm_mnn_op *first = op->producers[0];
    pm_flat common = pm_flat_table(first->parameter, CONVOLUTION_COMMON);
    set_window(op, common);
    int y = PM_EMIT(op, "mnn.Convolution", first->producers[0]->in[0], joined[0], joined[1]);
    op->out[0] = activate(op, common, y);
}

// The converter builds 3-D convolutions from these.
void pm_mnn_columns(pm_mnn_op *op)
{
    pm_flat common = pm_flat_table(op->parameter, CONVOLUTION_COMMON);
    set_pair(op, "kernel_shape", common, COMMON_KERNEL_X);
    set_window(op, common);
    pm_mnn_translate_plainly(op);
}

void pm_mnn_dilation(pm_mnn_op *op)
{
    pm_mnn_filter filter = pm_mnn_read_filter(op, op->parameter, true);
    op->out[0] = pm_mnn_convolve(op, op->in[0], filter);
}

static const char *plane_pool(pm_mnn_op *op, int type)
{
    enum {
        PAD_X = 0,
        KERNEL_X = 3,
        STRIDE_X = 5,
        PAD_MODE = 8,
        CEIL = 10,
        PADS = 11,
        COUNTING = 12,
        COUNT_PADDING = 1
    };
    pm_flat pool = op->parameter;
    pm_flat_vector pads = pm_flat_list(pool, PADS, 4);
    int mode = pm_flat_byte(pool, PAD_MODE, 0), counting = pm_flat_byte(pool, COUNTING, 0);
    set_pair(op, "kernel_shape", pool, KERNEL_X);
    set_pair(op, "strides", pool, STRIDE_X);
    if (pads.count != 0 && pads.count != 2 && pads.count != 4)
        pm_cannot_read(op->r, "a list of %zu pads is not supported", pads.count);
    set_pads(op, pool, PAD_X, pads);
    pm_mnn_set_int(op, "pad_mode", mode);
    pm_mnn_set_int(op, "ceil_mode", pm_flat_byte(pool, CEIL, 1));
    pm_mnn_set_int(op, "count_include_pad",
                   counting ? counting == COUNT_PADDING : mode == 0 && !pads.data);
    return PM_CHOOSE(op, "the pool", type, "mnn.MaxPool", "mnn.AveragePool");
}

static const char *volume_pool(pm_mnn_op *op, int type)
{
    enum {
        STRIDES = 0,
        KERNELS = 1,
        PADS = 2,
        PAD_MODE = 4
    };
    pm_flat pool = op->parameter;
    pm_flat_vector listed = pm_flat_list(pool, PADS, 4);
    int mode = pm_flat_byte(pool, PAD_MODE, 0);
    int64_t pads[6];
    for (size_t k = 0; k < PM_COUNT(pads); k++)
        pads[k] = pm_flat_int_at(listed, k % 3);
    if (mode == 0 && listed.count)
        pm_mnn_set_ints(op, "pads", pads, PM_COUNT(pads));
    pm_mnn_set_string(op, "auto_pad",
                      PM_CHOOSE(op, "the padding", mode, "NOTSET", "VALID", "SAME_UPPER"));
    pm_mnn_set_list(op, "strides", pm_flat_list(pool, STRIDES, 4));
    pm_mnn_set_list(op, "kernel_shape", pm_flat_list(pool, KERNELS, 4));
    return PM_CHOOSE(op, "the pool", type, "MaxPool", "AveragePool");
}

// Unless the pool is global, `windowed` sets its attributes and gives its operator.
static void translate_pool(pm_mnn_op *op, int type_slot, int global_slot,
                           const char *(*windowed)(pm_mnn_op *op, int type))
{
    int type = pm_flat_byte(op->parameter, type_slot, 0);
    const char *target = pm_flat_byte(op->parameter, global_slot, 0)
                             ? PM_CHOOSE(op, "the pool", type, "GlobalMaxPool", "GlobalAveragePool")
                             : windowed(op, type);
    op->out[0] = PM_EMIT(op, target, op->in[0]);
}

void pm_mnn_pooling(pm_mnn_op *op)
{
    enum {
        GLOBAL = 2,
        TYPE = 7
    };
    translate_pool(op, TYPE, GLOBAL, plane_pool);
}

void pm_mnn_pooling_3d(pm_mnn_op *op)
{
    enum {
        TYPE = 3,
        GLOBAL = 5
    };
    translate_pool(op, TYPE, GLOBAL, volume_pool);
}
