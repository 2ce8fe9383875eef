// Writing one shader: its hooks, and the bindings and parameters that they come to need.
// Running out of memory sticks, and is reported by pm_finish_shader.
#ifndef PUMICE_VULKAN_SHADERS_WRITER_H
#define PUMICE_VULKAN_SHADERS_WRITER_H

#include "base/text.h"
#include "vulkan/shaders/shader.h"

// The ways to look at a storage buffer, each a declaration of its own.
typedef enum pm_buffer_view {
    PM_VIEW_WORDS,
    PM_VIEW_PAIRS,
    PM_VIEW_QUADS,
    PM_VIEW_HALVES,
    PM_VIEW_IMAGE,
} pm_buffer_view;

typedef struct pm_writer {
    pm_arena *arena;
    const pm_vk_context *context;
    const pm_kernel *kernel;
    pm_vk_shader *shader;
    pm_text defines, hooks;
    PM_LIST(uint32_t) parameters;
    uint32_t views[PM_VK_MAX_BINDINGS]; // a bit per pm_buffer_view
    uint32_t fixed_loops;               // whose sizes are literals
    uint32_t padded_loops;              // whose index counts up to a multiple of 4
    bool uses_wide, uses_minifloats, uses_shuffles;
    bool failed;
} pm_writer;

pm_writer pm_writer_make(pm_arena *arena, const pm_vk_context *context, const pm_kernel *kernel,
                         pm_vk_shader *shader);

// Goes on with another kernel of the same chain of feeders.
void pm_turn_to(pm_writer *w, const pm_kernel *kernel, uint32_t padded_loops);

// The loops whose sizes a new input shape does not change: all of them in a specialised shader.
uint32_t pm_fixed_loops(const pm_vk_context *context, const pm_kernel *kernel);

// A string in the arena; empty after a failure.
const char *pm_say(pm_writer *w, const char *format, ...) PM_PRINTF(2, 3);

// Append to the hooks, and to the definitions before them.
void pm_write(pm_writer *w, const char *format, ...) PM_PRINTF(2, 3);
void pm_write_define(pm_writer *w, const char *name, const char *value);
void pm_define_int(pm_writer *w, const char *name, int value);

// A uint expression, modulo 2^32: a literal if the shader is specialised or the loops that it comes
// from are fixed, and otherwise a parameter while there is room for one.
const char *pm_uint(pm_writer *w, int64_t value, uint32_t loops);

// The size of a loop, and whether it may leave a part of a vector over.
const char *pm_loop_size(pm_writer *w, int loop);
bool pm_has_tail(const pm_writer *w, int loop, int width);

// The number of indices of a role, with the padding of `padded_loops`.
int64_t pm_padded_size(const pm_kernel *kernel, pm_loop_role role, uint32_t padded_loops);
void pm_define_extent(pm_writer *w, const char *name, pm_loop_role role);

// The buffer's name in the shader: an array, or an image.
const char *pm_bind(pm_writer *w, int buffer, pm_buffer_view view, pm_vk_weight_format format);
bool pm_is_image(const pm_vk_context *context, int buffer);

// Puts the declarations, the hooks and the template together, for `groups` workgroups.
pumice_status pm_finish_shader(pm_writer *w, const char *template_source, int threads,
                               int64_t groups, pumice_error *err);

#endif
