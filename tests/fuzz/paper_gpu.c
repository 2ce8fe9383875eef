#include "paper_gpu.h"

#include <stdio.h>
#include <string.h>

#include "base/element.h"
#include "runtime/device.h"
#include "support/testing.h"
#include "support/vulkan_capabilities.h"
#include "target.h"
#include "vulkan/driver/limits.h"
#include "vulkan/shaders/target.h"

enum {
    MOST_KERNELS = 24,    // of a program, about: a recurrence has thousands that are alike
    COMPILED_ONE_IN = 64, // of the shaders, since glslang is slower than all the rest
};

static struct {
    pm_backend backend;
    pm_vk_capabilities caps;
    bool images;
    uint64_t random;
} gpu;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "%s\n", what);
    abort();
}

static void close_gpu(pm_backend *backend)
{
    (void)backend;
}

static pm_target target(const pm_backend *backend, pumice_precision precision)
{
    (void)backend;
    return pm_vk_target(&gpu.caps, precision);
}

static const char *refusal(const pm_backend *backend, const pm_program *program,
                           const pm_kernel *kernel)
{
    (void)backend;
    return pm_vk_refusal(&gpu.caps, program, kernel);
}

static pumice_status create_workspace(pm_backend *backend, pm_workspace **out, pumice_error *err)
{
    (void)err;
    *out = (pm_workspace *)backend;
    return PUMICE_OK;
}

static void free_workspace(pm_workspace *workspace)
{
    (void)workspace;
}

static void check_shader(pm_arena *arena, const pm_vk_shader *shader)
{
    static pm_vk_compiler compiler = {{PTHREAD_MUTEX_INITIALIZER}};
    if (random_bits(&gpu.random) % COMPILED_ONE_IN != 0)
        return;
    pm_vk_bytes spirv;
    pumice_error err;
    pumice_status status = pm_vk_compile_glsl(&compiler, arena, shader, &spirv, &err);
    if (status == PUMICE_OK)
        status = pm_vk_check_limits(&gpu.caps, arena, shader, spirv, &err);
    require(status == PUMICE_OK || status == PUMICE_OUT_OF_MEMORY, err.message);
}

static pumice_status write_kernel(pm_arena *arena, const pm_vk_context *context,
                                  const pm_kernel *kernel, pumice_error *err)
{
    pm_vk_variant variants[PM_VK_MAX_VARIANTS];
    int count = pm_vk_variants(context, kernel, variants);
    require(count > 0, "no variant");
    pm_vk_shader shader = {0};
    (void)pm_vk_kernel_key(context, kernel);
    PM_TRY(pm_vk_generate(arena, context, kernel, &variants[random_bits(&gpu.random) % count],
                          &shader, err));
    check_shader(arena, &shader);

    for (const pm_vk_binding *b = shader.bindings; b < shader.bindings + shader.binding_count;
         b++) {
        if (context->program->buffers[b->buffer].kind != PM_BUFFER_CONSTANT)
            continue;
        void *memory = pm_arena_array(arena, pm_vk_constant_bytes(context, kernel, b), 1);
        PM_TRY(memory ? pm_vk_constant_fill(arena, context, kernel, b, memory, err)
                      : pm_out_of_memory(err));
    }
    return PUMICE_OK;
}

static pumice_status write_program(pm_arena *arena, pm_program *program, bool specialise,
                                   pumice_error *err)
{
    pm_vk_image_extent *images = PM_NEW(arena, pm_vk_image_extent, program->buffer_count);
    if (!images)
        return pm_out_of_memory(err);
    pm_vk_choose_images(&gpu.caps, program, images);
    pm_vk_context context = {&gpu.caps, program, gpu.images ? images : NULL, specialise,
                             .divisible = !specialise};
    for (int k = 0; k < program->kernel_count; k += 1 + program->kernel_count / MOST_KERNELS)
        PM_TRY(write_kernel(arena, &context, &program->kernels[k], err));
    pm_memory_plan plan;
    return pm_plan_memory(arena, program, 256, gpu.caps.max_buffer_bytes, &plan, err);
}

// An executable is its program.
static pumice_status compile(pm_workspace *workspace, pm_program *program,
                             const pm_compile_options *options, pm_executable **out,
                             pumice_error *err)
{
    (void)workspace;
    pm_arena arena = pm_arena_make(&little_heap);
    pumice_status status = write_program(&arena, program, options->specialise, err);
    pm_arena_release(&arena);
    *out = (pm_executable *)program;
    return status;
}

static void free_executable(pm_executable *executable)
{
    (void)executable;
}

static pumice_status run(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                         pm_kernel_report *reports, pumice_error *err)
{
    (void)inputs, (void)reports, (void)err;
    const pm_program *program = (const pm_program *)executable;
    for (int i = 0; i < program->output_count; i++) {
        const pm_buffer *buffer = &program->buffers[program->input_count + i];
        if (buffer->count)
            memset(outputs[i].host ? outputs[i].host : outputs[i].resident, 0,
                   pm_type_bytes(buffer->type, buffer->count));
    }
    return PUMICE_OK;
}

// A resident is its bytes.
static pumice_status create_resident(pm_backend *backend, size_t bytes, pm_resident **out,
                                     pumice_error *err)
{
    (void)backend;
    *out = allocate_little(NULL, bytes);
    return *out ? PUMICE_OK : pm_out_of_memory(err);
}

static void free_resident(pm_resident *resident)
{
    free(resident);
}

static pumice_status read_resident(pm_resident *resident, void *data, size_t bytes,
                                   pumice_error *err)
{
    (void)err;
    memcpy(data, resident, bytes);
    return PUMICE_OK;
}

static pumice_status write_resident(pm_resident *resident, const void *data, size_t bytes,
                                    pumice_error *err)
{
    (void)err;
    memcpy(resident, data, bytes);
    return PUMICE_OK;
}

static const pm_backend_calls calls = {
    .close = close_gpu,
    .target = target,
    .refusal = refusal,
    .create_workspace = create_workspace,
    .free_workspace = free_workspace,
    .compile = compile,
    .free_executable = free_executable,
    .run = run,
    .create_resident = create_resident,
    .free_resident = free_resident,
    .read_resident = read_resident,
    .write_resident = write_resident,
};

void attach_paper_gpu(pumice_device *device, uint64_t seed)
{
    gpu.backend = (pm_backend){&calls, device->cpu->info};
    gpu.random = seed;
    gpu.images = random_bits(&gpu.random) % 4 == 0;
    uint32_t tier = random_bits(&gpu.random) % 3;
    gpu.caps = tier == 0 ? pm_vk_guaranteed : tensor_cores;
    gpu.caps.processors = tensor_cores.processors;
    gpu.caps.matrix_quads = tier == 2;

    device->choice = PM_CHOOSE_VULKAN;
    device->sought_gpu = true;
    device->gpu = &gpu.backend;
}
