// Floats narrower than float32, each described by its fields.
#ifndef PUMICE_BASE_MINIFLOAT_H
#define PUMICE_BASE_MINIFLOAT_H

#include <stdbool.h>

#include "pumice/pumice.h"

typedef struct pm_minifloat {
    int mantissa_bits, bias;
    uint32_t sign;     // the sign bit
    uint32_t largest;  // the code of the largest finite number
    uint32_t nan;      // the sign bit alone in the types that have no negative zero
    bool has_infinity; // its code follows the largest
} pm_minifloat;

// For any of them but E8M0.
const pm_minifloat *pm_minifloat_format(pumice_type type);

double pm_minifloat_decode(pumice_type type, uint32_t code);

// Rounds to nearest even. What overflows becomes infinity, or NaN in a type without one, or the
// largest number in a type with neither.
uint32_t pm_minifloat_encode(pumice_type type, double value);

#endif
