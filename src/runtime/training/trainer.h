// A session of the step's model, and two sets of states that take turns as its inputs and outputs.
#ifndef PUMICE_RUNTIME_TRAINING_TRAINER_H
#define PUMICE_RUNTIME_TRAINING_TRAINER_H

#include "runtime/session.h"
#include "runtime/training/step.h"

struct pumice_trainer {
    pumice_device *device;
    pumice_model *model;
    pm_arena arena;
    pumice_trainer_options options; // what they point to is gone
    pm_trained trained;
    pumice_session *session;

    size_t state_count;
    pumice_tensor **states[2]; // each followed by the figures; by the parity of `steps`
    pumice_tensor *numbers[PM_STEP_NUMBERS];
    const pumice_tensor **inputs; // of the session
    uint64_t steps;
};

// Runs the step into the spare states. The run lacks only its session.
pumice_status pm_trainer_run(pumice_trainer *trainer, pm_run *run,
                             const pumice_tensor *const *inputs, size_t input_count);

#endif
