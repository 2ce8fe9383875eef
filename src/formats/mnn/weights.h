// MNN's element types, its Blob, and the encodings of a convolution's weights.
#ifndef PUMICE_FORMATS_MNN_WEIGHTS_H
#define PUMICE_FORMATS_MNN_WEIGHTS_H

#include "formats/mnn/emit.h"

// The type that MNN computes with: int64 and bool are int32, and every float is float32.
pumice_type pm_mnn_type(pm_reader *r, int code);

pm_mnn_layout pm_mnn_layout_of(pm_reader *r, int code);

// A negative size stays as it is.
pm_shape pm_mnn_shape(pm_flat_vector dims);

int pm_mnn_blob(pm_mnn_op *op, pm_flat blob);

// The vector in `slot`, or else piece number `piece` of those that the table's `external` field,
// in `external_slot`, places in the file of weights.
pm_array pm_mnn_payload(pm_mnn_op *op, pm_flat table, int slot, pumice_type type, int external_slot,
                        size_t piece);

// Fails, unless the reader is to make up `count` weights for sums of `terms` products each.
pm_array pm_mnn_absent_weights(pm_mnn_op *op, int64_t count, int64_t terms);

// From a Convolution2D. Quantised weights stay integers, under the nodes that scale them. Without
// `scaled` they are given as they are.
pm_mnn_filter pm_mnn_read_filter(pm_mnn_op *op, pm_flat convolution, bool scaled);

#endif
