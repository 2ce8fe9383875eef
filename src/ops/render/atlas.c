#include "ops/render/atlas.h"

#include <stdlib.h>

#include "base/integers.h"

enum {
    ROWS = 2,
    COLUMNS = 3,
    MOST_TEXELS = 1 << 29, // with all levels and rims, an index still fits int32
};

const int pm_cube_axes[PM_CUBE_FACES][3] = {
    {-3, -2, 1}, {3, -2, -1}, {1, 3, 2}, {1, -3, -2}, {1, -2, 3}, {-1, -2, -3},
};

// Puts after `axis` the texels that each one of the next level covers, times their shares of it. Of
// an odd number, it covers one whole and parts of two.
static pm_value spread(pm_builder *b, pm_value x, int axis)
{
    int64_t size = pm_dim(x, axis), half = size / 2;
    if (size == 1)
        return pm_unsqueeze(b, x, 1U << (axis + 1));
    if (size % 2 == 0)
        return pm_affine(b, pm_split_axis(b, x, axis, half, 2), 0.5, 0);

    pm_shape shape = {0};
    pm_view view = {0};
    for (int from = 0; from < pm_rank(x); from++) {
        view.step[from][shape.rank] = from == axis ? 2 : 1;
        pm_append_dim(b, &shape, from == axis ? half : pm_dim(x, from));
        if (from == axis) {
            view.step[from][shape.rank] = 1;
            pm_append_dim(b, &shape, 3);
        }
    }
    float *shares = PM_BUILDER_NEW(b, float, 3 * (size_t)half);
    for (int64_t i = 0; shares && i < half; i++) {
        const int64_t parts[] = {half - i, half, i + 1};
        for (int k = 0; k < 3; k++)
            shares[3 * i + k] = (float)parts[k] / (float)size;
    }
    pm_value weights = pm_constant(b, PUMICE_FLOAT32, PM_SHAPE(half, 3), shares);
    weights = pm_align(b, weights, shape.rank, axis);
    return pm_mul(b, pm_apply_view(b, x, &shape, &view), weights);
}

static pm_value halve(pm_builder *b, pm_value level)
{
    const uint32_t covered = 1U << (ROWS + 1) | 1U << (COLUMNS + 2);
    pm_value terms = spread(b, spread(b, level, COLUMNS), ROWS);
    return pm_squeeze(b, pm_reduce(b, PM_OP_ADD, terms, covered), covered);
}

// Of the face that `axis` of the point leads to, the texel nearest to it. The cube's faces lie at
// +-size, and their texels' centres are 2 apart.
static int32_t nearest_texel(const int64_t *point, int axis, int64_t size)
{
    int face = 2 * axis + (point[axis] < 0);
    int64_t texel = face;
    for (int k = 1; k >= 0; k--) {
        int direction = pm_cube_axes[face][k];
        int64_t along = point[abs(direction) - 1] * (direction < 0 ? -1 : 1);
        texel = texel * size + (pm_max(1 - size, pm_min(along, size - 1)) + size - 1) / 2;
    }
    return (int32_t)texel;
}

// The three texels whose mean stands at (x, y), just outside a face.
static void find_rim_texels(int face, int64_t x, int64_t y, int64_t size, int32_t *texels)
{
    const int64_t own[] = {2 * x + 1 - size, 2 * y + 1 - size, size};
    int64_t point[3];
    int outside = 0, count = 0;
    for (int k = 0; k < 3; k++) {
        int direction = pm_cube_axes[face][k];
        point[abs(direction) - 1] = own[k] * (direction < 0 ? -1 : 1);
        if (llabs(own[k]) > size) {
            outside = abs(direction) - 1;
            count++;
        }
    }
    for (int k = 0; k < 3; k++)
        texels[k] = nearest_texel(point, count == 1 ? outside : k, size);
}

static pm_value make_rims(pm_builder *b, pm_atlas *atlas)
{
    int64_t count = 0, first = pm_dim(atlas->texels, 1);
    for (int level = 0; level < atlas->levels; level++) {
        atlas->rim_starts[level] = (int32_t)(first + count);
        count += (int64_t)PM_CUBE_FACES * 4 * (atlas->widths[level] + 2);
    }
    int32_t *table = PM_BUILDER_NEW(b, int32_t, 3 * (size_t)count), *next = table;
    for (int level = 0; table && level < atlas->levels; level++) {
        int64_t size = atlas->widths[level];
        for (int rim = 0; rim < PM_CUBE_FACES * 4; rim++) {
            int64_t beyond = rim % 2 ? size : -1;
            bool is_row = rim % 4 < 2;
            for (int64_t i = -1; i <= size; i++, next += 3) {
                find_rim_texels(rim / 4, is_row ? i : beyond, is_row ? beyond : i, size, next);
                for (int k = 0; k < 3; k++)
                    next[k] += atlas->starts[level];
            }
        }
    }
    pm_value indices = pm_constant(b, PUMICE_INT32, PM_SHAPE(count, 3), table);
    return pm_squeeze(b, pm_mean(b, pm_take(b, atlas->texels, indices, 1), 1U << 2), 1U << 2);
}

void pm_make_atlas(pm_builder *b, pm_value faces, int64_t most_levels, bool rims, pm_atlas *atlas)
{
    *atlas = (pm_atlas){pm_stand_in(), 1};
    if (pm_span(&faces->shape, 1, 4) > MOST_TEXELS) {
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "a texture may have up to %d texels", MOST_TEXELS);
        return;
    }
    pm_value parts[PM_MOST_LEVELS];
    int64_t start = 0;
    for (int level = 0; !pm_failed(b); level++) {
        atlas->levels = level + 1;
        atlas->heights[level] = (int32_t)pm_dim(faces, ROWS);
        atlas->widths[level] = (int32_t)pm_dim(faces, COLUMNS);
        atlas->starts[level] = (int32_t)start;
        parts[level] = pm_merge_axes(b, faces, 1, 3);
        start += pm_dim(parts[level], 1);
        if (atlas->levels == most_levels || pm_span(&faces->shape, ROWS, COLUMNS + 1) == 1) {
            atlas->texels = pm_concat(b, parts, (size_t)atlas->levels, 1);
            break;
        }
        faces = halve(b, faces);
    }
    if (rims && !pm_failed(b))
        atlas->texels = pm_concat(b, (pm_value[]){atlas->texels, make_rims(b, atlas)}, 2, 1);
}
