// Constant integer weights as quads of int8: see pm_product.
//
// What a quad cannot hold is carried by extra terms, so the sums are exact for any weights: those
// beyond int8, and those that would saturate where a processor sums in 16 bits first.
#ifndef PUMICE_CPU_JOBS_QUADS_H
#define PUMICE_CPU_JOBS_QUADS_H

#include "cpu/jobs/panels.h"

typedef struct pm_quads {
    const char *panels;
    int64_t panel_depth;
    bool doubled; // they suit the instruction set's double_quad_product
} pm_quads;

// For weights that fit int16. Leaves `quads->panels` NULL if there would be so many extra terms
// that pairs are faster.
pumice_status pm_hold_quads(const pm_job_source *source, const pm_packer *packer, pm_quads *quads);

#endif
