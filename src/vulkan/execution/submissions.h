// What an executable is recorded into: its descriptor sets and its command buffers.
//
// These are dear to make on some drivers, and many plans run only once, as when a sequence grows
// with every run. So an executable that has run just once hands them on to the next that fits.
#ifndef PUMICE_VULKAN_EXECUTION_SUBMISSIONS_H
#define PUMICE_VULKAN_EXECUTION_SUBMISSIONS_H

#include "vulkan/execution/executable.h"

// Shares the dispatches out among submissions. It calls no driver. The ports are planned already.
// An executable that will likely run only once gets several, so that the device can start on the
// first while the rest are recorded.
pumice_status pm_vk_plan_submissions(pm_executable *executable, pumice_error *err);

// Gives the executable its sets and command buffers, unless it has them.
pumice_status pm_vk_equip(pm_executable *executable, pumice_error *err);
void pm_vk_unequip(pm_executable *executable);

// Exchanges the recording in use with the spare, which at first is not equipped. With two, tensors
// that take turns as input and output need no recording after their first turns.
void pm_vk_swap_recordings(pm_executable *executable);

// Tells that an equipped executable is about to run.
void pm_vk_note_run(pm_executable *executable);

#endif
