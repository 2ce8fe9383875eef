// Converting between float16 and float32.
#ifndef PUMICE_BASE_HALF_H
#define PUMICE_BASE_HALF_H

#include <stdbool.h>
#include <stdint.h>

#define PM_HALF_MAX 65504.0f

float pm_half_to_float(uint16_t half);
uint16_t pm_float_to_half(float value);

// The processor converts runs where it can. Any alignment will do.
void pm_widen_halves(void *floats, const void *halves, int64_t count);

// With `saturate`, a finite value never becomes infinite.
void pm_narrow_floats(void *halves, const void *floats, int64_t count, bool saturate);

#endif
