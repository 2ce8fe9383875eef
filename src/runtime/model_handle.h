// A loaded model, shared by its sessions.
#ifndef PUMICE_RUNTIME_MODEL_HANDLE_H
#define PUMICE_RUNTIME_MODEL_HANDLE_H

#include <stdatomic.h>

#include "model/model.h"

struct pumice_model {
    atomic_size_t references;
    pumice_allocator allocator;
    pm_model content;
    PM_LIST(pumice_model *) parts; // the models that it was built from, and keeps alive
    pumice_model *trained_from;    // likewise, or NULL; it differs only in its weights
};

// An empty model. `allocator` is the caller's, unchecked, and may be NULL.
pumice_status pm_model_create(const pumice_allocator *allocator, pumice_model **out,
                              pumice_error *err);

// pumice_model_load, which on request makes up the weights that the file leaves out.
pumice_status pm_load_model_file(const char *path, bool make_up_weights,
                                 const pumice_load_options *options, pumice_model **out,
                                 pumice_error *error);

// Undone by pumice_model_free.
pumice_model *pm_model_retain(pumice_model *model);

#endif
