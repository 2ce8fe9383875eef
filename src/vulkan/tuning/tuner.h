// Choosing variants by timing them.
#ifndef PUMICE_VULKAN_TUNING_TUNER_H
#define PUMICE_VULKAN_TUNING_TUNER_H

#include "vulkan/device/commands.h"
#include "vulkan/tuning/selection.h"

// Tunes each choice that has not had the effort that `options` ask for, and remembers the results.
pumice_status pm_vk_tune(pm_vk_commands *commands, pm_vk_selection *selection,
                         const pm_compile_options *options, pumice_error *err);

#endif
