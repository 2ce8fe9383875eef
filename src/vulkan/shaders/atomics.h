// The shader of a scatter that is `atomic`. It has one variant.
#ifndef PUMICE_VULKAN_SHADERS_ATOMICS_H
#define PUMICE_VULKAN_SHADERS_ATOMICS_H

#include "vulkan/shaders/writer.h"

pumice_status pm_write_atomic_scatter(pm_writer *w, pumice_error *err);

#endif
