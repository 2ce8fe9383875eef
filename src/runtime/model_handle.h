// A loaded model, shared by its sessions.
#ifndef PUMICE_RUNTIME_MODEL_HANDLE_H
#define PUMICE_RUNTIME_MODEL_HANDLE_H

#include <stdatomic.h>

#include "model/model.h"

struct pumice_model {
    atomic_size_t references;
    pumice_allocator allocator;
    pm_model content;
};

// Undone by pumice_model_free.
pumice_model *pm_model_retain(pumice_model *model);

#endif
