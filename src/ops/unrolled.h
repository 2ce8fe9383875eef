// Keeps a value from each step of a recurrence that is unrolled while it is lowered.
#ifndef PUMICE_OPS_UNROLLED_H
#define PUMICE_OPS_UNROLLED_H

#include <inttypes.h>

#include "ir/builder.h"

enum {
    PM_MAX_UNROLLED_STEPS = 1 << 15, // a step adds tens of kilobytes to the graph
};

// Room for a value a step. NULL once the builder has failed.
static inline pm_value *pm_unrolled_steps(pm_builder *b, int64_t steps)
{
    if (steps > PM_MAX_UNROLLED_STEPS)
        pm_refuse(b, PUMICE_LIMIT_EXCEEDED, "the sequence has %" PRId64 " steps; the limit is %d",
                  steps, PM_MAX_UNROLLED_STEPS);
    return PM_BUILDER_NEW(b, pm_value, (size_t)steps + 1);
}

// The steps along a new axis. When there are none, `like` gives their type and shape.
static inline pm_value pm_stack_steps(pm_builder *b, const pm_value *values, int64_t steps,
                                      pm_value like, int axis)
{
    if (steps > 0)
        return pm_stack(b, values, (size_t)steps, axis);
    return pm_slice(b, pm_stack(b, &like, 1, axis), axis, 0, 0);
}

#endif
