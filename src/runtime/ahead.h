// Planning ahead. When input shapes follow a trend, the run that lacks its plan makes those of the
// next runs too, side by side on the device's threads.
//
// A guess is made and keyed just as the run's own plan would be, so a wrong one is merely never
// used. No thread works on once the call has returned.
#ifndef PUMICE_RUNTIME_AHEAD_H
#define PUMICE_RUNTIME_AHEAD_H

#include "runtime/execute.h"

// For a call of the main graph that has run no segment yet, and that the trend has seen. It may add
// plans to the session's cache. What fails is left for its run to plan, and to report.
void pm_plan_ahead(const pm_call *call);

#endif
