// Floats narrower than float32, each described by its fields. For base/element.c.
#ifndef PUMICE_BASE_MINIFLOAT_H
#define PUMICE_BASE_MINIFLOAT_H

#include "pumice/pumice.h"

double pm_minifloat_decode(pumice_type type, uint32_t code);

// Rounds to nearest even. What overflows becomes infinity, or NaN in a type without one, or the
// largest number in a type with neither.
uint32_t pm_minifloat_encode(pumice_type type, double value);

#endif
