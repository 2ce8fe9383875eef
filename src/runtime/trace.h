// Planning: lowers a routine while it runs, and cuts the graph into segments.
#ifndef PUMICE_RUNTIME_TRACE_H
#define PUMICE_RUNTIME_TRACE_H

#include "runtime/execute.h"

// Finishes the call. It lowers the routine from its start; the segments that the call has already
// run are not run again, since their cells still hold what they found. The new ones are cached.
pumice_status pm_trace(pm_call *call);

// Plans a call of the main graph without running it, and changes nothing in the session but its
// GPU's workspace. It fails unless all of the call is for the GPU, and the planner reads no more
// than the elements that its arguments have on the host. Even then the caller takes the segments,
// which have their keys; the list grows in `arena`.
pumice_status pm_trace_ahead(pm_call *call, pm_arena *arena, pm_segment_list *segments);

#endif
