// A device's life with one small kernel, as in one start of a process.
#ifndef PUMICE_TESTS_VULKAN_STARTS_H
#define PUMICE_TESTS_VULKAN_STARTS_H

#include "support/scratch_folder.h"
#include "support/vulkan.h"

// What one start did.
typedef struct start {
    pm_backend_counters counters;
    int timed, sources; // calls of the dump callback
    double best_time;
    char fastest[96], used[96]; // variants
    size_t done, total;
} start;

// Begins a trial of that kernel, which has more variants than quick tuning times.
void begin_sums(trial *t);

start start_with(pm_vk_options device, pm_compile_options options);
start start_in(const char *cache_folder, pumice_tuning tuning);

#define WITH_FOLDER(test) \
    cmocka_unit_test_setup_teardown(test, scratch_folder_make, scratch_folder_remove)

#endif
