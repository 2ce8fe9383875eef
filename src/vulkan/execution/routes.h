// Choosing how inputs travel to the device. Which memory the host writes fastest, and whether
// kernels or copy engines read it faster, differs from one machine to the next.
#ifndef PUMICE_VULKAN_EXECUTION_ROUTES_H
#define PUMICE_VULKAN_EXECUTION_ROUTES_H

#include "vulkan/execution/executable.h"
#include "vulkan/tuning/selection.h"

// Sets `executable->route`: from earlier timing, by timing whole runs if `options` ask for tuning,
// or else by rule. The executable is complete but for its memory.
pumice_status pm_vk_choose_route(pm_executable *executable, const pm_vk_selection *selection,
                                 const pm_compile_options *options, pumice_error *err);

#endif
