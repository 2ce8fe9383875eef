// The policy for a program: buffers or images, and whether its variants are forced or tuned.
#ifndef PUMICE_VULKAN_DECISION_H
#define PUMICE_VULKAN_DECISION_H

#include "vulkan/commands.h"
#include "vulkan/selection.h"

// The selection lives in `arena`.
pumice_status pm_vk_decide(pm_vk_selection *selection, pm_arena *arena, pm_vk_commands *commands,
                           const pm_program *program, const pm_compile_options *options,
                           pumice_error *err);

#endif
