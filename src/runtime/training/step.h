// One step of training as a model: the forward pass, the loss, its gradients and the optimiser.
//
// Its inputs are the states, the numbers below, the trained model's inputs and any targets. Its
// outputs are the next states and the figures.
#ifndef PUMICE_RUNTIME_TRAINING_STEP_H
#define PUMICE_RUNTIME_TRAINING_STEP_H

#include "pumice/training.h"
#include "runtime/model_handle.h"

// The float32 scalars that change from step to step.
enum {
    PM_RATE,
    PM_EPSILON,
    PM_STEP_NUMBERS,
};

// The float32 figures of a step, in one tensor.
enum {
    PM_LOSS,
    PM_STRAYS, // targets that are no class
    PM_STEP_FIGURES,
};

// What training changes in a model.
typedef struct pm_trained {
    int result; // the id of the value that the loss is taken of
    // The weights that have gradients, then a running mean and a variance for each of `norms`.
    PM_LIST(const pm_model_weight *) weights;
    size_t gradient_count;
    PM_LIST(size_t) norms; // the places of the batch norms that train, among the graph's nodes
} pm_trained;

pumice_status pm_choose_trained(pm_arena *arena, const pm_model_graph *graph,
                                const pumice_trainer_options *options, pm_trained *trained,
                                pumice_error *err);

// The states are the trained weights, then each of the optimiser's moments for all that have
// gradients.
size_t pm_state_count(const pm_trained *trained, const pumice_trainer_options *options);

// The weight that a state is, or belongs to.
const pm_model_weight *pm_state_weight(const pm_trained *trained, size_t state);

// `options` has no defaults left to fill.
pumice_status pm_build_step(pumice_model *model, const pm_trained *trained,
                            const pumice_trainer_options *options,
                            const pumice_allocator *allocator, pumice_model **out,
                            pumice_error *err);

#endif
