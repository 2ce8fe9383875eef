#include "vulkan/shaders/writer.h"

#include <inttypes.h>

#include "base/integers.h"
#include "vulkan/kernel_sources.h"

enum {
    LARGEST_WINDOW_SIDE = 7,
};

uint32_t pm_fixed_loops(const pm_vk_context *context, const pm_kernel *kernel)
{
    if (context->specialise)
        return UINT32_MAX;
    if (kernel->kind != PM_KERNEL_CONTRACT && kernel->kind != PM_KERNEL_ROWS)
        return 0;
    const pm_step *anchor = &kernel->steps[kernel->anchor];
    const pm_access *load = pm_main_load(kernel, anchor->args[anchor->arg_count - 1]);
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    if (load && kernel->kind == PM_KERNEL_CONTRACT)
        return context->program->buffers[load->buffer].kind == PM_BUFFER_CONSTANT
                   ? inner | pm_role_loops(kernel, PM_LOOP_N)
                   : 0;
    // The taps of a padded window.
    uint32_t taps = 0;
    for (int b = 0; load && b < load->bound_count; b++)
        taps |= pm_linear_loops(&load->bounds[b].at) & inner;
    for (int l = 0; l < kernel->loop_count; l++)
        taps &= ~((uint32_t)(kernel->loops[l].size > LARGEST_WINDOW_SIDE) << l);
    return taps;
}

void pm_turn_to(pm_writer *w, const pm_kernel *kernel, uint32_t padded_loops)
{
    w->kernel = kernel;
    w->fixed_loops = pm_fixed_loops(w->context, kernel);
    w->padded_loops = padded_loops;
}

pm_writer pm_writer_make(pm_arena *arena, const pm_vk_context *context, const pm_kernel *kernel,
                         pm_vk_shader *shader)
{
    *shader = (pm_vk_shader){.divisible = context->divisible};
    return (pm_writer){.arena = arena,
                       .context = context,
                       .kernel = kernel,
                       .shader = shader,
                       .defines = pm_text_make(arena),
                       .hooks = pm_text_make(arena),
                       .fixed_loops = pm_fixed_loops(context, kernel)};
}

const char *pm_say(pm_writer *w, const char *format, ...)
{
    pm_text text = pm_text_make(w->arena);
    va_list args;
    va_start(args, format);
    pm_text_vprintf(&text, format, args);
    va_end(args);
    w->failed |= text.failed;
    return text.failed ? "" : pm_text_string(&text);
}

void pm_write(pm_writer *w, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    pm_text_vprintf(&w->hooks, format, args);
    va_end(args);
}

void pm_write_define(pm_writer *w, const char *name, const char *value)
{
    pm_text_printf(&w->defines, "#define %s %s\n", name, value);
}

void pm_define_int(pm_writer *w, const char *name, int value)
{
    pm_text_printf(&w->defines, "#define %s %d\n", name, value);
}

const char *pm_uint(pm_writer *w, int64_t value, uint32_t loops)
{
    if (!(loops & ~w->fixed_loops) || w->parameters.count == PM_VK_MAX_PARAMETERS)
        return pm_say(w, "%" PRIu32 "u", (uint32_t)value);
    size_t at = w->parameters.count;
    w->failed |= !PM_PUSH(w->arena, &w->parameters, (uint32_t)value);
    return pm_say(w, "p[%zu].%c", at / 4, "xyzw"[at % 4]);
}

const char *pm_loop_size(pm_writer *w, int loop)
{
    return pm_uint(w, w->kernel->loops[loop].size, 1U << loop);
}

bool pm_has_tail(const pm_writer *w, int loop, int width)
{
    return !(w->fixed_loops >> loop & 1) || w->kernel->loops[loop].size % width;
}

int64_t pm_padded_size(const pm_kernel *kernel, pm_loop_role role, uint32_t padded_loops)
{
    int64_t size = 1;
    for (int l = 0; l < kernel->loop_count; l++)
        if (kernel->loops[l].role == role)
            size *= pm_round_up(kernel->loops[l].size, padded_loops >> l & 1 ? 4 : 1);
    return size;
}

void pm_define_extent(pm_writer *w, const char *name, pm_loop_role role)
{
    pm_write_define(w, name,
                    pm_uint(w, pm_padded_size(w->kernel, role, w->padded_loops),
                            pm_role_loops(w->kernel, role)));
}

bool pm_is_image(const pm_vk_context *context, int buffer)
{
    return context->images && context->images[buffer].width;
}

static const char *const view_names[] = {"words", "pairs", "quads", "halves", "image"};

const char *pm_bind(pm_writer *w, int buffer, pm_buffer_view view, pm_vk_weight_format format)
{
    pm_vk_shader *shader = w->shader;
    int k = 0;
    while (k < shader->binding_count && shader->bindings[k].buffer != buffer)
        k++;
    if (k == shader->binding_count) {
        bool written = buffer == w->kernel->store.buffer;
        pm_vk_binding_kind image = written ? PM_VK_STORAGE_IMAGE : PM_VK_SAMPLED_IMAGE;
        shader->bindings[shader->binding_count++] = (pm_vk_binding){
            view == PM_VIEW_IMAGE ? image : PM_VK_STORAGE_BUFFER, buffer, written, format};
    }
    w->views[k] |= 1U << view;
    return pm_say(w, "%s%d", view_names[view], k);
}

static void declare_binding(pm_writer *w, pm_text *out, int k)
{
    static const char *const types[] = {"uint", "uvec2", "uvec4", "float16_t"};
    const pm_vk_binding *binding = &w->shader->bindings[k];
    bool halves = w->context->program->buffers[binding->buffer].storage == PUMICE_FLOAT16;
    if (binding->kind == PM_VK_SAMPLED_IMAGE)
        pm_text_printf(out, "layout(binding = %d) uniform sampler2D image%d;\n", k, k);
    if (binding->kind == PM_VK_STORAGE_IMAGE)
        pm_text_printf(out, "layout(binding = %d, %s) writeonly uniform image2D image%d;\n", k,
                       halves ? "rgba16f" : "rgba32f", k);
    const char *access = !binding->written                     ? "readonly "
                         : w->kernel->combine == PM_OP_REPLACE ? "writeonly "
                                                               : "";
    for (int view = 0; view < PM_VIEW_IMAGE; view++)
        if (w->views[k] >> view & 1)
            pm_text_printf(out, "layout(binding = %d) %sbuffer B%d_%d { %s %s%d[]; };\n", k, access,
                           k, view, types[view], view_names[view], k);
}

static void require(pm_text *out, bool needed, const char *extension)
{
    if (needed)
        pm_text_printf(out, "#extension %s : require\n", extension);
}

static void write_head(pm_writer *w, pm_text *out, int threads)
{
    pm_vk_shader *shader = w->shader;
    uint32_t views = 0;
    for (int k = 0; k < shader->binding_count; k++)
        views |= w->views[k];
    pm_text_printf(out, "#version 450\n// %s\n", shader->name);
    require(out, true, "GL_EXT_control_flow_attributes");
    require(out, views >> PM_VIEW_HALVES & 1, "GL_EXT_shader_16bit_storage");
    require(out, shader->full_subgroups, "GL_KHR_shader_subgroup_basic");
    require(out, w->uses_shuffles, "GL_KHR_shader_subgroup_shuffle");
    require(out, shader->matrices, "GL_KHR_cooperative_matrix");
    require(out, shader->matrices, "GL_KHR_memory_scope_semantics");
    require(out, shader->matrices, "GL_EXT_shader_explicit_arithmetic_types_float16");
    require(out, w->context->caps->keeps_nans, "GL_EXT_spirv_intrinsics");
    if (w->context->caps->keeps_nans) // SignedZeroInfNanPreserve for 32 bits, and its capability
        pm_text_append(out, "spirv_execution_mode(extensions = [\"SPV_KHR_float_controls\"], "
                            "capabilities = [4466], 4461, 32);\n");
    pm_text_printf(out, "\n#define THREADS %d\nlayout(local_size_x = THREADS) in;\n", threads);
    for (int k = 0; k < shader->binding_count; k++)
        declare_binding(w, out, k);
    if (w->context->divisible)
        pm_text_append(out, "layout(push_constant) uniform Part { uint first_group; };\n");
    if (shader->parameter_count)
        pm_text_printf(out, "layout(binding = %d) uniform Parameters { uvec4 p[%zu]; };\n",
                       shader->binding_count, shader->parameter_count / 4);
}

// A grid that is too long for one axis is folded in two. Its few spare workgroups leave at once.
static void write_entry(pm_writer *w, int64_t groups)
{
    int64_t longest = w->context->caps->max_groups[0];
    uint32_t *grid = w->shader->groups;
    grid[1] = (uint32_t)pm_ceil_div(groups, longest);
    grid[0] = (uint32_t)pm_ceil_div(groups, grid[1]);
    grid[2] = 1;
    bool folded = grid[1] > 1;
    pm_write_define(w, "GROUP",
                    pm_say(w, "(%s%sgl_WorkGroupID.x)",
                           w->context->divisible ? "first_group + " : "",
                           folded ? "gl_WorkGroupID.y * gl_NumWorkGroups.x + " : ""));
    pm_write_define(w, "SPARE_GROUP",
                    folded ? pm_say(w, "(GROUP >= %s)", pm_uint(w, groups, UINT32_MAX)) : "false");
}

pumice_status pm_finish_shader(pm_writer *w, const char *template_source, int threads,
                               int64_t groups, pumice_error *err)
{
    write_entry(w, groups);
    while (w->parameters.count % 4 && !w->failed)
        w->failed = !PM_PUSH(w->arena, &w->parameters, 0);
    w->shader->parameter_count = w->parameters.count;
    w->shader->parameters = w->parameters.items;
    if (w->failed || w->defines.failed || w->hooks.failed)
        return pm_out_of_memory(err);

    pm_text out = pm_text_make(w->arena);
    write_head(w, &out, threads);
    const char *const parts[] = {w->defines.data,
                                 pm_glsl_scalar,
                                 w->uses_minifloats ? pm_glsl_minifloat : "",
                                 w->uses_wide ? pm_glsl_wide : "",
                                 w->hooks.data,
                                 template_source};
    for (size_t i = 0; i < PM_COUNT(parts); i++) {
        pm_text_append(&out, "\n");
        pm_text_append(&out, parts[i]);
    }
    w->shader->source = pm_text_string(&out);
    return w->shader->source ? PUMICE_OK : pm_out_of_memory(err);
}
