// Reading model files. The content decides the format, never the name.
#ifndef PUMICE_FORMATS_FORMATS_H
#define PUMICE_FORMATS_FORMATS_H

#include "model/model.h"

// Both fill `*model`, which the caller releases with pm_model_release; a failure leaves nothing to
// release. `allocator` may be NULL. `weights_directory` is where external weights are: NULL means
// the file's own folder, or for a model in memory that there are none. Weights that the file leaves
// out are a failure, unless they are to be made up.
pumice_status pm_model_load(pm_model *model, const char *path, const char *weights_directory,
                            bool make_up_weights, const pumice_allocator *allocator,
                            pumice_error *err);

// `data` must outlive the model.
pumice_status pm_model_load_memory(pm_model *model, const void *data, size_t bytes,
                                   const char *weights_directory, const pumice_allocator *allocator,
                                   pumice_error *err);

// Decodes a lone ONNX TensorProto, as in a test-data folder. The elements lie in `data` or `arena`,
// and the name in `arena`. `name` may be NULL.
pumice_status pm_read_tensor_proto(pm_arena *arena, const void *data, size_t bytes, pm_array *array,
                                   const char **name, pumice_error *err);

#endif
