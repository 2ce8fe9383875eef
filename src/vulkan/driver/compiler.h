// GLSL to SPIR-V, through glslang. Any thread may compile.
#ifndef PUMICE_VULKAN_DRIVER_COMPILER_H
#define PUMICE_VULKAN_DRIVER_COMPILER_H

#include "base/threads.h"
#include "vulkan/shaders/shader.h"

// A hold on glslang's process-wide tables, taken at the first shader: they are slow to build.
typedef struct pm_vk_compiler {
    pm_mutex lock;
    bool started;
} pm_vk_compiler;

pumice_status pm_vk_compiler_init(pm_vk_compiler *compiler, pumice_error *err);
void pm_vk_compiler_destroy(pm_vk_compiler *compiler);

// Whether this build's glslang knows VK_KHR_cooperative_matrix.
bool pm_vk_compiler_knows_matrices(void);

// Changes when the same source may give other SPIR-V.
uint32_t pm_vk_compiler_version(void);

typedef struct pm_vk_bytes {
    const void *data;
    size_t size;
} pm_vk_bytes;

// The SPIR-V lives in `arena`. A shader that does not compile gives PUMICE_UNSUPPORTED and the log.
pumice_status pm_vk_compile_glsl(pm_vk_compiler *compiler, pm_arena *arena,
                                 const pm_vk_shader *shader, pm_vk_bytes *spirv, pumice_error *err);

#endif
