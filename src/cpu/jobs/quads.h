// Constant integer weights as quads of int8: see pm_product.
//
// What a quad cannot hold is carried by extra terms, so the sums are exact for any weights: those
// beyond int8, and those that would saturate where a processor sums in 16 bits first.
#ifndef PUMICE_CPU_JOBS_QUADS_H
#define PUMICE_CPU_JOBS_QUADS_H

#include "cpu/jobs/panels.h"

// For weights that fit int16. Leaves `*panels` NULL if there would be so many extra terms that
// pairs are faster.
pumice_status pm_hold_quads(const pm_job_source *source, const pm_packer *packer,
                            const char **panels, int64_t *panel_depth);

#endif
