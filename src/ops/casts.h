// Conversions that casts and quantisation share.
#ifndef PUMICE_OPS_CASTS_H
#define PUMICE_OPS_CASTS_H

#include "ir/builder.h"

// As pm_cast, but what overflows an 8-bit float becomes its largest finite value.
pm_value pm_cast_saturating(pm_builder *b, pm_value x, pumice_type type);

#endif
