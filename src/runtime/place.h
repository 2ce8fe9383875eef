// Turning wanted values into programs: on the GPU where it can run them, else on the CPU.
#ifndef PUMICE_RUNTIME_PLACE_H
#define PUMICE_RUNTIME_PLACE_H

#include "runtime/session.h"

typedef struct pm_placement {
    pm_run *run;
    pm_ledger *ledger;
    pm_segment *segment; // receives the launches
    bool specialise;
    bool bookkeeping;  // a little arithmetic on what the host has, which settles no device
    bool ahead;        // see pm_trace_ahead
    size_t cell_count; // grows by cells that only this segment uses
} pm_placement;

pumice_status pm_place_values(pm_placement *placement, const pm_wanted_list *wanted);

#endif
