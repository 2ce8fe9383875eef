// An operand as an array that micro-kernels can read: with no bounds and nothing to compute.
//
// Unless it is one already, it is computed into the shared scratch first. A loop over a window's
// taps shares an axis there with the loop that slides the window, so each element is computed once,
// and a padded image takes no more room than its padding adds.
#ifndef PUMICE_CPU_JOBS_STAGING_H
#define PUMICE_CPU_JOBS_STAGING_H

#include "cpu/jobs/job.h"

typedef struct pm_staged {
    int buffer;
    pm_linear at;
    const pm_job *job; // fills the buffer; NULL if it is the program's own
    size_t bytes;      // of shared scratch: a multiple of 64
} pm_staged;

// `form` is one of the PM_STAGED buffers. A whole word may be read at the last element.
// The array is contiguous along `last_loop`, unless that is -1.
// Sets `live` for the steps that it reads.
pumice_status pm_stage(const pm_job_source *source, int step, int form, int last_loop, bool *live,
                       pm_staged *staged);

// How many elements pm_stage would compute.
double pm_staged_count(const pm_kernel *kernel, int step, int last_loop);

static inline void pm_staged_fill(const pm_staged *staged, const pm_machine *machine)
{
    if (staged->job)
        staged->job->run(staged->job, machine);
}

static inline size_t pm_staged_worker_bytes(const pm_staged *staged)
{
    return staged->job ? staged->job->worker_bytes : 0;
}

#endif
