// An integer operand that is bytes less one zero point, which micro-kernels take off themselves.
#ifndef PUMICE_CPU_JOBS_CODES_H
#define PUMICE_CPU_JOBS_CODES_H

#include "cpu/jobs/staging.h"

typedef struct pm_codes {
    int operand, load, zero; // steps; the last may be -1
    bool is_signed;
    bool pads_with_zero;     // the operand is 0 wherever a bound of the load fails
    const pm_access *stored; // where the zero point is, unless it is `known`
    int32_t known;
} pm_codes;

// False if the step is no such operand.
bool pm_match_codes(const pm_job_source *source, int step, pm_codes *codes);

// Whether the load's buffer has the operand as uint8, contiguous along this loop.
bool pm_codes_are_in_place(const pm_job_source *source, const pm_codes *codes, int last_loop);

// As pm_stage, to uint8.
pumice_status pm_stage_codes(const pm_job_source *source, const pm_codes *codes, int last_loop,
                             bool *live, pm_staged *staged);

// The zero point of the uint8.
int32_t pm_codes_zero(const pm_codes *codes, void *const *buffers);

#endif
