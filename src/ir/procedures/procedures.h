// The procedures in C. ir/procedure.h says what each computes.
#ifndef PUMICE_IR_PROCEDURES_PROCEDURES_H
#define PUMICE_IR_PROCEDURES_PROCEDURES_H

#include "ir/procedure.h"

extern const pm_procedure_rules pm_count_digits, pm_place_digits;
extern const pm_procedure_rules pm_cover_pixels, pm_find_silhouettes;
extern const pm_procedure_rules pm_blend_splats, pm_unblend_splats;

#endif
