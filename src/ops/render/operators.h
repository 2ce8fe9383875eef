// The render operators, for those that are written in terms of them. Each checks its inputs.
#ifndef PUMICE_OPS_RENDER_OPERATORS_H
#define PUMICE_OPS_RENDER_OPERATORS_H

#include "ops/render/screen.h"

// Rasterise's outputs.
typedef struct pm_fragments {
    pm_value cover, weights, depth, slopes;
} pm_fragments;

pm_fragments pm_rasterise(pm_builder *b, const pm_screen *screen, pm_value positions,
                          pm_value triangles);
pm_value pm_interpolate(pm_builder *b, pm_value attributes, pm_value triangles, pm_value cover,
                        pm_value weights);

// With the attributes of `node`. `slopes` may be NULL.
pm_value pm_texture(pm_builder *b, const pm_node *node, pm_value texture, pm_value points,
                    pm_value slopes);

#endif
