// Timing the candidates of one kernel against each other, on made-up data.
#ifndef PUMICE_VULKAN_TUNING_RACE_H
#define PUMICE_VULKAN_TUNING_RACE_H

#include "vulkan/device/stopwatch.h"
#include "vulkan/tuning/candidates.h"

// What the races of one program share.
//
// A kernel that is timed in a loop would find its weights in the cache, where a run may not. So
// each timed dispatch takes its constants from the next part of a ring as large as all the
// program's constants, and meets the cache as it would in a run. Their values do not matter.
typedef struct pm_vk_track {
    const pm_vk_context *context;
    pm_vk_stopwatch watch;
    pm_vk_slice *ring;
    uint64_t ring_used;
} pm_vk_track;

// For these candidates, all built. It warms the GPU. Close it even after a failure.
pumice_status pm_vk_track_open(pm_vk_track *track, pm_vk_commands *commands,
                               const pm_vk_candidates *all, pumice_error *err);
void pm_vk_track_close(pm_vk_track *track);

// Gives the time of one dispatch and its barrier for each; infinity where it was rejected.
pumice_status pm_vk_race(pm_vk_track *track, pm_vk_candidate *candidates, size_t count,
                         double *microseconds, pumice_error *err);

#endif
