// The policy for a program: buffers or images, and whether its variants are forced or tuned.
#ifndef PUMICE_VULKAN_EXECUTION_DECISION_H
#define PUMICE_VULKAN_EXECUTION_DECISION_H

#include "vulkan/execution/workspace.h"

// The selection lives in `arena`.
pumice_status pm_vk_decide(pm_vk_selection *selection, pm_arena *arena, pm_workspace *workspace,
                           const pm_program *program, const pm_compile_options *options,
                           pumice_error *err);

// Lets go of the pipelines that known choices hold, for a selection that will not be used.
void pm_vk_drop_known(pm_vk_device *device, pm_vk_selection *selection);

// Whether a compilation follows the workspace's recipes, and adds to them.
bool pm_vk_uses_recipes(const pm_compile_options *options);

#endif
