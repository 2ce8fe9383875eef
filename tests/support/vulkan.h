// Opens the Vulkan device under test: PUMICE_TEST_DEVICE=N for "vulkan:N", or else the best.
#ifndef PUMICE_TESTS_VULKAN_H
#define PUMICE_TESTS_VULKAN_H

#include "support/testing.h"
#include "support/trial.h"
#include "vulkan/backend.h"

// The number in this environment variable, or `otherwise`.
long number_from_environment(const char *name, long otherwise);

// Skips a test of what a device does with its own limits, if PUMICE_TEST_CLAMP=1 takes them away.
void skip_if_clamped(void);

// `options` with the device under test, poisoned memory, and validation unless
// PUMICE_TEST_VALIDATE=0.
pm_vk_options under_test(pm_vk_options options);

// Opens it with under_test(options), or fails the test.
pm_backend *open_under_test(pm_vk_options options);

// Fails the test if validation has objected.
void close_under_test(pm_backend *backend);

// A cmocka group's setup and teardown. They hold a device open, so that tests which open many do
// not load the driver and build glslang's tables each time.
int keep_driver_loaded(void **state);
int let_driver_go(void **state);
const pumice_device_info *kept_device(void);

// Begins a trial of a small graph with weights and three stages, over `rows` rows of 24 floats.
// Its input is read by a product, and its output has 16 floats a row.
void begin_small_trial(trial *t, int64_t rows);

// A trial's executable, with the program that must outlive it.
typedef struct compiled_trial {
    trial *t;
    pm_backend *backend;
    pm_program program;
    pm_executable *executable;
} compiled_trial;

// In float32.
pumice_status compile_trial(compiled_trial *c, trial *t, pm_backend *backend,
                            pm_workspace *workspace, pm_compile_options options);
pumice_status run_compiled(compiled_trial *c);

// Fails the test with the trial's message unless `call` gives PUMICE_OK.
#define assert_trial(t, call)                            \
    do {                                                 \
        if ((call) != PUMICE_OK)                         \
            fail_msg("%s: %s", #call, (t)->err.message); \
    } while (0)

#endif
