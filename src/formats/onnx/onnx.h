// The ONNX reader. Field numbers are those of onnx.proto.
#ifndef PUMICE_FORMATS_ONNX_ONNX_H
#define PUMICE_FORMATS_ONNX_ONNX_H

#include "formats/reader.h"

// Whether the outermost message is well formed and has a graph.
bool pm_is_whole_onnx(pm_bytes file);
bool pm_starts_like_onnx(pm_bytes file);

void pm_onnx_read_model(pm_reader *r, pm_bytes file);

// PUMICE_UNDEFINED for strings, complex numbers and types newer than this library.
pumice_type pm_onnx_element_type(int64_t code);

// From a TensorProto, and from a SparseTensorProto.
pm_array pm_onnx_read_tensor(pm_reader *r, pm_bytes message);
pm_bytes pm_onnx_tensor_name(pm_reader *r, pm_bytes message);
pm_array pm_onnx_read_sparse_tensor(pm_reader *r, pm_bytes message);
pm_bytes pm_onnx_sparse_tensor_name(pm_reader *r, pm_bytes message);

// From a TypeProto. The name is left empty.
pm_declaration pm_onnx_read_type(pm_reader *r, pm_bytes message);

#endif
