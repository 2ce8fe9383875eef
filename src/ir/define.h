// What the builder's own files share with each other and the passes. Lowerings use builder.h.
#ifndef PUMICE_IR_DEFINE_H
#define PUMICE_IR_DEFINE_H

#include "ir/builder.h"

// The value with this definition, which is added to the graph if it is new. The draft gives kind,
// type, shape, sources and parameters, and nothing that it points to need last. A draft without
// elements gives an empty constant; any other may have no empty source.
pm_value pm_intern(pm_builder *b, const pm_definition *draft);

// Whether the builder has not failed, before or because x lacks this axis.
bool pm_check_axis(pm_builder *b, pm_value x, int axis);

// A PM_CONSTANT's bytes under another shape of the same count.
pm_value pm_reshape_constant(pm_builder *b, pm_value constant, const pm_shape *shape);

// Whether x is plainly the same all along this axis, or lacks it, as a negative one says.
bool pm_repeats_along(pm_value x, int axis);

// Whether the view can be followed from coordinates up to `farthest`, on each of its `rank` axes,
// without overflow: the source's coordinates then fit an int32, and its addresses 61 bits.
bool pm_view_stays_near(const pm_view *view, int rank, const int64_t *farthest,
                        const pm_shape *source);

// `value` in every element.
pm_value pm_splat(pm_builder *b, pumice_type type, const pm_shape *shape, pm_scalar value);

#endif
