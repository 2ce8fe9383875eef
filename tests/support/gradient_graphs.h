// Seeded random graphs of every primitive, with their gradients by all their float inputs.
#ifndef PUMICE_TESTS_GRADIENT_GRAPHS_H
#define PUMICE_TESTS_GRADIENT_GRAPHS_H

#include "support/trial.h"

typedef struct gradient_problem {
    trial t;
    pm_value loss, gradient; // the latter is all the variables', flattened and joined
    size_t variables[MOST_INPUTS], variable_count;
} gradient_problem;

// NULL past the last kind of graph.
const char *gradient_kind_name(size_t kind);

// How many seeds to try. PUMICE_GRADIENT_ROUNDS in the environment multiplies them.
int gradient_cases(size_t kind);

// Begins the trial, and has the evaluator work out the gradient.
void pose_gradient(gradient_problem *p, size_t kind, int seed, pumice_type type);

// Compares the back end with the evaluator in float32. A GPU, which compiles, gets fewer cases.
void check_gradients_on(pm_backend *backend, bool gpu);

#endif
