// Float weights that are decoded from 8 or 4 bits. They stay that small: see pm_coded.
#ifndef PUMICE_CPU_JOBS_CODED_H
#define PUMICE_CPU_JOBS_CODED_H

#include "cpu/jobs/panels.h"

// For a constant second operand. Leaves `coded->panels` NULL unless the operand is
// (codes + offset) * scale, where only the codes change along the last inner loop.
pumice_status pm_hold_coded(const pm_job_source *source, pm_coded *coded);

#endif
