#include "vulkan/driver/compiler.h"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <glslang/build_info.h>

#include "base/error.h"

enum {
    VERSION = GLSLANG_VERSION_MAJOR * 10000 + GLSLANG_VERSION_MINOR * 100 + GLSLANG_VERSION_PATCH,
    FIRST_WITH_MATRICES = 130000,
};

pumice_status pm_vk_compiler_init(pm_vk_compiler *compiler, pumice_error *err)
{
    compiler->started = false;
    return pm_mutex_init(&compiler->lock, err);
}

void pm_vk_compiler_destroy(pm_vk_compiler *compiler)
{
    if (compiler->started)
        glslang_finalize_process(); // it counts its users
    pm_mutex_destroy(&compiler->lock);
}

bool pm_vk_compiler_knows_matrices(void)
{
    return VERSION >= FIRST_WITH_MATRICES;
}

uint32_t pm_vk_compiler_version(void)
{
    return VERSION;
}

static bool start(pm_vk_compiler *compiler)
{
    pm_mutex_lock(&compiler->lock);
    if (!compiler->started)
        compiler->started = glslang_initialize_process();
    bool started = compiler->started;
    pm_mutex_unlock(&compiler->lock);
    return started;
}

static pumice_status translate(pm_arena *arena, const glslang_input_t *input,
                               glslang_shader_t *unit, glslang_program_t *program,
                               pm_vk_bytes *spirv, pumice_error *err)
{
    if (!glslang_shader_preprocess(unit, input) || !glslang_shader_parse(unit, input))
        return pm_fail(err, PUMICE_UNSUPPORTED, "glslang: %s", glslang_shader_get_info_log(unit));
    glslang_program_add_shader(program, unit);
    if (!glslang_program_link(program, input->messages))
        return pm_fail(err, PUMICE_UNSUPPORTED, "glslang: %s",
                       glslang_program_get_info_log(program));

    // Drivers optimise for themselves.
    glslang_spv_options_t options = {.disable_optimizer = true};
    glslang_program_SPIRV_generate_with_options(program, input->stage, &options);
    spirv->size = glslang_program_SPIRV_get_size(program) * sizeof(uint32_t);
    spirv->data = pm_arena_copy(arena, glslang_program_SPIRV_get_ptr(program), spirv->size);
    return spirv->data ? PUMICE_OK : pm_out_of_memory(err);
}

pumice_status pm_vk_compile_glsl(pm_vk_compiler *compiler, pm_arena *arena,
                                 const pm_vk_shader *shader, pm_vk_bytes *spirv, pumice_error *err)
{
    if (!start(compiler))
        return pm_fail(err, PUMICE_DEVICE_ERROR, "glslang could not start");

    glslang_input_t input = {
        .language = GLSLANG_SOURCE_GLSL,
        .stage = GLSLANG_STAGE_COMPUTE,
        .client = GLSLANG_CLIENT_VULKAN,
        .client_version = shader->matrices ? GLSLANG_TARGET_VULKAN_1_3 : GLSLANG_TARGET_VULKAN_1_1,
        .target_language = GLSLANG_TARGET_SPV,
        .target_language_version =
            shader->matrices ? GLSLANG_TARGET_SPV_1_6 : GLSLANG_TARGET_SPV_1_3,
        .code = shader->source,
        .default_version = 450,
        .default_profile = GLSLANG_NO_PROFILE,
        .messages = GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT,
        .resource = glslang_default_resource(),
    };
    glslang_shader_t *unit = glslang_shader_create(&input);
    glslang_program_t *program = glslang_program_create();
    pumice_status status = unit && program ? translate(arena, &input, unit, program, spirv, err)
                                           : pm_out_of_memory(err);
    glslang_program_delete(program);
    glslang_shader_delete(unit);
    return status;
}
