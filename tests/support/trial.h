// A seeded random graph with its inputs, to run on a back end and compare with the evaluator.
// Nothing here asserts, so threads may each work on a trial of their own.
#ifndef PUMICE_TESTS_TRIAL_H
#define PUMICE_TESTS_TRIAL_H

#include "ir/builder.h"
#include "passes/backend.h"

enum {
    MOST_INPUTS = 8,
};

// Not to be moved once begun. Releasing `arena` ends it.
typedef struct trial {
    pm_arena arena;
    pumice_error err; // describes the failure of any call below
    pm_builder builder, *b;
    uint64_t seed, random;
    size_t input_count;
    pm_value inputs[MOST_INPUTS];
    const void *data[MOST_INPUTS];
    // The error allowed, over the largest magnitude, or with `by_element` over each one's own.
    double tolerance;
    bool by_element;

    pm_value output;
    pm_array want;
    char variants[1024]; // of the kernels in the latest profiled run
    int variant_count;   // the most that one of them has
} trial;

void trial_begin(trial *t, uint64_t seed);

// From `low` to `high`, both included.
int64_t draw(trial *t, int64_t low, int64_t high);

// Floats within -1..1, and integers within -100..100 as far as the type has them.
void *random_elements(trial *t, pumice_type type, const pm_shape *shape);
pm_value random_input(trial *t, pumice_type type, const pm_shape *shape);
pm_value random_weights(trial *t, pumice_type type, const pm_shape *shape);
pm_value input_of(trial *t, pumice_type type, const pm_shape *shape, const void *data);

// Ends the graph at `output`, and works out what it should be.
pumice_status trial_expect(trial *t, pm_value output);

pumice_status trial_schedule(trial *t, const pm_backend *backend, pumice_precision precision,
                             pm_program *program);

// Runs with host ports of their exact size, for the sanitizers to guard, and compares the output.
// With `profile` it notes the variants. `result`, unless NULL, receives the output.
pumice_status trial_execute(trial *t, const pm_backend *backend, const pm_program *program,
                            pm_executable *executable, bool profile, void *result);

// Schedules, compiles in a new workspace and executes.
pumice_status trial_run(trial *t, pm_backend *backend, pumice_precision precision,
                        const pm_compile_options *options, bool profile, void *result);

// Fails unless these elements of the output's type are as expected.
pumice_status trial_compare(trial *t, const void *got);

// Writes the seed, the failure, the variants and the kernels to the standard error.
void trial_explain(trial *t, const pm_backend *backend, pumice_precision precision);

#endif
