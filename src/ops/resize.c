// Resize and Upsample. The host works out each axis's positions and weights; the data is gathered.
#include <math.h>

#include "ops/operator.h"

enum {
    UNROLLED_TAPS = 4, // more are summed by a reduction
};

typedef enum interpolation {
    NEAREST,
    LINEAR,
    CUBIC,
} interpolation;

typedef enum transformation {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP_AND_RESIZE,
} transformation;

typedef enum rounding {
    PREFER_FLOOR,
    PREFER_CEIL,
    FLOOR,
    CEIL,
    TOWARD_SOURCE, // before opset 11: floor when enlarging, ceil when shrinking
} rounding;

typedef enum aspect_policy {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER,
} aspect_policy;

typedef struct resized_axis {
    int64_t input, output;
    float scale;
    float start, end; // of the crop, from 0 to 1
} resized_axis;

typedef struct resizing {
    interpolation mode;
    transformation transform;
    rounding nearest;
    bool antialias, exclude_outside;
    float cubic_coefficient, extrapolation;
    resized_axis axes[PM_MAX_RANK];
} resizing;

static resizing read_attributes(pm_builder *b, const pm_node *node)
{
    resizing r = {.transform = ASYMMETRIC, .nearest = TOWARD_SOURCE};
    r.mode = (interpolation)pm_attr_choice(b, node, "mode", "nearest|linear|cubic");
    if (node->opset < 11)
        return r;
    r.transform = (transformation)pm_attr_choice(
        b, node, "coordinate_transformation_mode",
        "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
        "tf_half_pixel_for_nn|tf_crop_and_resize");
    r.nearest = (rounding)pm_attr_choice(b, node, "nearest_mode",
                                         "round_prefer_floor|round_prefer_ceil|floor|ceil");
    r.antialias = pm_attr_int(b, node, "antialias", 0);
    r.exclude_outside = pm_attr_int(b, node, "exclude_outside", 0);
    r.cubic_coefficient = pm_attr_float(b, node, "cubic_coeff_a", -0.75f);
    r.extrapolation = pm_attr_float(b, node, "extrapolation_value", 0);
    return r;
}

// An input that is present and has elements.
static pm_value filled_input(const pm_node *node, size_t index)
{
    pm_value input = pm_input(node, index);
    return input && pm_count(input) > 0 ? input : NULL;
}

static bool read_floats(pm_builder *b, pm_value x, const char *name, int count, float *numbers)
{
    pm_expect_count(b, (size_t)pm_count(x), name, (size_t)count);
    pm_array array = pm_read(b, x);
    if (!pm_failed(b))
        pm_convert(numbers, PUMICE_FLOAT32, array.data, array.type, count);
    return !pm_failed(b);
}

static void set_scale(pm_builder *b, resized_axis *axis, float scale, float output)
{
    if (!(scale > 0 && output < 0x1p31f)) {
        pm_invalid(b, "each scale must be positive, and give a size below 2^31");
        return;
    }
    axis->scale = scale;
    axis->output = (int64_t)output;
}

static void apply_scales(pm_builder *b, pm_value given, const pm_axis_list *listed, resizing *r)
{
    float scales[PM_MAX_RANK];
    if (!read_floats(b, given, "scales", listed->count, scales))
        return;
    for (int k = 0; k < listed->count; k++) {
        resized_axis *axis = &r->axes[listed->items[k]];
        if (scales[k] != 1)
            set_scale(b, axis, scales[k], scales[k] * (float)axis->input);
    }
}

static void apply_sizes(pm_builder *b, const pm_node *node, const pm_axis_list *listed, resizing *r)
{
    pm_shape sizes = pm_shape_from(b, pm_read_integers(b, pm_input(node, 3)));
    int policy =
        pm_attr_choice(b, node, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    if (!pm_expect_count(b, (size_t)sizes.rank, "sizes", (size_t)listed->count))
        return;
    float common = policy == NOT_LARGER ? INFINITY : 0;
    for (int k = 0; k < listed->count; k++) {
        resized_axis *axis = &r->axes[listed->items[k]];
        axis->output = sizes.dims[k];
        axis->scale = axis->input ? (float)axis->output / (float)axis->input : 1;
        common = policy == NOT_LARGER ? fminf(common, axis->scale) : fmaxf(common, axis->scale);
    }
    for (int k = 0; policy != STRETCH && k < listed->count; k++) {
        resized_axis *axis = &r->axes[listed->items[k]];
        set_scale(b, axis, common, roundf(common * (float)axis->input));
    }
}

static void read_axes(pm_builder *b, const pm_node *node, resizing *r)
{
    pm_value x = pm_input(node, 0), scales = filled_input(node, node->opset < 11 ? 1 : 2);
    for (int axis = 0; axis < pm_rank(x); axis++)
        r->axes[axis] = (resized_axis){pm_dim(x, axis), pm_dim(x, axis), 1, 0, 1};
    pm_axis_list listed = pm_list_axes(b, pm_attr_ints(b, node, "axes"), pm_rank(x));
    const pm_attribute *stated = pm_attr(b, node, "scales", PM_ATTRIBUTE_FLOATS);
    if (stated)
        scales = pm_constant(b, PUMICE_FLOAT32, PM_SHAPE((int64_t)stated->count), stated->floats);

    if (!scales == !filled_input(node, 3))
        pm_invalid(b, "needs either scales or sizes");
    else if (scales)
        apply_scales(b, scales, &listed, r);
    else
        apply_sizes(b, node, &listed, r);

    float crop[2 * PM_MAX_RANK];
    pm_value roi = r->transform == CROP_AND_RESIZE ? filled_input(node, 1) : NULL;
    if (!roi || !read_floats(b, roi, "roi", 2 * listed.count, crop))
        return;
    for (int k = 0; k < listed.count; k++) {
        r->axes[listed.items[k]].start = crop[k];
        r->axes[listed.items[k]].end = crop[listed.count + k];
    }
}

// In float32, as ONNX Runtime computes it: rounding decides which element is the nearest.
static float source_position(const resizing *r, const resized_axis *axis, int64_t output)
{
    float o = (float)output, in = (float)axis->input, out = (float)axis->output;
    switch (r->transform) {
    case HALF_PIXEL_SYMMETRIC:
        return in / 2 * (1 - out / (axis->scale * in)) + (o + 0.5f) / axis->scale - 0.5f;
    case PYTORCH_HALF_PIXEL:
        return out > 1 ? (o + 0.5f) / axis->scale - 0.5f : 0;
    case ALIGN_CORNERS:
        return out > 1 ? o * (in - 1) / (out - 1) : 0;
    case ASYMMETRIC:
        return o / axis->scale;
    case TF_HALF_PIXEL:
        return (o + 0.5f) / axis->scale;
    case CROP_AND_RESIZE:
        if (out > 1)
            return axis->start * (in - 1) + o * (axis->end - axis->start) * (in - 1) / (out - 1);
        return 0.5f * (axis->start + axis->end) * (in - 1);
    default:
        return (o + 0.5f) / axis->scale - 0.5f;
    }
}

static int32_t clamp_position(const resized_axis *axis, double position)
{
    return (int32_t)fmin(fmax(position, 0), (double)(axis->input - 1));
}

static int32_t nearest_position(const resizing *r, const resized_axis *axis, int64_t output)
{
    double position = source_position(r, axis, output);
    if (r->nearest == PREFER_FLOOR)
        return clamp_position(axis, ceil(position - 0.5));
    if (r->nearest == PREFER_CEIL)
        return clamp_position(axis, floor(position + 0.5));
    bool up = r->nearest == CEIL || (r->nearest == TOWARD_SOURCE && axis->scale < 1);
    return clamp_position(axis, up ? ceil(position) : floor(position));
}

static bool is_unchanged(const resized_axis *axis)
{
    return axis->output == axis->input && axis->scale == 1 && axis->start == 0 && axis->end == 1;
}

// Axes that repeat or skip elements evenly are views; the others are gathered together.
static pm_value resize_nearest(pm_builder *b, pm_value x, const resizing *r)
{
    pm_value gathered[PM_MAX_RANK] = {0};
    int64_t repeats[PM_MAX_RANK] = {0};
    int rank = pm_rank(x);
    for (int k = 0; k < rank; k++) {
        const resized_axis *axis = &r->axes[k];
        int32_t *at =
            is_unchanged(axis) ? NULL : PM_BUILDER_TABLE(b, int32_t, (size_t)axis->output);
        if (!at)
            continue;
        int64_t times = axis->output / axis->input;
        bool repeated = axis->output % axis->input == 0, strided = true;
        for (int64_t o = 0; o < axis->output; o++) {
            at[o] = nearest_position(r, axis, o);
            repeated = repeated && at[o] == o / times;
            strided = strided && (o < 2 || at[o] - at[o - 1] == at[1] - at[0]);
        }
        if (strided)
            x = pm_strided_slice(b, x, k, at[0], axis->output, at[axis->output > 1] - at[0]);
        else if (repeated)
            repeats[k] = times;
        else
            gathered[k] = pm_constant(b, PUMICE_INT32, PM_SHAPE(axis->output), at);
    }
    x = pm_take_each(b, x, gathered);
    for (int k = 0; k < rank; k++)
        x = repeats[k] ? pm_repeat_each(b, x, k, repeats[k]) : x;
    return x;
}

static double filter_weight(const resizing *r, double distance)
{
    double d = fabs(distance), a = r->cubic_coefficient;
    if (r->mode == LINEAR)
        return fmax(0, 1 - d);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// The positions and weights of one output's taps, which lie `axis->output` apart in the tables.
static void fill_taps(const resizing *r, const resized_axis *axis, int64_t output, int64_t taps,
                      int32_t *positions, double *weights)
{
    double centre = source_position(r, axis, output), total = 0;
    double squeeze = r->antialias ? fmin(axis->scale, 1) : 1;
    for (int64_t t = 0; t < taps; t++) {
        double position = floor(centre) + (double)(t + 1) - (double)taps / 2;
        int64_t at = t * axis->output + output;
        positions[at] = clamp_position(axis, position);
        bool excluded = r->exclude_outside && positions[at] != position;
        weights[at] = excluded ? 0 : filter_weight(r, (position - centre) * squeeze);
        total += weights[at];
    }
    for (int64_t t = 0; total != 0 && t < taps; t++)
        weights[t * axis->output + output] /= total;
}

static pm_value interpolate_axis(pm_builder *b, pm_value x, const resizing *r, int k)
{
    const resized_axis *axis = &r->axes[k];
    double reach = (r->mode == CUBIC ? 2 : 1) / (r->antialias ? fmin(axis->scale, 1) : 1);
    int64_t taps = 2 * (int64_t)ceil(reach);
    pm_shape table = {2, {taps, axis->output}};
    size_t count = pm_check_shape(b, &table) ? (size_t)pm_shape_count(&table) : 0;
    int32_t *at = PM_BUILDER_TABLE(b, int32_t, count);
    double *amounts = PM_BUILDER_TABLE(b, double, count);
    if (!at || !amounts)
        return pm_stand_in();
    for (int64_t o = 0; o < axis->output; o++)
        fill_taps(r, axis, o, taps, at, amounts);
    pm_value positions = pm_constant(b, PUMICE_INT32, &table, at);
    pm_value weights = pm_constant_as(b, pm_constant(b, PUMICE_FLOAT64, &table, amounts), x->type);

    if (taps > UNROLLED_TAPS) {
        pm_value taken = pm_take(b, x, positions, k);
        pm_value terms = pm_mul(b, taken, pm_align(b, weights, pm_rank(taken), k));
        return pm_squeeze(b, pm_reduce(b, PM_OP_ADD, terms, 1U << k), 1U << k);
    }
    pm_value sum = NULL;
    for (int64_t t = 0; t < taps; t++) {
        pm_value taken = pm_take(b, x, pm_pick(b, positions, 0, t), k);
        pm_value term = pm_mul(b, taken, pm_align(b, pm_pick(b, weights, 0, t), pm_rank(x), k));
        sum = sum ? pm_add(b, sum, term) : term;
    }
    return sum;
}

static pm_value interpolate(pm_builder *b, pm_value input, const resizing *r)
{
    pumice_type type = input->type;
    pm_value x = pm_type_is_float(type) ? input : pm_cast(b, input, PUMICE_FLOAT32);
    for (int k = pm_rank(input) - 1; k >= 0; k--)
        if (!is_unchanged(&r->axes[k]))
            x = interpolate_axis(b, x, r, k);
    if (pm_type_is_float(type))
        return x;

    // ONNX Runtime truncates in the plain linear mode. The nudge keeps a flat area's own value.
    bool truncates = r->mode == LINEAR && !r->antialias;
    x = truncates ? pm_affine(b, x, 1 + 0x1p-21, 0) : pm_unary(b, PM_OP_ROUND, x);
    return pm_cast(b, pm_clamp_to_type(b, x, type), type);
}

// Where a crop reaches outside the input, it has the extrapolation value.
static pm_value extrapolate(pm_builder *b, pm_value y, const resizing *r, int k)
{
    const resized_axis *axis = &r->axes[k];
    bool *outside = PM_BUILDER_TABLE(b, bool, (size_t)axis->output), any = false;
    for (int64_t o = 0; outside && o < axis->output; o++) {
        float position = source_position(r, axis, o);
        outside[o] = position < 0 || position > (float)(axis->input - 1);
        any = any || outside[o];
    }
    if (!any)
        return y;
    pm_value mask = pm_constant(b, PUMICE_BOOL, PM_SHAPE(axis->output), outside);
    mask = pm_align(b, mask, pm_rank(y), k);
    return pm_select(b, mask, pm_number(b, y->type, r->extrapolation), y);
}

static pm_value lower_resize(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0);
    resizing r = read_attributes(b, node);
    read_axes(b, node, &r);
    pm_shape shape = x->shape;
    for (int k = 0; k < shape.rank; k++)
        shape.dims[k] = r.axes[k].output;
    if (!pm_check_shape(b, &shape) || pm_shape_count(&shape) == 0)
        return pm_full(b, x->type, &shape, 0);
    if (pm_count(x) == 0)
        return pm_invalid(b, "cannot resize the empty shape %s to %s",
                          pm_shape_text(&x->shape).text, pm_shape_text(&shape).text);

    pm_value y = r.mode == NEAREST ? resize_nearest(b, x, &r) : interpolate(b, x, &r);
    for (int k = 0; r.transform == CROP_AND_RESIZE && k < shape.rank; k++)
        y = extrapolate(b, y, &r, k);
    return y;
}

static const pm_operator operators[] = {
    {"Resize", 10, {2, 2}, lower_resize},
    {"Resize", 11, {1, 4}, lower_resize},
    {"Upsample", 7, {1, 2}, lower_resize},
};

PM_DEFINE_FAMILY(resize, "", operators);
