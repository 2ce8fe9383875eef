// Frame: a camera's bytes as a model's input. docs/frames.md describes it.
//
// Each component is gathered straight from the bytes and blended, and colours are converted only
// then. So the work follows the size of the result, and no converted frame ever exists.
#include <math.h>

#include "base/element.h"
#include "ops/interpolation.h"
#include "ops/operator.h"

typedef enum pixel_format {
    RGB,
    BGR,
    GREY,
    RGBA,
    BGRA,
    NV12,
    NV21,
} pixel_format;

typedef enum frame_filter {
    BILINEAR,
    NEAREST,
    ANTIALIAS,
} frame_filter;

enum {
    Y,
    X,
};

typedef struct frame_axis {
    int64_t start, length; // of the region, in pixels
    int64_t output;
    pm_taps taps; // positions in the region
} frame_axis;

typedef struct framing {
    pm_value bytes; // as given: a gather would have a reshaped frame copied first
    int64_t batch;
    pixel_format format, order;
    frame_filter filter;
    int64_t height; // the rows of pixels; chroma follows them
    frame_axis axes[2];
    pm_value coverage; // the share of each result that lies in the region; NULL if all does
} framing;

// Where some channels lie: pixel (y, x) has them in the row `first_row + y / spread`, from the byte
// `x / spread * step`.
typedef struct component {
    int64_t first_row, spread, step;
    int channels;
    int32_t offsets[3];
} component;

static bool is_yuv(pixel_format format)
{
    return format == NV12 || format == NV21;
}

static int64_t pixel_bytes(pixel_format format)
{
    return format == RGB || format == BGR ? 3 : format == RGBA || format == BGRA ? 4 : 1;
}

/* ---- Geometry ---- */

static void read_frame(pm_builder *b, pm_value frame, framing *f)
{
    if (frame->type != PUMICE_UINT8)
        pm_invalid(b, "a frame must be uint8, not %s", pumice_type_name(frame->type));
    if (!pm_expect_rank(b, frame, "the frame", 2, 4))
        return;
    if (pm_rank(frame) > 2 && pm_dim(frame, -1) != pixel_bytes(f->format))
        pm_invalid(b, "the frame has shape %s, but its format has %d bytes a pixel",
                   pm_shape_text(&frame->shape).text, (int)pixel_bytes(f->format));
    int rank = pm_rank(frame);
    f->bytes = frame;
    f->batch = pm_dim(frame, -4);

    int64_t rows = pm_dim(frame, rank == 4);
    int64_t width = rank == 2 ? pm_dim(frame, 1) / pixel_bytes(f->format) : pm_dim(frame, -2);
    f->height = is_yuv(f->format) ? 2 * rows / 3 : rows;
    if (is_yuv(f->format) && f->height + (f->height + 1) / 2 != rows)
        pm_invalid(b, "%lld rows are not a luma plane and a chroma plane", (long long)rows);
    f->axes[Y].length = f->height;
    f->axes[X].length = is_yuv(f->format) ? width / 2 * 2 : width;
}

static void read_region(pm_builder *b, const pm_node *node, framing *f)
{
    pm_integers region = pm_attr_ints(b, node, "region");
    if (region.count && !pm_expect_count(b, region.count, "region", 4))
        return;
    for (int k = Y; k <= X; k++) {
        frame_axis *axis = &f->axes[k];
        int64_t whole = axis->length;
        axis->start = region.count ? region.items[X - k] : 0;
        int64_t length = region.count ? region.items[2 + X - k] : 0;
        if (axis->start < 0 || axis->start >= whole || length < 0 || length > whole - axis->start) {
            pm_invalid(b, "the region is empty, or reaches outside the frame's %lld %s",
                       (long long)whole, k == Y ? "rows" : "columns");
            return;
        }
        axis->length = length ? length : whole - axis->start;
        axis->output = pm_attr_size_or(b, node, k == Y ? "height" : "width", axis->length);
    }
}

// Where the centres of the result's pixels lie along one axis, as [1, 1, height, width] broadcasts.
static pm_value resized_centres(pm_builder *b, const frame_axis *axis, int k, bool nearest)
{
    float *centres = PM_BUILDER_TABLE(b, float, (size_t)axis->output);
    for (int64_t o = 0; centres && o < axis->output; o++) {
        double edge = (double)(2 * o + 1) * (double)axis->length / (double)(2 * axis->output);
        centres[o] = (float)(nearest ? floor(edge) : edge - 0.5);
    }
    return pm_align(b, pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(axis->output), centres), 4, 2 + k);
}

// Likewise, from matrices of shape [batch, 2, 3].
static pm_value warped_centres(pm_builder *b, const framing *f, pm_value matrices, int k)
{
    pm_value row = pm_align(b, pm_pick(b, matrices, 1, X - k), 4, 0);
    pm_value sum = pm_slice(b, row, 1, 2, 1);
    for (int from = Y; from <= X; from++) {
        pm_value place = pm_cast(b, pm_iota(b, f->axes[from].output, 4, 2 + from), PUMICE_FLOAT32);
        sum = pm_add(b, sum, pm_mul(b, pm_slice(b, row, 1, X - from, 1), place));
    }
    return sum;
}

// Gives the frames and the matrices one batch.
static pm_value read_matrices(pm_builder *b, pm_value matrices, framing *f)
{
    if (f->filter == ANTIALIAS)
        pm_unsupported(b, "a warp cannot be antialiased");
    if (!pm_expect_float(b, matrices, "the matrix") ||
        !pm_expect_rank(b, matrices, "the matrix", 2, 3))
        return matrices;
    matrices = pm_align(b, pm_cast(b, matrices, PUMICE_FLOAT32), 3, 3 - pm_rank(matrices));
    pm_expect_shape(b, matrices, "the matrices", PM_SHAPE(pm_dim(matrices, 0), 2, 3));
    f->batch = pm_broadcast_shapes(b, PM_SHAPE(f->batch), PM_SHAPE(pm_dim(matrices, 0))).dims[0];
    return matrices;
}

static void place_taps(pm_builder *b, framing *f, pm_value matrices, bool black_outside)
{
    for (int k = Y; k <= X; k++) {
        frame_axis *axis = &f->axes[k];
        bool nearest = f->filter == NEAREST || (!matrices && axis->output == axis->length);
        pm_value centres =
            matrices ? warped_centres(b, f, matrices, k) : resized_centres(b, axis, k, nearest);
        axis->taps = (nearest ? pm_nearest_taps : pm_linear_taps)(b, centres);
        if (!matrices || !black_outside)
            continue;
        pm_zero_outside(b, &axis->taps, axis->length);
        const pm_value *weights = axis->taps.weights;
        pm_value inside = nearest ? weights[0] : pm_add(b, weights[0], weights[1]);
        f->coverage = k == Y ? inside : pm_mul(b, f->coverage, inside);
    }
}

/* ---- Sampling one component: each gives float32 [batch, channels, height, width] ---- */

// Axis 1 of `rank`.
static pm_value channel_offsets(pm_builder *b, const component *c, int rank)
{
    return pm_align(b, pm_constant(b, PUMICE_INT32, PM_SHAPE(c->channels), c->offsets), rank, 1);
}

// The frame's indices for these positions in the region.
static pm_value locate(pm_builder *b, const framing *f, const component *c, int k,
                       pm_value positions)
{
    const frame_axis *axis = &f->axes[k];
    pm_value at = pm_clamp(b, positions, 0, (double)(axis->length - 1));
    at = pm_affine(b, at, 1, (double)axis->start);
    if (c->spread > 1)
        at = pm_with(b, PM_OP_DIV, at, (double)c->spread);
    if (k == Y)
        return pm_affine(b, at, 1, (double)c->first_row);
    if (pm_rank(f->bytes) > 2 && pm_dim(f->bytes, -1) > 1)
        return at; // the channels have an axis of their own
    return pm_add(b, pm_affine(b, at, (double)c->step, 0), channel_offsets(b, c, pm_rank(at)));
}

// `taps` holds the frame's indices, by axis; with none for Y, axis 2 of the result runs over the
// rows. `sizes` are the result's, after batch and channels.
static pm_value gather(pm_builder *b, const framing *f, const component *c, const pm_taps taps[2],
                       const pm_shape *sizes)
{
    int first = pm_rank(f->bytes) == 4;
    pm_shape shape = *PM_SHAPE(f->batch, c->channels);
    for (int axis = 0; axis < sizes->rank; axis++)
        pm_append_dim(b, &shape, sizes->dims[axis]);
    pm_sampling sampling = {.image = f->bytes, .shape = shape, .combine = PM_OP_ADD};
    const pm_taps by_axis[] = {taps[Y], taps[X], {1, {channel_offsets(b, c, shape.rank)}}};
    for (int k = 0; k < 3 && first + k < pm_rank(f->bytes); k++) {
        sampling.indexing.from[first + k] =
            by_axis[k].count ? PM_BY_INDEX(sampling.index_count) : 2;
        if (by_axis[k].count)
            sampling.taps[sampling.index_count++] = by_axis[k];
    }
    if (first && pm_dim(f->bytes, 0) != f->batch) { // an axis of size 1 stands for the one frame
        sampling.shape = *PM_SHAPE(1);
        for (int axis = 0; axis < shape.rank; axis++)
            pm_append_dim(b, &sampling.shape, shape.dims[axis]);
    }
    return pm_reshape(b, pm_cast(b, pm_sample(b, &sampling), PUMICE_FLOAT32), &shape);
}

static pm_value interpolate(pm_builder *b, const framing *f, const component *c)
{
    pm_taps taps[2] = {f->axes[Y].taps, f->axes[X].taps};
    for (int k = Y; k <= X; k++) {
        for (int t = 0; t < taps[k].count; t++)
            taps[k].positions[t] = locate(b, f, c, k, taps[k].positions[t]);
    }
    return gather(b, f, c, taps, PM_SHAPE(f->axes[Y].output, f->axes[X].output));
}

// A triangle around each centre, which widens as the picture shrinks so that every pixel counts.
// Both tables are [output, taps]. The weights are whole numbers, so that ties are exact.
static void make_triangles(pm_builder *b, const frame_axis *axis, pm_value *positions,
                           pm_value *weights)
{
    int64_t in = axis->length, out = axis->output;
    int64_t reach = 2 * pm_max(in, out); // in units of half a pixel over `out`
    pm_shape table = {2, {out, in == out ? 1 : (reach + out - 1) / out}};
    size_t count = pm_check_shape(b, &table) ? (size_t)pm_shape_count(&table) : 0;
    int32_t *at = PM_BUILDER_TABLE(b, int32_t, count);
    float *amounts = PM_BUILDER_TABLE(b, float, count);
    for (size_t i = 0; at && amounts && i < count; i++) {
        int64_t centre = (2 * ((int64_t)i / table.dims[1]) + 1) * in;
        int64_t first = pm_max(centre - reach + out, 0) / (2 * out);
        int64_t position = first + (int64_t)i % table.dims[1];
        int64_t distance = (2 * position + 1) * out - centre;
        at[i] = (int32_t)pm_min(position, in - 1);
        amounts[i] = position < in ? (float)pm_max(reach - pm_max(distance, -distance), 0) : 0;
    }
    *positions = pm_constant(b, PUMICE_INT32, &table, at);
    *weights = pm_constant(b, PUMICE_FLOAT32, &table, amounts);
}

// The mean over the axis after `axis`, to the nearest byte, with halves rounded up.
static pm_value round_mean(pm_builder *b, pm_value taken, pm_value weights, int axis)
{
    uint32_t taps = 2U << axis;
    weights = pm_align(b, weights, pm_rank(taken), axis);
    pm_value sum = pm_reduce(b, PM_OP_ADD, pm_mul(b, taken, weights), taps);
    pm_value mean = pm_div(b, sum, pm_reduce(b, PM_OP_ADD, weights, taps));
    // A GPU's division may fall short of a tie by a few bits.
    return pm_squeeze(b, pm_unary(b, PM_OP_FLOOR, pm_affine(b, mean, 1 + 0x1p-22, 0.5)), taps);
}

// Along the rows and then down the columns, with bytes after each, as Pillow has it.
static pm_value antialias(pm_builder *b, const framing *f, const component *c)
{
    const frame_axis *down = &f->axes[Y];
    int64_t top = c->first_row + down->start / c->spread;
    int64_t rows = c->first_row + (down->start + down->length - 1) / c->spread + 1 - top;
    pm_value positions, weights;
    make_triangles(b, &f->axes[X], &positions, &weights);
    pm_taps taps[2] = {[X] = {1, {locate(b, f, c, X, pm_align(b, positions, 5, 3))}}};
    pm_shape sizes = {3, {top + rows, pm_dim(positions, 0), pm_dim(positions, 1)}};
    pm_value taken = pm_slice(b, gather(b, f, c, taps, &sizes), 2, top, rows);
    pm_value narrowed = round_mean(b, taken, weights, 3);

    make_triangles(b, down, &positions, &weights);
    positions = pm_affine(b, locate(b, f, c, Y, positions), 1, (double)-top);
    return round_mean(b, pm_take(b, narrowed, positions, 2), weights, 2);
}

// Less `zero`, which is what the component has where the picture is black.
static pm_value sample(pm_builder *b, const framing *f, component c, double zero)
{
    pm_value x = (f->filter == ANTIALIAS ? antialias : interpolate)(b, f, &c);
    if (!f->coverage || zero == 0)
        return pm_affine(b, x, 1, -zero);
    return pm_sub(b, x, pm_affine(b, f->coverage, zero, 0));
}

/* ---- Colour ---- */

static pm_value by_channel(pm_builder *b, const float *numbers, int64_t count)
{
    return pm_align(b, pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(count), numbers), 4, 1);
}

static pm_value from_packed(pm_builder *b, const framing *f)
{
    int32_t red = f->format == BGR || f->format == BGRA ? 2 : 0;
    component c = {0, 1, pixel_bytes(f->format), f->order == GREY ? 1 : 3, {0}};
    if (f->format == GREY)
        return sample(b, f, c, 0);
    if (f->order != GREY) {
        int32_t first = f->order == RGB ? red : 2 - red;
        return sample(b, f, (component){0, 1, c.step, 3, {first, 1, 2 - first}}, 0);
    }
    static const double thousandths[] = {299, 587, 114}; // BT.601's luma
    pm_value sum = NULL;
    for (int32_t k = 0; k < 3; k++) {
        c.offsets[0] = red ? 2 - k : k;
        pm_value term = pm_affine(b, sample(b, f, c, 0), thousandths[k], 0);
        sum = sum ? pm_add(b, sum, term) : term;
    }
    return pm_with(b, PM_OP_DIV, sum, 1000);
}

static pm_value from_yuv(pm_builder *b, const pm_node *node, const framing *f)
{
    int space = pm_attr_choice(b, node, "yuv", "bt601|bt601_limited|bt709|bt709_limited");
    bool limited = space % 2;
    double kr = space < 2 ? 0.299 : 0.2126, kb = space < 2 ? 0.114 : 0.0722, kg = 1 - kr - kb;
    pm_value y = sample(b, f, (component){0, 1, 1, 1, {0}}, limited ? 16 : 0);
    y = pm_affine(b, y, limited ? 255.0 / 219 : 1, 0);

    // What U and then V add to red, green and blue.
    const double gains[2][3] = {{0, -kb * (1 - kb) / kg, 1 - kb}, {1 - kr, -kr * (1 - kr) / kg, 0}};
    for (int32_t k = 0; f->order != GREY && k < 2; k++) {
        float ordered[3];
        for (int channel = 0; channel < 3; channel++)
            ordered[f->order == RGB ? channel : 2 - channel] =
                (float)(gains[k][channel] * (limited ? 255.0 / 112 : 2));
        component chroma = {f->height, 2, 2, 1, {f->format == NV12 ? k : 1 - k}};
        pm_value difference = sample(b, f, chroma, 128);
        y = pm_add(b, y, pm_mul(b, difference, by_channel(b, ordered, 3)));
    }
    return pm_clamp(b, y, 0, 255);
}

static pm_value adjust(pm_builder *b, const pm_node *node, const char *name, pm_op op, pm_value x)
{
    const pm_attribute *numbers = pm_attr(b, node, name, PM_ATTRIBUTE_FLOATS);
    if (!numbers ||
        (numbers->count != 1 && !pm_expect_count(b, numbers->count, name, (size_t)pm_dim(x, 1))))
        return x;
    return pm_binary(b, op, x, by_channel(b, numbers->floats, (int64_t)numbers->count));
}

static pm_value lower_frame(pm_builder *b, const pm_node *node)
{
    framing f = {0};
    f.format = (pixel_format)pm_attr_choice(b, node, "format", "rgb|bgr|grey|rgba|bgra|nv12|nv21");
    f.order = (pixel_format)pm_attr_choice(b, node, "channels", "rgb|bgr|grey");
    f.filter = (frame_filter)pm_attr_choice(b, node, "filter", "bilinear|nearest|antialias");
    bool black_outside = pm_attr_choice(b, node, "border", "black|edge") == 0;
    pumice_type type = pm_attr_type(b, node, "to", PUMICE_FLOAT32);
    read_frame(b, pm_input(node, 0), &f);
    read_region(b, node, &f);
    pm_value matrices = pm_input(node, 1);
    if (matrices && !pm_failed(b))
        matrices = read_matrices(b, matrices, &f);
    if (pm_failed(b))
        return pm_stand_in();

    place_taps(b, &f, matrices, black_outside);
    pm_value x = is_yuv(f.format) ? from_yuv(b, node, &f) : from_packed(b, &f);
    x = adjust(b, node, "mean", PM_OP_SUB, x);
    x = adjust(b, node, "scale", PM_OP_MUL, x);
    if (!pm_type_is_float(type))
        x = pm_clamp_to_type(b, pm_unary(b, PM_OP_ROUND, x), type);
    x = pm_cast(b, x, type);
    return pm_attr_int(b, node, "channels_last", 0) ? pm_move_axis(b, x, 1, 3) : x;
}

static const pm_operator operators[] = {
    {"Frame", 1, {1, 2}, lower_frame},
};

PM_DEFINE_FAMILY(frames, "pumice", operators);
