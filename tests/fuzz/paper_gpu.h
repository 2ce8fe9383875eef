// A GPU on paper: it writes each kernel's shader and packs its constants, and computes only zeros.
// So the passes' choices for GPUs and the shaders' writers are searched without a driver.
#ifndef PUMICE_TESTS_FUZZ_PAPER_GPU_H
#define PUMICE_TESTS_FUZZ_PAPER_GPU_H

#include "pumice/pumice.h"

// Makes it the GPU of a device that has none. `seed` decides what it is like, and its variants.
void attach_paper_gpu(pumice_device *device, uint64_t seed);

#endif
