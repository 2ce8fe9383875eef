// What the builder's own files share with each other and the passes. Lowerings use builder.h.
#ifndef PUMICE_IR_DEFINE_H
#define PUMICE_IR_DEFINE_H

#include "ir/builder.h"

// The value with this definition, which is added to the graph if it is new. The draft gives kind,
// type, shape, sources and parameters, and nothing that it points to need last. A draft without
// elements gives an empty constant; any other may have no empty source.
pm_value pm_intern(pm_builder *b, const pm_definition *draft);

// The same without any check. `details` stands for what the draft points to, apart from its
// sources. If the value is new, `owned_bytes` of its data are copied.
pm_value pm_intern_by(pm_builder *b, const pm_definition *draft, pm_key details,
                      size_t owned_bytes);

// In the builder's arena. NULL when out of memory, and then the builder has failed.
void *pm_builder_copy(pm_builder *b, const void *data, size_t bytes);

// Whether the builder has not failed, before or because x lacks this axis.
bool pm_check_axis(pm_builder *b, pm_value x, int axis);

// Whether x is plainly the same all along this axis, or lacks it, as a negative one says.
bool pm_repeats_along(pm_value x, int axis);

// Whether the view can be followed from coordinates up to `farthest`, on each of its `rank` axes,
// without overflow: the source's coordinates then fit an int32, and its addresses 61 bits.
bool pm_view_stays_near(const pm_view *view, int rank, const int64_t *farthest,
                        const pm_shape *source);

// A bit for each axis of a gather's result, or of a scatter's updates, that only indices follow.
uint32_t pm_indexed_axes(const pm_indexing *indexing, int data_rank, int rank);

// Gives those of `axes` along which all the indices repeat. `fewer` has them cut to size 1 there.
uint32_t pm_cut_repeats(pm_builder *b, const pm_value *indices, int count, uint32_t axes,
                        pm_value *fewer);

// A scatter or a gather at the places that `scatter` updates.
pm_value pm_scatter_like(pm_builder *b, pm_value scatter, pm_op op, pm_value base,
                         pm_value updates);
pm_value pm_gather_like(pm_builder *b, pm_value scatter, pm_value data);

// `value` in every element.
pm_value pm_splat(pm_builder *b, pumice_type type, const pm_shape *shape, pm_scalar value);

#endif
