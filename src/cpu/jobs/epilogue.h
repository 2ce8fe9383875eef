// The steps after a product or a window. The micro-kernels do those of a pm_finish
// themselves; what remains is a formula over the block that they leave in scratch.
#ifndef PUMICE_CPU_JOBS_EPILOGUE_H
#define PUMICE_CPU_JOBS_EPILOGUE_H

#include "cpu/jobs/job.h"

// Rows and columns are each counted row-major over some loops.
typedef struct pm_epilogue {
    const pm_access *bias, *residual;                // either may be NULL
    const pm_access *integer_bias, *scale, *ceiling; // likewise
    float fixed_scale;                               // if `scales` but not from memory
    bool scales, quantises;
    const uint8_t *table;         // what the remaining steps make of each quantised byte; or NULL
    const pm_access *store;       // NULL when there is a formula
    const pm_access *destination; // the kernel's store, if its columns are contiguous
    int64_t destination_pitch, stored_bytes;
    pm_finish finish; // without its pointers
    int loop_count;
    pm_formula formula;
    pm_walk rows, columns; // with the loops merged that the formula cannot tell apart
    size_t scratch_bytes;
} pm_epilogue;

// For blocks of at most this size. Sets `live` for the steps that it reads. False when out of
// memory.
bool pm_epilogue_compile(const pm_job_source *source, uint32_t row_loops, uint32_t column_loops,
                         int64_t rows, int64_t columns, bool *live, pm_epilogue *epilogue);

// A block of the result.
typedef struct pm_patch {
    void *const *buffers;
    char *scratch;
    int64_t counters[PM_MAX_LOOPS]; // zero for the loops of rows and columns
    int64_t row, column, rows, columns;
} pm_patch;

// What the micro-kernel is to do with the patch's sums.
void pm_epilogue_begin(const pm_epilogue *epilogue, const pm_patch *patch, pm_finish *finish);

// The same, from so many rows further on.
static inline pm_finish pm_finish_from_row(pm_finish finish, int64_t row)
{
    if (finish.integers.bytes)
        finish.integers.bytes += row * finish.out_pitch;
    else
        finish.out += row * finish.out_pitch;
    if (finish.residual)
        finish.residual += row * finish.residual_pitch;
    finish.upcoming += (uintptr_t)(row * finish.upcoming_pitch);
    return finish;
}

// Does the rest.
void pm_epilogue_end(const pm_epilogue *epilogue, const pm_patch *patch, const pm_finish *finish);

#endif
