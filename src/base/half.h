// Runs of float16 and float32, converted by the processor where it can. Any alignment will do.
#ifndef PUMICE_BASE_HALF_H
#define PUMICE_BASE_HALF_H

#include <stdbool.h>
#include <stdint.h>

#define PM_HALF_MAX 65504.0f

void pm_widen_halves(void *floats, const void *halves, int64_t count);

// With `saturate`, a finite value never becomes infinite.
void pm_narrow_floats(void *halves, const void *floats, int64_t count, bool saturate);

#endif
