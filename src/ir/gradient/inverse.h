// A view turned round: for each element of its source, the elements of the view that read it.
//
// They are listed by loops. The kept loops are the digits of the source's coordinates, and the
// summed ones count through the readers of one element. Both move the view's coordinates affinely,
// so a sum over the readers is a reduction or a contraction over views again.
#ifndef PUMICE_IR_GRADIENT_INVERSE_H
#define PUMICE_IR_GRADIENT_INVERSE_H

#include "ir/graph.h"

typedef struct pm_inverse {
    pm_shape loops;
    uint32_t summed;
    pm_view back;     // from the loops to the view's coordinates
    uint32_t strays;  // the view's axes that `back` leaves; what lies there counts as zero
    bool overlapping; // the view is a sliding window

    // The sums, reshaped to `digits`, are padded to `radices` with `phase` zeros in front. Merging
    // each source axis's digits then gives `box`, which starts at `start` and may overhang.
    pm_shape digits, radices, box;
    int64_t phase[PM_MAX_RANK], start[PM_MAX_RANK];

    // If it is PM_INVERSE_IN_PIECES: every `period`th element along this axis of the view is
    // simpler than the whole.
    int cut_axis;
    int64_t period;
} pm_inverse;

typedef enum pm_inversion {
    PM_INVERSE_FOUND,
    PM_INVERSE_EMPTY, // the view reads nothing but its fill
    PM_INVERSE_IN_PIECES,
} pm_inversion;

pm_inversion pm_invert_view(const pm_view *view, const pm_shape *shape, const pm_shape *source,
                            pm_inverse *inverse);

#endif
