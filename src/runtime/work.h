// How much computing a graph asks for, and the session's limit on that.
#ifndef PUMICE_RUNTIME_WORK_H
#define PUMICE_RUNTIME_WORK_H

#include "ir/builder.h"

// The elements that making the value goes through: none for a view or a reshape.
int64_t pm_elements_visited(pm_value value);

// The operations of one plan so far.
typedef struct pm_plan_work {
    uint64_t limit; // 0 for none
    double operations;
    size_t values_counted;
} pm_plan_work;

// Adds the values that are new since the last call. Past the limit, the builder fails.
void pm_count_work(pm_plan_work *work, pm_builder *b);

// Likewise for a value that is to be stored, which makes a view a copy.
void pm_count_storing(pm_plan_work *work, pm_builder *b, pm_value value);

#endif
