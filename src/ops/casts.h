// The ranges of the float types, and casting within them.
#ifndef PUMICE_OPS_CASTS_H
#define PUMICE_OPS_CASTS_H

#include "ir/builder.h"

// Of a signed float type of 8 bits or more; infinity for any other type.
double pm_largest_finite(pumice_type type);

// As pm_cast, but what overflows an 8-bit float becomes its largest finite value.
pm_value pm_cast_saturating(pm_builder *b, pm_value x, pumice_type type);

#endif
