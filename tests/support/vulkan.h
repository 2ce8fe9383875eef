// Opens the Vulkan device under test: PUMICE_TEST_DEVICE=N for "vulkan:N", or else the best.
#ifndef PUMICE_TESTS_VULKAN_H
#define PUMICE_TESTS_VULKAN_H

#include "support/testing.h"
#include "support/trial.h"
#include "vulkan/backend.h"

// The number in this environment variable, or `otherwise`.
long number_from_environment(const char *name, long otherwise);

// `options` with the device under test, poisoned memory, and validation unless
// PUMICE_TEST_VALIDATE=0.
pm_vk_options under_test(pm_vk_options options);

// Opens it with under_test(options), or fails the test.
pm_backend *open_under_test(pm_vk_options options);

// Fails the test if validation has objected.
void close_under_test(pm_backend *backend);

// Fails the test with the trial's message unless `call` gives PUMICE_OK.
#define assert_trial(t, call)                            \
    do {                                                 \
        if ((call) != PUMICE_OK)                         \
            fail_msg("%s: %s", #call, (t)->err.message); \
    } while (0)

#endif
