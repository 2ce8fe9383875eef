// Writes a model as an ONNX file.
#ifndef PUMICE_FORMATS_ONNX_WRITER_H
#define PUMICE_FORMATS_ONNX_WRITER_H

#include "model/model.h"

// What pumice_model_save does.
pumice_status pm_onnx_save(const pm_model *model, const char *path,
                           const pumice_allocator *allocator, pumice_error *err);

#endif
