// Reading model files. The content decides the format, never the name.
#ifndef PUMICE_FORMATS_FORMATS_H
#define PUMICE_FORMATS_FORMATS_H

#include "model/model.h"

// Where a model's file is: at a path, or else behind a descriptor, or else in memory.
typedef struct pm_model_source {
    const char *path;
    const int *descriptor;
    uint64_t offset, length; // within the descriptor's file; a length of 0 reaches to its end
    const void *data;        // must outlive the model
    size_t bytes;
    bool make_up_weights; // that the file leaves out, which is otherwise a failure
} pm_model_source;

// Fills `*model`, which the caller releases with pm_model_release; a failure leaves nothing to
// release. `options` are of this library's version.
pumice_status pm_model_load(pm_model *model, const pm_model_source *source,
                            const pumice_load_options *options, pumice_error *err);

// Decodes a lone ONNX TensorProto, as in a test-data folder. The elements lie in `data` or `arena`,
// and the name in `arena`. `name` may be NULL.
pumice_status pm_read_tensor_proto(pm_arena *arena, const void *data, size_t bytes, pm_array *array,
                                   const char **name, pumice_error *err);

#endif
