// The shader of a PM_KERNEL_PROCEDURE. It has one variant.
#ifndef PUMICE_VULKAN_SHADERS_PROCEDURES_H
#define PUMICE_VULKAN_SHADERS_PROCEDURES_H

#include "vulkan/shaders/writer.h"

pumice_status pm_write_procedure(pm_writer *w, pumice_error *err);

#endif
