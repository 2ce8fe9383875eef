// Fourier transforms, windows and mel filters. A last axis of 2 holds a complex number's parts; one
// of 1 is a real number.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/operator.h"

enum {
    LONGEST_TABLE = 1 << 24, // entries that are worked out on the host
    DIRECT_LENGTH = 512,     // up to here, one matrix product beats several passes
    LARGEST_RADIX = 64,
    LARGEST_PRIME = 1 << 15, // a prime factor costs its square
};

static const double tau = 6.283185307179586;

// NULL after a failure.
static double *new_table(pm_builder *b, const char *what, int64_t rows, int64_t columns)
{
    if (rows < 0 || columns < 0)
        pm_invalid(b, "%s has a negative size", what);
    else if (pm_max(rows, columns) > LONGEST_TABLE || rows * columns > LONGEST_TABLE)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "%s needs more than %d entries", what, LONGEST_TABLE);
    return pm_failed(b) ? NULL : PM_BUILDER_TABLE(b, double, (size_t)(rows * columns) + 1);
}

static pm_value table_constant(pm_builder *b, const double *table, pumice_type type,
                               const pm_shape *shape)
{
    void *stored = pm_failed(b)
                       ? NULL
                       : pm_builder_array(b, (size_t)pm_shape_count(shape) + 1, sizeof(double));
    if (!stored)
        return pm_stand_in();
    pm_convert(stored, type, table, PUMICE_FLOAT64, pm_shape_count(shape));
    return pm_constant(b, type, shape, stored);
}

// sin(tau * k / n), with exact zeros and symmetry so that what should cancel does.
static double sine_of_turn(int64_t k, int64_t n)
{
    int64_t halves = 2 * k % (2 * n), within = halves % n;
    double size = sin(tau / 2 * (double)pm_min(within, n - within) / (double)n);
    return halves < n ? size : -size;
}

// [rows, columns, 2, parts]: the matrices that turn a number by sign * row * column / length turns.
// They come from a table, since a GPU's own sine is not accurate enough.
static pm_value rotations(pm_builder *b, pm_value like, int64_t rows, int64_t columns,
                          int64_t length, int sign)
{
    double *table = new_table(b, "the transform", length, 4);
    for (int64_t k = 0; table && k < length; k++) {
        double *matrix = table + 4 * k;
        matrix[0] = matrix[3] = sine_of_turn(4 * k + length, 4 * length);
        matrix[2] = sign * sine_of_turn(k, length);
        matrix[1] = -matrix[2];
    }
    pm_value all = table_constant(b, table, like->type, PM_SHAPE(length, 2, 2));
    pm_value row = pm_iota(b, rows, 2, 0);
    pm_value turns =
        pm_with(b, PM_OP_REM, pm_mul(b, row, pm_iota(b, columns, 2, 1)), (double)length);
    return pm_take(b, pm_slice(b, all, 2, 0, pm_dim(like, -1)), turns, 0);
}

// The first `bins` of the transform of [rows, length, parts], as one product.
static pm_value transform_directly(pm_builder *b, pm_value x, int64_t bins, int sign)
{
    int64_t length = pm_dim(x, 1);
    if (length > LARGEST_PRIME)
        return pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "the length has a prime factor above %d",
                         LARGEST_PRIME);
    pm_value matrix = pm_move_axis(b, rotations(b, x, bins, length, length, sign), 2, 1);
    uint32_t summed = pm_axis_range(3, 5);
    return pm_squeeze(b, pm_contract(b, pm_unsqueeze(b, x, pm_axis_range(1, 3)), matrix, summed),
                      summed);
}

// The largest small factor, or else the smallest one; the length itself if it is not to be split.
static int64_t choose_radix(int64_t length)
{
    if (length <= DIRECT_LENGTH)
        return length;
    for (int64_t radix = LARGEST_RADIX; radix > 1; radix--)
        if (length % radix == 0)
            return radix;
    for (int64_t radix = LARGEST_RADIX; radix * radix <= length; radix++)
        if (length % radix == 0)
            return radix;
    return length;
}

// Swaps the two factors of [rows * first, second, parts], giving [rows * second, first, parts].
static pm_value swap_factors(pm_builder *b, pm_value x, int64_t first)
{
    pm_value apart = pm_split_axis(b, x, 0, pm_dim(x, 0) / first, first);
    return pm_merge_axes(b, pm_move_axis(b, apart, 1, 2), 0, 2);
}

// Cooley and Tukey's method: transforms across a stride, a rotation, then transforms along it.
// NOLINTNEXTLINE(misc-no-recursion): each level at least halves the length
static pm_value transform(pm_builder *b, pm_value x, int64_t bins, int sign)
{
    int64_t rows = pm_dim(x, 0), length = pm_dim(x, 1), radix = choose_radix(length);
    if (radix == length)
        return transform_directly(b, x, bins, sign);
    int64_t rest = length / radix;
    pm_value strided = pm_reshape(b, x, PM_SHAPE(rows * radix, rest, pm_dim(x, 2)));
    pm_value across = transform_directly(b, swap_factors(b, strided, radix), radix, sign);

    pm_value apart = pm_reshape(b, across, PM_SHAPE(rows, rest, radix, 1, 2));
    pm_value turned =
        pm_contract(b, apart, rotations(b, across, rest, radix, length, sign), 1U << 4);
    turned = pm_reshape(b, turned, PM_SHAPE(rows * rest, radix, 2));
    pm_value along = transform(b, swap_factors(b, turned, rest), rest, sign);
    return pm_slice(b, pm_reshape(b, swap_factors(b, along, radix), PM_SHAPE(rows, length, 2)), 1,
                    0, bins);
}

// Along the axis before the last, with any before it.
static pm_value transform_rows(pm_builder *b, pm_value x, int64_t bins, int sign)
{
    int leading = pm_rank(x) - 2;
    if (pm_dim(x, -2) > LONGEST_TABLE / 4)
        return pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "a transform's length is at most %d",
                         LONGEST_TABLE / 4);
    if (pm_dim(x, -1) != 1 && pm_dim(x, -1) != 2)
        return pm_invalid(b, "the last axis of shape %s must be 1 or 2",
                          pm_shape_text(&x->shape).text);
    if (!pm_expect_float(b, x, "the signal"))
        return pm_stand_in();
    pm_shape shape = x->shape;
    shape.dims[leading] = bins;
    shape.dims[leading + 1] = 2;
    return pm_reshape(b, transform(b, pm_merge_axes(b, x, 0, leading), bins, sign), &shape);
}

// Half of a real signal's spectrum, padded to `length`, with the bins that have a mirror image
// doubled. The real part of its inverse transform is that of the whole spectrum.
static pm_value double_mirrored(pm_builder *b, pm_value x, int64_t length)
{
    int axis = pm_rank(x) - 2;
    pm_value half = pm_slice(b, x, axis, 0, length / 2 + 1);
    pm_value twice = pm_with(b, PM_OP_MUL, pm_iota(b, length / 2 + 1, 2, 0), 2);
    pm_value alone = pm_with(b, PM_OP_EQUAL, pm_with(b, PM_OP_REM, twice, (double)length), 0);
    return pm_slice(b, pm_select(b, alone, half, pm_affine(b, half, 2, 0)), axis, 0, length);
}

static pm_value lower_dft(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), given_length = pm_input(node, 1),
             given_axis = pm_input(node, 2);
    bool inverse = pm_attr_int(b, node, "inverse", 0),
         onesided = pm_attr_int(b, node, "onesided", 0);
    int64_t usual_axis = node->opset < 20 ? pm_attr_int(b, node, "axis", 1) : -2;
    int axis = pm_axis(b, given_axis ? pm_read_integer(b, given_axis) : usual_axis, pm_rank(x));
    int work = pm_rank(x) - 2;
    if (axis > work)
        return pm_invalid(b, "the last axis holds the real and imaginary parts");
    int64_t length = inverse && onesided ? 2 * (pm_dim(x, axis) - 1) : pm_dim(x, axis);
    if (given_length)
        length = pm_read_integer(b, given_length);
    if (length < 1)
        return pm_invalid(b, "cannot transform a length of %" PRId64, length);

    x = pm_move_axis(b, x, axis, work);
    x = inverse && onesided ? double_mirrored(b, x, length) : pm_slice(b, x, work, 0, length);
    pm_value y =
        transform_rows(b, x, onesided && !inverse ? length / 2 + 1 : length, inverse ? 1 : -1);
    if (inverse)
        y = pm_with(b, PM_OP_DIV, pm_slice(b, y, work + 1, 0, onesided ? 1 : 2), (double)length);
    return pm_move_axis(b, y, work, axis);
}

static pm_value lower_stft(pm_builder *b, const pm_node *node)
{
    pm_value signal = pm_input(node, 0), window = pm_input(node, 2);
    if (pm_rank(signal) == 2) // as PyTorch exports it
        signal = pm_unsqueeze(b, signal, 1U << 2);
    pm_expect_rank(b, signal, "the signal", 3, 3);
    int64_t samples = pm_dim(signal, 1), step = pm_read_integer(b, pm_input(node, 1));
    int64_t length = window ? pm_count(window) : samples;
    if (pm_input(node, 3))
        length = pm_read_integer(b, pm_input(node, 3));
    if (step < 1 || length < 1 || length > samples)
        return pm_invalid(b,
                          "frames of %" PRId64 " every %" PRId64 " do not fit %" PRId64 " samples",
                          length, step, samples);

    const pm_shape *shape =
        PM_SHAPE(pm_dim(signal, 0), (samples - length) / step + 1, length, pm_dim(signal, 2));
    pm_view sliding = {.step = {{1}, {0, pm_min(step, samples), 1}, {0, 0, 0, 1}}};
    pm_value frames = pm_apply_view(b, signal, shape, &sliding);
    if (window && pm_expect_shape(b, window, "the window", PM_SHAPE(length)))
        frames = pm_mul(b, frames, pm_align(b, window, 2, 0));
    return transform_rows(b, frames, pm_attr_int(b, node, "onesided", 1) ? length / 2 + 1 : length,
                          -1);
}

enum {
    HANN,
    HAMMING,
    BLACKMAN
};

static pm_value lower_window(pm_builder *b, const pm_node *node)
{
    static const double cosine_terms[][3] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    double terms[3];
    memcpy(terms, cosine_terms[node->op->variant], sizeof(terms));
    if (node->op->variant == HAMMING && node->opset >= 29) {
        terms[0] = pm_attr_float(b, node, "alpha", 0.54f);
        terms[1] = -pm_attr_float(b, node, "beta", 0.46f);
    }
    int64_t size = pm_read_integer(b, pm_input(node, 0));
    double period = (double)size - (pm_attr_int(b, node, "periodic", 1) ? 0 : 1);
    double *table = new_table(b, "the window", size, 1);
    for (int64_t k = 0; table && k < size; k++) {
        double angle = tau * (double)k / period;
        table[k] = terms[0] + terms[1] * cos(angle) + terms[2] * cos(2 * angle);
    }
    return table_constant(b, table, pm_attr_type(b, node, "output_datatype", PUMICE_FLOAT32),
                          PM_SHAPE(size));
}

// Each filter is a triangle over the bins of three neighbouring points, evenly spaced in mels.
static pm_value lower_mel_weights(pm_builder *b, const pm_node *node)
{
    int64_t filters = pm_read_integer(b, pm_input(node, 0)),
            length = pm_read_integer(b, pm_input(node, 1));
    double rate = pm_read_number(b, pm_input(node, 2));
    double low = pm_read_number(b, pm_input(node, 3)), high = pm_read_number(b, pm_input(node, 4));
    if (length < 1 || !(rate > 0 && low >= 0 && low <= high && high < INFINITY))
        return pm_invalid(b, "needs a positive length and rate, and edges in order from 0");
    int64_t bins = length / 2 + 1;
    double *table = new_table(b, "the matrix", bins, filters);

    // The mel scale is a multiple of log(1 + hertz / 700).
    double first = log1p(low / 700), spacing = (log1p(high / 700) - first) / ((double)filters + 2);
    for (int64_t filter = 0; table && filter < filters; filter++) {
        double corners[3];
        for (int k = 0; k < 3; k++) {
            double hertz = 700 * expm1(first + spacing * (double)(filter + k));
            corners[k] = floor(((double)length + 1) * hertz / rate);
        }
        for (int64_t bin = 0; bin < bins; bin++) {
            double offset = (double)bin - corners[1],
                   reach = corners[offset < 0 ? 0 : 2] - corners[1];
            table[bin * filters + filter] =
                offset == 0 ? 1 : fmax(0, 1 - fabs(offset) / fabs(reach));
        }
    }
    return table_constant(b, table, pm_attr_type(b, node, "output_datatype", PUMICE_FLOAT32),
                          PM_SHAPE(bins, filters));
}

static const pm_operator operators[] = {
    {"DFT", .since = 17, .inputs = {1, 3}, .lower = lower_dft},
    {"STFT", .since = 17, .inputs = {2, 4}, .lower = lower_stft},
    {"HannWindow", .since = 17, .inputs = {1, 1}, .lower = lower_window, .variant = HANN},
    {"HammingWindow", .since = 17, .inputs = {1, 1}, .lower = lower_window, .variant = HAMMING},
    {"BlackmanWindow", .since = 17, .inputs = {1, 1}, .lower = lower_window, .variant = BLACKMAN},
    {"MelWeightMatrix", .since = 17, .inputs = {5, 5}, .lower = lower_mel_weights},
};

PM_DEFINE_FAMILY(signal, "", operators);
