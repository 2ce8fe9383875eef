// The bit streams that hold quantised weights of 1 to 8 bits.
#ifndef PUMICE_FORMATS_MNN_STREAMS_H
#define PUMICE_FORMATS_MNN_STREAMS_H

#include "formats/reader.h"

// A weight's level is its stored integer plus `offset`.
typedef struct pm_mnn_levels {
    pm_array stored; // a vector, in place or in the narrowest type that fits
    int offset;
} pm_mnn_levels;

// With `wide`, the sizes that start the stream have 32 bits instead of 16.
pm_mnn_levels pm_mnn_decode_dense(pm_reader *r, pm_bytes stream, bool wide);

// `scales` decide which level stands for zero in the places that the stream skips.
pm_mnn_levels pm_mnn_decode_sparse(pm_reader *r, pm_bytes stream, bool wide,
                                   const pm_array *scales);

#endif
