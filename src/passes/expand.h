// Writing one value's primitive into a draft. Whether to do so is decided in fuse.c.
#ifndef PUMICE_PASSES_EXPAND_H
#define PUMICE_PASSES_EXPAND_H

#include "passes/draft.h"

// A draft's wish for a value at a place, to be met by filling in its blank `step`.
typedef struct pm_request {
    struct pm_request *next;          // for the same value
    const struct pm_request *sibling; // for the same value, by the same draft
    pm_draft *draft;
    int step;
    pm_place place;
    int moves;      // the views and reshapes that it has come through
    pm_linear *row; // from pm_join_row: where a reduction reads its source
} pm_request;

// All of these give false or NULL only when out of memory.

// A draft that stores every element of `value` in `buffer`. `root` asks for them.
pm_draft *pm_start_draft(pm_work *work, pm_value value, int buffer, pm_request *root);

// Queues a copy of `request` on `value`.
bool pm_forward(pm_work *work, pm_value value, const pm_request *request);

// Meets the request from the value's buffer.
void pm_expand_load(pm_work *work, pm_value value, const pm_request *request);

// Meets it with the value's own primitive, and requests the sources.
bool pm_expand(pm_work *work, pm_value value, const pm_request *request);

// Makes the drafts that compute `value` into its buffer.
bool pm_expand_stored(pm_work *work, pm_value value);

// Tries to run a reduction along the loops that its request does not move with, as softmax and the
// normalisations do. Sets request->row if it can.
bool pm_join_row(pm_work *work, pm_value reduce, pm_request *request);

#endif
