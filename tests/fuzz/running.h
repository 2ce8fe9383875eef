// What the targets that run a model share.
#ifndef PUMICE_TESTS_FUZZ_RUNNING_H
#define PUMICE_TESTS_FUZZ_RUNNING_H

#include <stdbool.h>

#include "target.h"

enum {
    MOST_TENSORS = 32,
};

typedef struct fuzzed {
    pumice_model *model;
    pumice_device *device;
    pumice_session_options options; // end a run that loops for long
    int steps;
    pumice_tensor *inputs[MOST_TENSORS];
    size_t input_count;
} fuzzed;

// Loads the model, opens the CPU and makes up inputs. Call fuzzed_close whatever it gives.
bool fuzzed_open(fuzzed *f, const uint8_t *data, size_t size);
void fuzzed_close(fuzzed *f);

// Plans and runs a model that takes those inputs, and runs it again from its plan.
bool fuzzed_run(fuzzed *f, pumice_model *model);

#endif
