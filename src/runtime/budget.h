// Counting a device's host memory, and keeping it within max_host_bytes.
#ifndef PUMICE_RUNTIME_BUDGET_H
#define PUMICE_RUNTIME_BUDGET_H

#include <stdatomic.h>

#include "base/log.h"

// Threads may share it.
typedef struct pm_budget {
    pumice_allocator source; // the caller's
    const pm_logger *logger;
    uint64_t limit;
    atomic_uint_least64_t bytes; // held now
    atomic_uint_least64_t allocations, refusals;
} pm_budget;

// It can be used for as long as the budget stays where it is.
pumice_allocator pm_budget_allocator(pm_budget *budget);

// Returns the status of a call that began when the budget had made this many `refusals`. If the
// call ran out of memory and there are more now, the message gains the limit as its cause.
pumice_status pm_blame_budget(const pm_budget *budget, uint64_t refusals, pumice_status status,
                              pumice_error *err);

#endif
