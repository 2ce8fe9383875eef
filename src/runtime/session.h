// A session, and one run of it.
#ifndef PUMICE_RUNTIME_SESSION_H
#define PUMICE_RUNTIME_SESSION_H

#include "formats/reader.h"
#include "runtime/background.h"
#include "runtime/device.h"
#include "runtime/model_handle.h"
#include "runtime/plan.h"
#include "runtime/trend.h"

// The cells of one depth of loops within loops.
typedef struct pm_level {
    pm_cells cells;
    pm_cells results[2]; // of odd and even iterations
} pm_level;

struct pumice_session {
    pumice_device *device;
    pumice_model *model;
    pm_arena arena;

    pm_routine main;
    pumice_precision precision;
    pm_compile_options compile;
    pm_inventory inventory;
    int (*cancelled)(void *user);
    void *cancelled_user;
    uint64_t cancel_interval_ns;
    bool reference;
    bool fixed_shapes;

    bool settled;    // on a GPU or on the CPU
    pm_backend *gpu; // NULL on the CPU
    pm_workspace *cpu_workspace, *gpu_workspace;
    pm_plans plans;
    pm_trend trend; // of the main graph's inputs
    uint32_t calls; // of routines so far; it seeds random operators

    pm_level levels[PM_MAX_NESTING + 1];
    pm_cells unread_results;
    void *scratch; // for host functions
    size_t scratch_bytes;

    pm_background background;
};

typedef struct pm_run {
    pumice_session *session;
    pumice_error *err;
    bool prepare;
    const pm_dump *dump; // hears of what is planned
    void (*profile)(void *user, const pumice_dispatch *dispatch);
    void *profile_user;

    int32_t stage;
    uint64_t unasked_since; // whether it is cancelled; 0 before its first program
} pm_run;

// A session like `like` that gives other values of the main graph, maybe from the reference. `like`
// and `output_ids` must outlive it.
pumice_status pm_session_derive(const pumice_session *like, bool reference, const int *output_ids,
                                size_t output_count, pumice_session **out, pumice_error *err);

// Checks the inputs, and runs. With no `results`, they go to the session's `unread_results`.
pumice_status pm_session_run(pm_run *run, const pumice_tensor *const *inputs, size_t input_count,
                             pm_cells *results);

#endif
