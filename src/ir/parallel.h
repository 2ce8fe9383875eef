// Sorts, scans and scatters, composed of steps in which little runs in order. Each gives what the
// primitive of that name would, and the same bits in every run.
#ifndef PUMICE_IR_PARALLEL_H
#define PUMICE_IR_PARALLEL_H

#include "ir/builder.h"

enum {
    PM_LONGEST_PLAIN_ROW = 4096, // of the scans that these make
};

// A radix sort. Not for float64.
pm_value pm_parallel_sort(pm_builder *b, pm_value x, int axis, bool descending, int64_t kept);

pm_value pm_parallel_scan(pm_builder *b, pm_op op, pm_value x, int axis);

// A bit for each axis of a scatter's updates along which two may meet, and their order then counts.
uint32_t pm_colliding_axes(pm_value scatter);

// A PM_SCATTER with REPLACE, and fewer than 2^31 updates, as one that takes them in any order.
pm_value pm_parallel_replace(pm_builder *b, pm_value scatter);

// A PM_SCATTER with ADD, MIN or MAX on floats of up to 32 bits, through scatters of integers, whose
// order makes no difference. At most `meeting` updates go to one element.
pm_value pm_parallel_scatter(pm_builder *b, pm_value scatter, int64_t meeting);

#endif
