// The MNN reader. docs/mnn-format.md has the facts that it relies on.
#ifndef PUMICE_FORMATS_MNN_MNN_H
#define PUMICE_FORMATS_MNN_MNN_H

#include "formats/reader.h"

// The format has no signature: this asks for a root table that has operators and tensor names.
bool pm_starts_like_mnn(pm_bytes file);

void pm_mnn_read_model(pm_reader *r, pm_bytes file);

#endif
