// Planning: lowers a routine while it runs, and cuts the graph into segments.
#ifndef PUMICE_RUNTIME_TRACE_H
#define PUMICE_RUNTIME_TRACE_H

#include "runtime/execute.h"

// Finishes the call. It lowers the routine from its start; the segments that the call has already
// run are not run again, since their cells still hold what they found. `keep` caches the new ones.
pumice_status pm_trace(pm_call *call, bool keep);

#endif
