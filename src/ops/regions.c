// Pools over regions of interest.
#include <math.h>

#include "ops/formulas.h"
#include "ops/interpolation.h"

enum {
    SAMPLES_RANK = 6, // [region, channel, row, column, sample row, sample column]
};

// How the bins of each region are sampled along one axis.
typedef struct bin_samples {
    pm_taps taps;
    pm_value count; // per region, as a float
    pm_value used;  // whether a sample is among its region's `count`
    int64_t most;
} bin_samples;

// One number of each region, scaled to the image and shaped to broadcast over `rank` axes.
static pm_value region_coordinate(pm_builder *b, const pm_node *node, int column, int rank)
{
    pm_value regions = pm_input(node, 1);
    pm_value given = pm_cast(b, pm_pick(b, regions, 1, column), pm_computed_type(regions->type));
    pm_value scaled = pm_affine(b, given, pm_attr_float(b, node, "spatial_scale", 1), 0);
    return pm_align(b, scaled, rank, 0);
}

// k is 0 for rows and 1 for columns.
static bin_samples sample_bins(pm_builder *b, const pm_node *node, int k, int64_t bins)
{
    bool half_pixel =
        node->opset >= 16 &&
        !pm_attr_choice(b, node, "coordinate_transformation_mode", "half_pixel|output_half_pixel");
    pm_value start = region_coordinate(b, node, 1 - k, SAMPLES_RANK);
    pm_value length = pm_sub(b, region_coordinate(b, node, 3 - k, SAMPLES_RANK), start);
    if (half_pixel)
        start = pm_affine(b, start, 1, -0.5);
    else
        length = pm_with(b, PM_OP_MAX, length, 1);
    pm_value bin = pm_with(b, PM_OP_DIV, length, (double)bins);

    // Without a fixed ratio, each region has its own count, and the largest sets the shape.
    bin_samples s = {.most = pm_attr_int(b, node, "sampling_ratio", 0)};
    s.count = s.most > 0 ? pm_integer(b, bin->type, s.most) : pm_unary(b, PM_OP_CEIL, bin);
    if (s.most <= 0) {
        pm_value counts = pm_cast(b, s.count, PUMICE_INT32); // or one NaN would be the largest
        s.most = pm_max(1, pm_read_integer(b, pm_reduce(b, PM_OP_MAX, counts, 1)));
    }
    pm_value sample = pm_cast(b, pm_iota(b, s.most, SAMPLES_RANK, 4 + k), bin->type);
    s.used = pm_binary(b, PM_OP_LESS, sample, s.count);
    s.count = pm_with(b, PM_OP_MAX, s.count, 1);

    pm_value place = pm_cast(b, pm_iota(b, bins, SAMPLES_RANK, 2 + k), bin->type);
    pm_value corner = pm_add(b, start, pm_mul(b, place, bin));
    pm_value at =
        pm_add(b, corner, pm_div(b, pm_mul(b, pm_affine(b, sample, 1, 0.5), bin), s.count));

    // A sample up to one element outside the image reads its edge, and any further out is 0.
    double size = (double)pm_dim(pm_input(node, 0), 2 + k);
    pm_value near = pm_binary(b, PM_OP_EQUAL, at, pm_clamp(b, at, -1, size));
    pm_value counted = pm_binary(b, PM_OP_AND, near, s.used);
    s.taps = pm_linear_taps(b, pm_clamp(b, at, 0, size - 1));
    for (int t = 0; t < s.taps.count; t++)
        s.taps.counted[t] = counted;
    return s;
}

static pm_value lower_roi_align(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), images = pm_input(node, 2);
    int64_t regions = pm_dim(pm_input(node, 1), 0);
    int64_t height = pm_attr_size_or(b, node, "output_height", 1);
    int64_t width = pm_attr_size_or(b, node, "output_width", 1);
    bool average = pm_attr_choice(b, node, "mode", "avg|max") == 0;
    pm_expect_rank(b, x, "X", 4, 4);
    pm_expect_shape(b, pm_input(node, 1), "rois", PM_SHAPE(regions, 4));
    pm_expect_shape(b, images, "batch_indices", PM_SHAPE(regions));

    bin_samples rows = sample_bins(b, node, 0, height), columns = sample_bins(b, node, 1, width);
    images = pm_align(b, pm_cast(b, images, PUMICE_INT32), SAMPLES_RANK, 0);
    pm_sampling s = {
        .image = x,
        .shape = {SAMPLES_RANK, {regions, pm_dim(x, 1), height, width, rows.most, columns.most}},
        .indexing = {{PM_BY_INDEX(0), 1, PM_BY_INDEX(1), PM_BY_INDEX(2)}},
        .taps = {{1, {images}}, rows.taps, columns.taps},
        .index_count = 3,
        .combine = average ? PM_OP_ADD : PM_OP_MAX};
    pm_value samples = pm_sample(b, &s);
    uint32_t axes = pm_axis_range(4, SAMPLES_RANK);
    if (!average) {
        // A region without samples keeps its first, which is 0.
        pm_value used = pm_binary(b, PM_OP_AND, rows.used, columns.used);
        pm_value first = pm_slice(b, pm_slice(b, samples, 4, 0, 1), 5, 0, 1);
        samples = pm_select(b, used, samples, first);
    }
    pm_value pooled = pm_reduce(b, s.combine, samples, axes);
    if (average)
        pooled = pm_div(b, pooled, pm_cast(b, pm_mul(b, rows.count, columns.count), pooled->type));
    return pm_cast(b, pm_squeeze(b, pooled, axes), x->type);
}

// Pools axis 2 + k of [region, channel, row, column] into bins. `filled` gains whether they have
// any elements.
static pm_value pool_bins(pm_builder *b, const pm_node *node, pm_value x, int k, int64_t bins,
                          pm_value *filled)
{
    int rank = 5, axis = 2 + k;
    pm_value start = pm_round_half_away(b, region_coordinate(b, node, 2 - k, rank));
    pm_value end = pm_round_half_away(b, region_coordinate(b, node, 4 - k, rank));
    pm_value length = pm_with(b, PM_OP_MAX, pm_affine(b, pm_sub(b, end, start), 1, 1), 1);
    pm_value bin = pm_with(b, PM_OP_DIV, length, (double)bins);
    pm_value place = pm_cast(b, pm_iota(b, bins, rank, axis), bin->type);
    pm_value low = pm_unary(b, PM_OP_FLOOR, pm_mul(b, place, bin));
    pm_value high = pm_unary(b, PM_OP_CEIL, pm_mul(b, pm_affine(b, place, 1, 1), bin));

    pm_value element = pm_cast(b, pm_iota(b, pm_dim(x, axis), rank, axis + 1), bin->type);
    pm_value offset = pm_sub(b, element, start),
             past_low = pm_binary(b, PM_OP_LESS_EQUAL, low, offset);
    pm_value inside = pm_binary(b, PM_OP_AND, past_low, pm_binary(b, PM_OP_LESS, offset, high));
    uint32_t elements = 2U << axis;
    pm_value any = pm_squeeze(b, pm_reduce(b, PM_OP_OR, inside, elements), elements);
    *filled = pm_binary(b, PM_OP_AND, *filled, any);

    pm_value lowest = pm_number(b, x->type, -INFINITY);
    pm_value candidates = pm_select(b, inside, pm_unsqueeze(b, x, 1U << axis), lowest);
    return pm_squeeze(b, pm_reduce(b, PM_OP_MAX, candidates, elements), elements);
}

static pm_value lower_max_roi_pool(pm_builder *b, const pm_node *node)
{
    pm_value x = pm_input(node, 0), regions = pm_input(node, 1);
    pm_shape bins = pm_shape_from(b, pm_attr_ints(b, node, "pooled_shape"));
    pm_expect_count(b, (size_t)bins.rank, "pooled_shape", 2);
    pm_expect_rank(b, x, "X", 4, 4);
    pm_expect_shape(b, regions, "rois", PM_SHAPE(pm_dim(regions, 0), 5));
    x = pm_take(b, x, pm_cast(b, pm_pick(b, regions, 1, 0), PUMICE_INT32), 0);
    pm_value filled = pm_integer(b, PUMICE_BOOL, true);
    for (int k = 0; k < 2; k++)
        x = pool_bins(b, node, x, k, bins.dims[k], &filled);
    return pm_select(b, filled, x, pm_number(b, x->type, 0));
}

static const pm_operator operators[] = {
    {"MaxRoiPool", 1, {2, 2}, lower_max_roi_pool},
    {"RoiAlign", 10, {3, 3}, lower_roi_align},
};

PM_DEFINE_FAMILY(regions, "", operators);
