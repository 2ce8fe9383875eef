// Timing work on the device.
#ifndef PUMICE_VULKAN_DEVICE_STOPWATCH_H
#define PUMICE_VULKAN_DEVICE_STOPWATCH_H

#include "vulkan/device/commands.h"

typedef struct pm_vk_stopwatch {
    pm_vk_commands *commands;
    VkQueryPool queries; // null on a device without timestamps, where the host's clock serves
} pm_vk_stopwatch;

// Also keeps the GPU busy until its clocks are up, unless it has just been timed: an idle one runs
// several times slower, and short bursts do not wake it. Stop it even after a failure.
pumice_status pm_vk_stopwatch_start(pm_vk_stopwatch *watch, pm_vk_commands *commands,
                                    pumice_error *err);
void pm_vk_stopwatch_stop(pm_vk_stopwatch *watch);

// Pieces of work that run one after another. Each ends with a barrier of its own.
typedef struct pm_vk_laps {
    size_t count;
    void (*record)(void *context, size_t lap, VkCommandBuffer buffer);
    double (*work)(void *context, size_t lap); // as pm_vk_work
    void *context;
} pm_vk_laps;

pumice_status pm_vk_time_laps(pm_vk_stopwatch *watch, const pm_vk_laps *laps, double *microseconds,
                              pumice_error *err);

#endif
