// Following a place through views, in terms of a draft's loop counters.
#ifndef PUMICE_PASSES_COORDINATES_H
#define PUMICE_PASSES_COORDINATES_H

#include "passes/draft.h"

// Zeroed linears that stay right when the draft's loops are split. NULL when out of memory.
pm_linear *pm_new_linears(pm_arena *arena, pm_draft *draft, int count);

// to += factor * from
void pm_linear_add(pm_linear *to, const pm_linear *from, int64_t factor);

// Adds a loop, unless `size` is 1, and makes it move `coordinate`.
void pm_add_loop(pm_draft *draft, int64_t size, pm_loop_role role, pm_linear *coordinate);

// The axis that is contiguous in row-major order: the last that is longer than 1, or else the
// first. -1 for a scalar.
int pm_last_axis(const pm_shape *shape);

// The loops that move the place or its guards, apart from its indices.
uint32_t pm_place_loops(const pm_place *place, int rank);

// Whether the place would have room for a PM_VIEW's guards, and its coordinates stay in range.
bool pm_can_follow_view(const pm_draft *draft, pm_value view, const pm_place *place);

// Moves `place` from a PM_VIEW to its source, adding a guard for each axis that it may leave.
// False when out of memory.
bool pm_through_view(pm_arena *arena, pm_draft *draft, pm_value view, pm_place *place);

// Likewise for a PM_RESHAPE. The place becomes flat if its coordinates cannot stay affine.
bool pm_through_reshape(pm_arena *arena, pm_draft *draft, pm_value reshape, pm_place *place);

// Spreads the row-major position in coordinates[first] over `axes` of `shape`, of which `first` is
// the lowest. Loops are split as needed. False if that cannot be done with affine coordinates.
bool pm_unravel(pm_draft *draft, const pm_shape *shape, uint32_t axes, int first,
                pm_linear *coordinates);

#endif
