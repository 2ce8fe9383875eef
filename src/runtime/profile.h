// Timing a run's steps, and telling its visitor about each.
#ifndef PUMICE_RUNTIME_PROFILE_H
#define PUMICE_RUNTIME_PROFILE_H

#include "runtime/session.h"

// Runs a launch whose ports are bound.
pumice_status pm_profile_launch(pm_run *run, const pm_launch *launch);

// Reports a host function that has run.
void pm_profile_host(pm_run *run, const pm_origin *origin, uint64_t nanoseconds);

#endif
