// What the render operators share: an image's size and pixels, and binning items into its tiles.
#ifndef PUMICE_OPS_RENDER_SCREEN_H
#define PUMICE_OPS_RENDER_SCREEN_H

#include "ops/operator.h"

typedef struct pm_screen {
    int64_t size[2]; // the width, then the height
} pm_screen;

// Fails past the largest size. The second reads the attributes "width" and "height".
pm_screen pm_screen_of(pm_builder *b, int64_t width, int64_t height);
pm_screen pm_attr_screen(pm_builder *b, const pm_node *node);

// Whether the builder has not failed, before or because x is not float32 of this shape. A size of
// -1 matches any. `form` is the shape as the message should give it.
bool pm_expect_floats(pm_builder *b, pm_value x, const char *what, const char *form,
                      const pm_shape *shape);

// x, which has `rank` axes or lacks the first, with a first axis of 1 or `batch`.
pm_value pm_batched(pm_builder *b, pm_value x, const char *what, int rank, int64_t batch);

// The clip coordinate of the pixels' centres: [W] for axis 0, and [H, 1] for axis 1.
pm_value pm_centres(pm_builder *b, const pm_screen *screen, int axis);

// The two floats that are listed, along `axis` of `rank`.
pm_value pm_pair(pm_builder *b, double first, double second, int rank, int axis);

// Of a 2x2 matrix.
pm_value pm_determinant(pm_builder *b, pm_value top_left, pm_value top_right, pm_value bottom_left,
                        pm_value bottom_right);

// `condition ? x : otherwise`
pm_value pm_where(pm_builder *b, pm_value condition, pm_value x, double otherwise);

// The tiles that boxes reach: int32 [N, items, 4], for pm_bin_items. `low` and `high` are [N,
// items, 2] in pixels, and `shown` is [N, items, 1].
pm_value pm_span_tiles(pm_builder *b, const pm_screen *screen, pm_value low, pm_value high,
                       pm_value shown);

// The bins that ir/procedure.h describes.
pm_value pm_bin_items(pm_builder *b, const pm_screen *screen, pm_value spans);

#endif
