// Normalising by a batch's own statistics, as in training.
#ifndef PUMICE_IR_BATCH_NORM_H
#define PUMICE_IR_BATCH_NORM_H

#include "ir/builder.h"

typedef struct pm_batch_norm {
    pm_value y;
    pm_value mean, variance; // over the axes, which stay with size 1
} pm_batch_norm;

// y = scale * (x - mean) / sqrt(variance + epsilon) + bias. The scale and the bias have the
// statistics' shape.
pm_batch_norm pm_normalise_batch(pm_builder *b, pm_value x, pm_value scale, pm_value bias,
                                 uint32_t axes, double epsilon);

#endif
