// How large and how deep a model is once its functions and subgraphs are written out.
#ifndef PUMICE_FORMATS_EXPANSION_H
#define PUMICE_FORMATS_EXPANSION_H

#include "formats/reader.h"

// Refuses a model with a call that does not fit its function, with calls that form a cycle, or
// past the limits on nesting and nodes. A few nested calls can stand for billions of nodes. Notes
// both measures in the model.
void pm_check_expansion(pm_reader *r);

#endif
