// Each value's gradient, while the values that read it add their shares.
#ifndef PUMICE_IR_GRADIENT_SUMS_H
#define PUMICE_IR_GRADIENT_SUMS_H

#include "ir/builder.h"

// A share that is zero outside a box.
typedef struct pm_patch {
    pm_value part;
    int64_t start[PM_MAX_RANK];
} pm_patch;

typedef struct pm_sum {
    pm_value whole; // the shares that cover the value, or NULL
    PM_LIST(pm_patch) patches;
    bool varies; // depends on a variable
    // Comes through one side of a select. Where the other was taken it is zero, and must stay so
    // even if this side's slope is infinite there.
    bool masked;
} pm_sum;

typedef struct pm_sums {
    pm_builder *b;
    int count; // later values play no part
    pm_sum *by_id;
} pm_sums;

static inline bool pm_varies(const pm_sums *sums, pm_value value)
{
    return value->id < sums->count && sums->by_id[value->id].varies;
}

// The value must vary. A patch must lie within it.
void pm_add_gradient(pm_sums *sums, pm_value value, pm_value share);
void pm_add_patch(pm_sums *sums, pm_value value, const pm_patch *patch);

// NULL if nothing was added.
pm_value pm_total(pm_sums *sums, pm_value value);

#endif
