// Running plans.
#ifndef PUMICE_RUNTIME_EXECUTE_H
#define PUMICE_RUNTIME_EXECUTE_H

#include "runtime/session.h"

// One call of a routine. Its arguments are the first cells of its level, and its number the next.
typedef struct pm_call {
    pm_run *run;
    const pm_routine *routine;
    pm_level *level;
    size_t argument_count;
    pm_cells *results;
    bool specialise; // the shapes so far are likely to recur

    pm_key key; // of the next segment
    size_t segments_run;
    bool finished;
} pm_call;

static inline pumice_tensor *pm_cell(const pm_call *call, size_t index)
{
    return call->level->cells.items[index];
}

// The key of the call's first segment.
pm_key pm_root_key(const pm_call *call);

// Keys the call's next segment by the elements of a cell, which are on the host.
void pm_key_by_elements(pm_call *call, const pumice_tensor *cell);

// Follows the cached segments as far as they go, and plans the rest.
pumice_status pm_execute(pm_call *call);

// Runs the call's next segment.
pumice_status pm_run_segment(pm_call *call, pm_segment *segment);

#endif
