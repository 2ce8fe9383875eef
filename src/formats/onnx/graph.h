// GraphProto, FunctionProto and what they hold.
#ifndef PUMICE_FORMATS_ONNX_GRAPH_H
#define PUMICE_FORMATS_ONNX_GRAPH_H

#include "formats/onnx/scope.h"

// `outer` is NULL for the main graph. It recurses into subgraphs, so limit their nesting first.
pm_model_graph pm_onnx_read_graph(pm_reader *r, const pm_imports *imports, pm_scope *outer,
                                  pm_bytes message);

// Reads the body and the defaults.
void pm_onnx_read_function(pm_reader *r, const pm_imports *imports, pm_bytes message,
                           pm_model_function *function);

// Reads each AttributeProto in field `number`. `scope` is NULL for a function's call or defaults.
const pm_attribute *pm_onnx_read_attributes(pm_reader *r, pm_scope *scope, pm_bytes message,
                                            int number, size_t *count);

// The domain in field `number`; "" for both spellings of ONNX's own.
const char *pm_onnx_read_domain(pm_reader *r, pm_bytes message, int number);

pm_key pm_function_key(const char *domain, const char *name, pm_bytes overload);

#endif
