// A batch of triangle meshes in clip space.
#ifndef PUMICE_OPS_RENDER_MESH_H
#define PUMICE_OPS_RENDER_MESH_H

#include "ops/render/screen.h"

// Whether the builder has not failed, before or because these are not integers [T, 3].
bool pm_expect_triangles(pm_builder *b, pm_value triangles);

// Likewise for Rasterise's int32 [N, H, W].
bool pm_expect_cover(pm_builder *b, pm_value cover);

// Checks both, and gives the corners [N, T, 3, 4]. A triangle with a bad index or a corner that is
// not finite is all zeros, which covers nothing and passes no gradient on.
pm_value pm_corners(pm_builder *b, pm_value positions, pm_value triangles);

// x with the three elements along `axis` moved on by one, so that each corner has the next one's.
pm_value pm_next_corners(pm_builder *b, pm_value x, int axis);

// The cross product of vectors along `axis`.
pm_value pm_cross(pm_builder *b, pm_value u, pm_value v, int axis);

#endif
