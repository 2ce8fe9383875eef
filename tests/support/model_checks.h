// Checks that hold for whatever a reader accepts.
#ifndef PUMICE_TESTS_MODEL_CHECKS_H
#define PUMICE_TESTS_MODEL_CHECKS_H

#include "model/model.h"

// Whether the model keeps the promises of model/model.h. Reads every string and the ends of every
// array, so that a sanitizer sees a bad pointer.
bool model_is_well_formed(const pm_model *model);

#endif
