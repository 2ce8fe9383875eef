// A texture's levels, laid end to end so that one gather can read any of them.
#ifndef PUMICE_OPS_RENDER_ATLAS_H
#define PUMICE_OPS_RENDER_ATLAS_H

#include "ir/builder.h"

enum {
    PM_MOST_LEVELS = 31,
    PM_CUBE_FACES = 6,
};

// A face's u, v and outward directions, as an axis from 1 to 3 with a sign.
extern const int pm_cube_axes[PM_CUBE_FACES][3];

// A level's faces follow each other, each row by row. Where a cube has rims, a face has four: the
// texels of other faces that lie before its first row, after its last, before its first column and
// after its last. Each runs from -1 to the face's size, and its two ends are the mean of the three
// texels at that corner of the cube.
typedef struct pm_atlas {
    pm_value texels; // [N, texels, C]
    int levels;
    int32_t widths[PM_MOST_LEVELS], heights[PM_MOST_LEVELS];
    int32_t starts[PM_MOST_LEVELS], rim_starts[PM_MOST_LEVELS];
} pm_atlas;

// `faces` is [N, 1 or 6, H, W, C], and not empty. Each level has half the sizes of the one before,
// rounded down, until both are 1 or there are `most_levels`.
void pm_make_atlas(pm_builder *b, pm_value faces, int64_t most_levels, bool rims, pm_atlas *atlas);

#endif
