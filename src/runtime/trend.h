// Noticing that a session's input shapes advance by the same step in each run, as they do when a
// text is generated with a key-value cache.
#ifndef PUMICE_RUNTIME_TREND_H
#define PUMICE_RUNTIME_TREND_H

#include "runtime/tensor.h"

// Zero is one that has seen no run.
typedef struct pm_trend {
    pm_shape *last, *step; // by input
    size_t streak;         // how many runs in a row have repeated the step
    bool futile;           // planning ahead has failed during this streak
} pm_trend;

// Takes note of a run's inputs, which are always as many. The first call allocates in `arena`.
pumice_status pm_trend_follow(pm_trend *trend, pumice_tensor *const *inputs, size_t count,
                              pm_arena *arena, pumice_error *err);

// An input's shape this many runs after the last. False if no tensor could have it.
bool pm_trend_predict(const pm_trend *trend, size_t input, size_t runs, pm_shape *shape);

#endif
