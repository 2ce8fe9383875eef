// Rewrites the float arithmetic that lies between quantised values as integer arithmetic.
#ifndef PUMICE_PASSES_QUANTISED_H
#define PUMICE_PASSES_QUANTISED_H

#include "passes/draft.h"

// Replaces `outputs`, and `work->graph` by one that also has the new values. The results differ
// only by rounding: sums become exact, and scales that follow each other are multiplied first.
pumice_status pm_use_integers(pm_work *work, pm_value *outputs, size_t output_count);

#endif
