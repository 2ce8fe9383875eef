// Sampling 2-D and cube textures. All of a sample's taps are one gather, so the texture's gradient
// is one scatter.
#include <math.h>
#include <stdlib.h>

#include "ir/derivatives.h"
#include "ops/render/atlas.h"
#include "ops/render/operators.h"

// The axes of what is computed for each tap.
enum {
    LEVEL,
    ROW,
    COLUMN,
    IMAGE,
    SAMPLE,
    RANK,
};

typedef enum border {
    WRAP,
    CLAMP,
    ZERO,
    RIM, // a cube's face goes on into its neighbours
} border;

// Where the samples lie on a face. All are [N, samples], but a slope has the screen's axes first.
typedef struct lookup {
    pm_value uv[2], slopes[2];    // no slopes without mipmaps
    pm_value face, has_direction; // cubes only
} lookup;

// Along one axis: int32 positions, and their weights.
typedef struct taps {
    pm_value positions, weights;
} taps;

/* ---- Cubes ---- */

// A vector's component along one of the three axes of each sample's face.
static pm_value on_face(pm_builder *b, pm_value vectors, pm_value face, int k)
{
    pm_value result = NULL;
    for (int f = 0; f < PM_CUBE_FACES; f++) {
        int direction = pm_cube_axes[f][k];
        pm_value part = pm_pick(b, vectors, pm_rank(vectors) - 1, abs(direction) - 1);
        part = direction < 0 ? pm_unary(b, PM_OP_NEG, part) : part;
        result = result ? pm_select(b, pm_with(b, PM_OP_EQUAL, face, f), part, result) : part;
    }
    return result;
}

// The first of the largest components decides.
static pm_value choose_face(pm_builder *b, pm_value directions)
{
    pm_value face = NULL, largest = NULL;
    for (int axis = 0; axis < 3; axis++) {
        pm_value part = pm_pick(b, directions, 2, axis), size = pm_unary(b, PM_OP_ABS, part);
        pm_value negative = pm_cast(b, pm_with(b, PM_OP_LESS, part, 0), PUMICE_INT32);
        pm_value own = pm_affine(b, negative, 1, 2 * axis);
        face = face ? pm_select(b, pm_binary(b, PM_OP_LESS, largest, size), own, face) : own;
        largest = largest ? pm_binary(b, PM_OP_MAX, largest, size) : size;
    }
    return face;
}

static lookup look_into_cube(pm_builder *b, pm_value directions, pm_value slopes)
{
    lookup l = {.face = choose_face(b, directions)};
    pm_value distance = on_face(b, directions, l.face, 2);
    l.has_direction = pm_cast(b, distance, PUMICE_BOOL);
    distance = pm_where(b, l.has_direction, distance, 1);
    for (int k = 0; k < 2; k++) {
        pm_value along = pm_div(b, on_face(b, directions, l.face, k), distance);
        l.uv[k] = pm_affine(b, along, 0.5, 0.5);
        if (!slopes)
            continue;
        pm_value receding = pm_mul(b, along, on_face(b, slopes, l.face, 2));
        pm_value moving = pm_sub(b, on_face(b, slopes, l.face, k), receding);
        l.slopes[k] = pm_affine(b, pm_div(b, moving, distance), 0.5, 0);
    }
    return l;
}

/* ---- Taps ---- */

// The whole numbers around `at`, along `axis`.
static taps straddle(pm_builder *b, pm_value at, int axis)
{
    pm_value below = pm_unary(b, PM_OP_FLOOR, at), above = pm_sub(b, at, below);
    pm_value which = pm_iota(b, 2, RANK, axis), is_second = pm_cast(b, which, PUMICE_BOOL);
    pm_value weights = pm_select(b, is_second, above, pm_with_left(b, PM_OP_SUB, 1, above));
    return (taps){pm_add(b, pm_cast(b, below, PUMICE_INT32), which), weights};
}

// The level whose texels are as long as the longer of a pixel's two sides.
static taps choose_levels(pm_builder *b, const lookup *l, const pm_atlas *atlas)
{
    if (atlas->levels == 1) {
        pm_value first = pm_integer(b, PUMICE_INT32, 0);
        return (taps){first, pm_number(b, PUMICE_FLOAT32, 1)};
    }
    pm_value across = pm_affine(b, l->slopes[0], atlas->widths[0], 0);
    pm_value down = pm_affine(b, l->slopes[1], atlas->heights[0], 0);
    across = pm_mul(b, across, across);
    pm_value squares = pm_add(b, across, pm_mul(b, down, down));
    pm_value first = pm_pick(b, squares, 0, 0);
    pm_value longer = pm_binary(b, PM_OP_MAX, first, pm_pick(b, squares, 0, 1));
    pm_value level =
        pm_affine(b, pm_unary(b, PM_OP_LOG, pm_with(b, PM_OP_MAX, longer, 1)), 0.5 / log(2), 0);
    return straddle(b, pm_with(b, PM_OP_MIN, level, atlas->levels - 1), LEVEL);
}

// A level past the last has no weight, and reads the last.
static pm_value by_level(pm_builder *b, const pm_atlas *atlas, const int32_t *table,
                         pm_value levels)
{
    return pm_take(b, pm_constant(b, PUMICE_INT32, PM_SHAPE(atlas->levels), table), levels, 0);
}

static taps choose_texels(pm_builder *b, pm_value u, pm_value size, int axis, bool nearest,
                          border outside)
{
    // Far outside, all is alike. Staying near keeps the positions within int32.
    u = outside == WRAP ? pm_sub(b, u, pm_unary(b, PM_OP_FLOOR, u)) : pm_clamp(b, u, -1, 2);
    pm_value at = pm_mul(b, u, pm_cast(b, size, PUMICE_FLOAT32));
    taps t = {pm_cast(b, pm_unary(b, PM_OP_FLOOR, at), PUMICE_INT32)};
    t.weights = pm_number(b, PUMICE_FLOAT32, 1);
    if (!nearest)
        t = straddle(b, pm_affine(b, at, 1, -0.5), axis);
    if (outside == RIM)
        return t;

    pm_value last = pm_affine(b, size, 1, -1);
    pm_value before = pm_with(b, PM_OP_LESS, t.positions, 0);
    pm_value after = pm_binary(b, PM_OP_LESS, last, t.positions);
    pm_value to_first = outside == WRAP ? after : before,
             to_last = outside == WRAP ? before : after;
    pm_value zero = pm_integer(b, PUMICE_INT32, 0);
    t.positions = pm_select(b, to_first, zero, pm_select(b, to_last, last, t.positions));
    if (outside == ZERO)
        t.weights = pm_where(b, pm_unary(b, PM_OP_NOT, pm_binary(b, PM_OP_OR, before, after)),
                             t.weights, 0);
    return t;
}

// `index`, or the place in a rim for a tap that has left its face.
static pm_value or_in_rim(pm_builder *b, pm_value index, pm_value x, pm_value y, pm_value size,
                          pm_value first_rim)
{
    pm_value length = pm_affine(b, size, 1, 2);
    for (int rim = 3; rim >= 0; rim--) {
        pm_value leaving = rim < 2 ? y : x, along = rim < 2 ? x : y;
        pm_value gone = rim % 2 ? pm_binary(b, PM_OP_LESS_EQUAL, size, leaving)
                                : pm_with(b, PM_OP_LESS, leaving, 0);
        pm_value start = pm_add(b, first_rim, pm_affine(b, length, rim, 1));
        index = pm_select(b, gone, pm_add(b, start, along), index);
    }
    return index;
}

// What a blend is made of. The last two have an axis of 1 after a tap's, for the channels.
enum {
    TEXELS,
    INDEX,
    WEIGHTS,
    INPUT_COUNT,
};

// A batch of 1 follows an axis of size 1, and so serves every image.
static pm_indexing indexing_of(pm_value texels, int channel_axis, int unit_axis)
{
    return (pm_indexing){
        {pm_dim(texels, 0) == 1 ? unit_axis : IMAGE, PM_BY_INDEX(0), channel_axis}};
}

// Each tap's texel, with the channels on one of two axes after a tap's.
static pm_value fetch(pm_builder *b, const pm_value *inputs, int channel_axis)
{
    pm_value index = pm_align(b, inputs[INDEX], RANK + 2, 0);
    pm_shape shape = index->shape;
    shape.dims[channel_axis] = pm_dim(inputs[TEXELS], 2);
    int unit_axis = 2 * RANK + 1 - channel_axis;
    pm_indexing indexing = indexing_of(inputs[TEXELS], channel_axis, unit_axis);
    return pm_squeeze(b, pm_gather(b, inputs[TEXELS], &index, 1, &shape, &indexing),
                      1U << unit_axis);
}

// Fetches the texels again, as another value than the blend's, which costs less than storing them.
static void unblend(pm_builder *b, const pm_backward *step)
{
    const pm_value *inputs = step->inputs;
    pm_value given = step->output_gradients[0];
    pm_value terms = pm_mul(b, fetch(b, inputs, RANK + 1), given);
    step->input_gradients[WEIGHTS] = pm_reduce(b, PM_OP_ADD, terms, 1U << RANK);

    pm_value weights = pm_align(b, inputs[WEIGHTS], RANK + 2, 0);
    pm_value updates = pm_mul(b, weights, pm_align(b, given, RANK + 2, 0));
    pm_value zeros = pm_full(b, PUMICE_FLOAT32, &inputs[TEXELS]->shape, 0);
    pm_value index = pm_align(b, inputs[INDEX], RANK + 2, 0);
    pm_indexing indexing = indexing_of(inputs[TEXELS], RANK, RANK + 1);
    step->input_gradients[TEXELS] = pm_scatter(b, PM_OP_ADD, zeros, updates, &index, 1, &indexing);
}

static pm_value blend(pm_builder *b, const pm_value *inputs)
{
    const uint32_t all_taps = pm_axis_range(0, IMAGE);
    pm_value terms = pm_mul(b, fetch(b, inputs, RANK), inputs[WEIGHTS]);
    pm_value result = pm_reduce(b, PM_OP_ADD, terms, all_taps);
    pm_derivative derivative = {unblend, .inputs = inputs, .input_count = INPUT_COUNT,
                                .output_count = 1};
    pm_give_derivative(b, &derivative, &result);
    return pm_squeeze(b, result, all_taps);
}

// Gives [N, samples, C].
static pm_value sample(pm_builder *b, const lookup *l, const pm_atlas *atlas, bool nearest,
                       border outside)
{
    taps levels = choose_levels(b, l, atlas);
    pm_value width = by_level(b, atlas, atlas->widths, levels.positions);
    pm_value height = by_level(b, atlas, atlas->heights, levels.positions);
    taps x = choose_texels(b, l->uv[0], width, COLUMN, nearest, outside);
    taps y = choose_texels(b, l->uv[1], height, ROW, nearest, outside);
    pm_value row = l->face ? pm_add(b, pm_mul(b, l->face, height), y.positions) : y.positions;
    pm_value index = pm_add(b, pm_mul(b, row, width), x.positions);
    index = pm_add(b, index, by_level(b, atlas, atlas->starts, levels.positions));
    if (outside == RIM) {
        pm_value skipped = pm_mul(b, l->face, pm_affine(b, width, 4, 8));
        pm_value first =
            pm_add(b, skipped, by_level(b, atlas, atlas->rim_starts, levels.positions));
        index = or_in_rim(b, index, x.positions, y.positions, width, first);
    }
    pm_value weights = pm_mul(b, pm_mul(b, levels.weights, y.weights), x.weights);
    if (l->face)
        weights = pm_where(b, l->has_direction, weights, 0);

    pm_value inputs[] = {atlas->texels, pm_align(b, index, RANK + 1, RANK - pm_rank(index)), NULL};
    inputs[WEIGHTS] = pm_align(b, weights, RANK + 1, RANK - pm_rank(weights));
    inputs[WEIGHTS] = pm_broadcast(b, inputs[WEIGHTS], &inputs[INDEX]->shape);
    return blend(b, inputs);
}

/* ---- The operator ---- */

// Checks the texture, and gives it as [N, faces, H, W, C].
static pm_value faces_of(pm_builder *b, pm_value texture, bool cube, int64_t batch)
{
    texture = pm_batched(b, texture, "the texture", cube ? 5 : 4, batch);
    if (cube)
        pm_expect_floats(b, texture, "a cube texture", "[N, 6, S, S, C]",
                         PM_SHAPE(-1, PM_CUBE_FACES, -1, pm_dim(texture, 2), -1));
    else
        pm_expect_floats(b, texture, "the texture", "[N, H, W, C]", PM_SHAPE(-1, -1, -1, -1));
    if (pm_span(&texture->shape, 1, pm_rank(texture) - 1) == 0)
        pm_invalid(b, "the texture has no texels");
    return cube ? texture : pm_unsqueeze(b, texture, 1U << 1);
}

pm_value pm_texture(pm_builder *b, const pm_node *node, pm_value texture, pm_value points,
                    pm_value slopes)
{
    bool nearest = pm_attr_choice(b, node, "filter", "linear|nearest");
    border outside = (border)pm_attr_choice(b, node, "border", "wrap|clamp|zero");
    int64_t levels = pm_attr_size_or(b, node, "levels", PM_MOST_LEVELS);
    if (!pm_expect_rank(b, points, "the coordinates", 2, PM_MAX_RANK - 1))
        return pm_stand_in();
    int last = pm_rank(points) - 1;
    int64_t batch = pm_dim(points, 0), count = pm_span(&points->shape, 1, last);
    bool cube = pm_dim(points, last) == 3;
    pm_shape shape = points->shape;
    shape.dims[last] = 2 + cube;
    pm_expect_floats(b, points, "the coordinates", "[N, ..., 2], or [N, ..., 3] for a cube",
                     &shape);
    pm_value faces = faces_of(b, texture, cube, batch);
    points = pm_reshape(b, points, PM_SHAPE(batch, count, 2 + cube));
    if (slopes) {
        pm_shape expected = shape;
        expected.dims[last] = 2;
        pm_append_dim(b, &expected, 2 + cube);
        pm_expect_floats(b, slopes, "the slopes",
                         "like the coordinates with an axis of 2 before the last", &expected);
        slopes = pm_move_axis(b, pm_reshape(b, slopes, PM_SHAPE(batch, count, 2, 2 + cube)), 2, 0);
    }
    if (pm_failed(b))
        return pm_stand_in();

    lookup l = cube ? look_into_cube(b, points, slopes) : (lookup){0};
    for (int k = 0; !cube && k < 2; k++) {
        l.uv[k] = pm_pick(b, points, 2, k);
        l.slopes[k] = slopes ? pm_pick(b, slopes, 3, k) : NULL;
    }
    if (cube)
        outside = nearest ? CLAMP : RIM;
    pm_atlas atlas;
    pm_make_atlas(b, faces, slopes ? levels : 1, outside == RIM, &atlas);
    if (pm_failed(b))
        return pm_stand_in();
    shape.dims[last] = pm_dim(faces, 4);
    return pm_reshape(b, sample(b, &l, &atlas, nearest, outside), &shape);
}

static pm_value lower_texture(pm_builder *b, const pm_node *node)
{
    return pm_texture(b, node, pm_input(node, 0), pm_input(node, 1), pm_input(node, 2));
}

static const pm_operator operators[] = {
    {"Texture", 1, {2, 3}, lower_texture},
};

PM_DEFINE_FAMILY(texture, "pumice", operators);
