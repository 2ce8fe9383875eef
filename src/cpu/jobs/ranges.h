// What values an integer step can take.
#ifndef PUMICE_CPU_JOBS_RANGES_H
#define PUMICE_CPU_JOBS_RANGES_H

#include "cpu/jobs/job.h"

// Both ends are included.
typedef struct pm_range {
    double low, high;
} pm_range;

// For a step of an integer type. It reads the constants that the step loads.
pumice_status pm_step_range(const pm_job_source *source, int step, pm_range *range);

#endif
