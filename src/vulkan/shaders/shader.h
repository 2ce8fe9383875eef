// From a kernel to GLSL: its variants, each one's source, and what that source expects to be bound.
// Nothing in this folder calls Vulkan, and all of it may run on several threads at once.
#ifndef PUMICE_VULKAN_SHADERS_SHADER_H
#define PUMICE_VULKAN_SHADERS_SHADER_H

#include "passes/program.h"
#include "vulkan/capabilities.h"

// A buffer kept as a 2-D image of four-channel texels in its storage type (float16 or float32).
// Element e is channel e % 4 of texel t = e / 4, which lies at (t % width, t / width).
typedef struct pm_vk_image_extent {
    uint32_t width, height; // 0: a storage buffer
} pm_vk_image_extent;

typedef struct pm_vk_context {
    const pm_vk_capabilities *caps;
    const pm_program *program;
    const pm_vk_image_extent *images; // by buffer; NULL when there are none
    bool specialise;                  // sizes are literals, instead of parameters
    // A dispatch may be cut into parts: a push constant, one uint, numbers a part's first
    // workgroup.
    bool divisible;
} pm_vk_context;

// Why no shader can run this kernel, as a static string; NULL if one can.
const char *pm_vk_refusal(const pm_vk_capabilities *caps, const pm_program *program,
                          const pm_kernel *kernel);

// Fills `images`, by buffer, for each temporary and constant that can be an image.
void pm_vk_choose_images(const pm_vk_capabilities *caps, const pm_program *program,
                         pm_vk_image_extent *images);

// One way to run a kernel. Plain bytes without padding, so it can be compared and cached.
typedef struct pm_vk_variant {
    uint16_t family;
    uint16_t knobs[11];
} pm_vk_variant;

enum {
    PM_VK_MAX_VARIANTS = 32,
    PM_VK_QUICK_VARIANTS = 8, // quick tuning times this many
    PM_VK_MAX_BINDINGS = 32,
    PM_VK_MAX_PARAMETERS = 4096,     // the words of the guaranteed range of a uniform buffer
    PM_VK_LONGEST_JOINED_ROW = 1024, // 8 subgroups with 4 steps of 32 each
};

// The tuner's full list, the cost model's choice first. At least one; all fit the device.
int pm_vk_variants(const pm_vk_context *context, const pm_kernel *kernel,
                   pm_vk_variant variants[PM_VK_MAX_VARIANTS]);

// Equal for kernels that have the same variants and shaders, whatever buffers they use. It keys
// tuning results on disk.
pm_key pm_vk_kernel_key(const pm_vk_context *context, const pm_kernel *kernel);

typedef enum pm_vk_binding_kind {
    PM_VK_STORAGE_BUFFER, // the whole buffer, its size rounded up to 16 bytes
    PM_VK_SAMPLED_IMAGE,  // a combined image sampler, read by texelFetch only
    PM_VK_STORAGE_IMAGE,
} pm_vk_binding_kind;

// How the contents of a constant are arranged. 0 is as pm_constant_fill writes them.
typedef uint32_t pm_vk_weight_format;

typedef struct pm_vk_binding {
    pm_vk_binding_kind kind;
    int buffer;
    bool written;
    pm_vk_weight_format format;
} pm_vk_binding;

typedef struct pm_vk_shader {
    const char *source; // for `main`, in a compute stage
    char name[96];      // the variant, for profiles
    uint32_t groups[3];
    bool full_subgroups; // the pipeline must have full subgroups of caps->subgroup_size
    bool matrices;       // needs SPIR-V 1.6; the others need no more than subgroups do
    bool divisible;      // as its context was: it has the push constant
    // Binding k of set 0. When there are parameters, a uniform buffer holding them follows these.
    int binding_count;
    pm_vk_binding bindings[PM_VK_MAX_BINDINGS];
    size_t parameter_count; // a multiple of 4
    const uint32_t *parameters;
} pm_vk_shader;

// The shader lives in `arena`.
pumice_status pm_vk_generate(pm_arena *arena, const pm_vk_context *context, const pm_kernel *kernel,
                             const pm_vk_variant *variant, pm_vk_shader *shader, pumice_error *err);

// What a binding of a constant buffer holds: its key among all plans of a model, its size, and its
// bytes. For an image these are its texels in order, and the size covers width * height of them.
pm_key pm_vk_constant_key(const pm_vk_context *context, const pm_kernel *kernel,
                          const pm_vk_binding *binding);
size_t pm_vk_constant_bytes(const pm_vk_context *context, const pm_kernel *kernel,
                            const pm_vk_binding *binding);
pumice_status pm_vk_constant_fill(pm_arena *scratch, const pm_vk_context *context,
                                  const pm_kernel *kernel, const pm_vk_binding *binding,
                                  void *memory, pumice_error *err);

#endif
