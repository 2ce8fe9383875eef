// From a program to an executable: variants, pipelines, constants and parameters.
#include <stdio.h>

#include "base/integers.h"
#include "vulkan/execution/decision.h"
#include "vulkan/execution/routes.h"
#include "vulkan/execution/submissions.h"
#include "vulkan/tuning/candidates.h"

typedef struct compilation {
    pm_executable *executable;
    pm_program *program;
    const pm_compile_options *options;
    pm_vk_device *device;
    pm_arena scratch;
    pm_vk_workers workers;
    pm_vk_selection selection;
    pm_vk_candidates candidates;        // by choice
    PM_LIST(pm_vk_constant_need) needs; // by kernel, then by binding
    bool is_first;                      // in its workspace
} compilation;

static pumice_status check_kernels(const compilation *c, pumice_error *err)
{
    for (int k = 0; k < c->program->kernel_count; k++) {
        const char *refusal = pm_vk_refusal(&c->device->caps, c->program, &c->program->kernels[k]);
        if (refusal)
            return pm_fail(err, PUMICE_UNSUPPORTED, "%s cannot run kernel %d: %s",
                           c->device->backend.info.name, k, refusal);
    }
    return PUMICE_OK;
}

static const pm_vk_candidate *candidate_of(const compilation *c, int kernel)
{
    return &c->candidates.items[c->selection.choice_of[kernel]];
}

static pm_vk_binding binding_of(const compilation *c, int kernel, int index)
{
    const pm_vk_candidate *candidate = candidate_of(c, kernel);
    return pm_vk_rebind(candidate->choice, &c->program->kernels[kernel],
                        candidate->shader.bindings[index]);
}

static bool is_constant(const compilation *c, pm_vk_binding binding)
{
    return c->program->buffers[binding.buffer].kind == PM_BUFFER_CONSTANT;
}

static pumice_status list_needs(compilation *c, pumice_error *err)
{
    c->needs.count = 0;
    for (int k = 0; k < c->program->kernel_count; k++) {
        for (int i = 0; i < candidate_of(c, k)->shader.binding_count; i++) {
            pm_vk_constant_need need = {&c->program->kernels[k], binding_of(c, k, i)};
            if (is_constant(c, need.binding) && !PM_PUSH(&c->scratch, &c->needs, need))
                return pm_out_of_memory(err);
        }
    }
    return PUMICE_OK;
}

// Moves each candidate that was rejected on to its next variant.
static pumice_status replace_rejected(compilation *c, bool *any, pumice_error *err)
{
    *any = false;
    for (size_t i = 0; i < c->candidates.count; i++) {
        pm_vk_candidate *candidate = &c->candidates.items[i];
        const pm_vk_choice *choice = candidate->choice;
        if (choice->known)
            continue;
        pumice_status status =
            pm_vk_pipeline_build(c->device, candidate->pipeline, &candidate->shader, err);
        if (status == PUMICE_OK)
            continue;
        int next = (candidate->variant + 1) % choice->variant_count;
        if (status != PUMICE_UNSUPPORTED || next == choice->chosen ||
            c->options->forced_variant > 0) {
            pm_vk_dump dump = {.variant = candidate->variant, .name = candidate->shader.name};
            dump.source = candidate->shader.source;
            pm_vk_report(c->device, &c->selection, choice, dump);
            return status;
        }
        pm_log(&c->device->options.logger, PUMICE_LOG_WARNING,
               "the driver rejected the kernel %s, so another is tried", candidate->shader.name);
        pm_vk_pipeline_release(c->device, candidate->pipeline);
        *candidate = (pm_vk_candidate){candidate->choice, next};
        *any = true;
    }
    return PUMICE_OK;
}

static pumice_status list_candidates(compilation *c, pumice_error *err)
{
    pm_vk_candidates *list = &c->candidates;
    list->items = PM_NEW(&c->scratch, pm_vk_candidate, c->selection.count);
    if (!list->items) {
        pm_vk_drop_known(c->device, &c->selection);
        return pm_out_of_memory(err);
    }
    for (; list->count < c->selection.count; list->count++) {
        pm_vk_choice *choice = &c->selection.choices[list->count];
        list->items[list->count] =
            choice->known ? *choice->known : (pm_vk_candidate){choice, choice->chosen};
    }
    return PUMICE_OK;
}

typedef pumice_status compilation_step(compilation *c, pumice_error *err);

static pumice_status with_workspace(compilation_step *step, compilation *c, pumice_error *err)
{
    pm_mutex_lock(&c->executable->workspace->lock);
    pumice_status status = step(c, err);
    pm_mutex_unlock(&c->executable->workspace->lock);
    return status;
}

static pumice_status take_holds(compilation *c, pumice_error *err)
{
    pm_executable *e = c->executable;
    for (size_t i = 0; i < c->needs.count; i++) {
        if (!PM_PUSH(&e->arena, &e->constants, c->needs.items[i].constant))
            return pm_out_of_memory(err);
        pm_vk_hold_constant(c->needs.items[i].constant);
    }
    pm_vk_trim_constants(e->workspace->constants);
    return PUMICE_OK;
}

// Constants are packed while pipelines are built.
static pumice_status upload(compilation *c, pumice_error *err)
{
    pm_workspace *workspace = c->executable->workspace;
    pm_vk_candidates *list = &c->candidates;
    for (bool again = true; again;) {
        PM_TRY(pm_vk_load_constants(workspace->constants, &workspace->commands,
                                    &c->selection.context, c->needs.items, c->needs.count,
                                    &c->workers, pm_vk_building_tasks(list), err));
        PM_TRY(replace_rejected(c, &again, err));
        if (again) {
            PM_TRY(pm_vk_generate_candidates(list, &c->workers, err));
            PM_TRY(list_needs(c, err));
        }
    }
    for (size_t i = 0; pm_vk_uses_recipes(c->options) && i < list->count; i++)
        PM_TRY(pm_vk_keep_recipe(&workspace->recipes, &list->items[i], err));
    c->is_first = !workspace->has_compiled;
    workspace->has_compiled = true;
    return take_holds(c, err);
}

static pumice_status upload_shared(compilation *c, pumice_error *err)
{
    pm_workspace *workspace = c->executable->workspace;
    if (!workspace->constants)
        PM_TRY(pm_vk_constants_open(c->device, c->options->model, &workspace->constants, err));
    pm_mutex_lock(&workspace->constants->lock);
    pumice_status status = upload(c, err);
    pm_mutex_unlock(&workspace->constants->lock);
    return status;
}

static pumice_status build_and_upload(compilation *c, pumice_error *err)
{
    pm_vk_candidates *list = &c->candidates;
    PM_TRY(list_candidates(c, err));
    PM_TRY(pm_vk_workers_init(&c->workers, c->device, &c->scratch, err));
    PM_TRY(pm_vk_generate_candidates(list, &c->workers, err));
    PM_TRY(list_needs(c, err));
    PM_TRY(with_workspace(upload_shared, c, err));
    for (size_t at = 0; at < list->count; at++) {
        const pm_vk_candidate *built = &list->items[at];
        pm_vk_dump dump = {.variant = built->variant, .name = built->shader.name};
        dump.source = built->shader.source;
        pm_vk_report(c->device, &c->selection, built->choice, dump);
    }
    return PUMICE_OK;
}

static void record_new_images(void *context, VkCommandBuffer buffer)
{
    const compilation *c = context;
    // A failure frees the new images, so none is left that only seems to be reset.
    for (pm_vk_pooled_image *p = c->executable->workspace->images; p; p = p->next) {
        if (p->needs_reset)
            pm_vk_image_reset(c->device, buffer, &p->image);
        p->needs_reset = false;
    }
}

static pumice_status take_images(compilation *c, pumice_error *err)
{
    pm_executable *e = c->executable;
    bool any_new = false;
    pm_vk_begin_images(e->workspace);
    for (int k = 0; k < c->program->kernel_count; k++) {
        int b = c->program->kernels[k].store.buffer;
        const pm_buffer *buffer = &c->program->buffers[b];
        pm_vk_home *home = &e->homes[b];
        if (!buffer->placed_elsewhere || home->image)
            continue;
        PM_TRY(pm_vk_take_image(e->workspace, buffer, c->selection.context.images[b], &home->image,
                                err));
        any_new |= home->image->needs_reset;
    }
    return any_new ? pm_vk_execute(&e->workspace->commands, record_new_images, c, err) : PUMICE_OK;
}

static void release_images(pm_executable *e)
{
    for (int b = 0; e->homes && b < e->program->buffer_count; b++) {
        pm_vk_release_image(e->workspace, e->homes[b].image);
        e->homes[b].image = NULL;
    }
}

static pumice_status house_in_images(compilation *c, pumice_error *err)
{
    pumice_status status = take_images(c, err);
    if (status != PUMICE_OK)
        release_images(c->executable);
    return status;
}

static pumice_status house_temporaries(compilation *c, pumice_error *err)
{
    pm_executable *e = c->executable;
    pm_program *program = c->program;
    const pm_vk_image_extent *images = c->selection.context.images;
    for (int b = 0; b < program->buffer_count; b++)
        program->buffers[b].placed_elsewhere =
            program->buffers[b].kind == PM_BUFFER_TEMPORARY && images && images[b].width;
    uint64_t chunk_limit = (uint64_t)pm_min((int64_t)c->device->caps.max_buffer_bytes, 1 << 30);
    PM_TRY(pm_plan_memory(&e->arena, program, PM_VK_ALIGNMENT, chunk_limit, &e->plan, err));
    for (int b = 0; b < program->buffer_count; b++)
        e->homes[b] = (pm_vk_home){NULL, program->buffers[b].chunk, program->buffers[b].offset};
    return images ? with_workspace(house_in_images, c, err) : PUMICE_OK;
}

// What the kernels of one choice share.
typedef struct common {
    pm_kernel_report report;
    pm_vk_place parameters;
} common;

static common describe(const pm_vk_candidate *candidate)
{
    const pm_vk_shader *shader = &candidate->shader;
    common result = {
        .report = {.storage = "buffer", .variant_count = candidate->choice->variant_count},
        .parameters = candidate->parameters,
    };
    snprintf(result.report.variant, sizeof result.report.variant, "%s", shader->name);
    for (int i = 0; i < shader->binding_count; i++)
        if (shader->bindings[i].kind != PM_VK_STORAGE_BUFFER)
            result.report.storage = "image";
    return result;
}

static pumice_status link_kernels(compilation *c, pumice_error *err)
{
    pm_executable *e = c->executable;
    common *commons = PM_NEW(&e->arena, common, c->candidates.count);
    if (!commons)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < c->candidates.count; i++)
        commons[i] = describe(&c->candidates.items[i]);

    size_t need = 0;
    for (int k = 0; k < c->program->kernel_count; k++) {
        const common *shared = &commons[c->selection.choice_of[k]];
        int count = candidate_of(c, k)->shader.binding_count;
        const pm_vk_place **places = PM_NEW(&e->arena, const pm_vk_place *, count + 1);
        if (!places)
            return pm_out_of_memory(err);
        for (int i = 0; i < count; i++) {
            pm_vk_binding binding = binding_of(c, k, i);
            places[i] = is_constant(c, binding) ? &c->needs.items[need++].constant->place
                                                : &e->places[binding.buffer];
        }
        places[count] = &shared->parameters;
        e->dispatches[k] = candidate_of(c, k)->dispatch;
        e->launches[k] = (pm_vk_launch){places, &shared->report};
    }
    for (size_t i = 0; i < c->candidates.count; i++) {
        if (!PM_PUSH(&e->arena, &e->pipelines, c->candidates.items[i].pipeline))
            return pm_out_of_memory(err);
        c->candidates.items[i].pipeline = NULL;
    }
    return PUMICE_OK;
}

static pumice_status reserve(compilation *c, pumice_error *err)
{
    return pm_vk_reserve_memory(c->executable, err);
}

static pumice_status compile(compilation *c, pumice_error *err)
{
    pm_executable *e = c->executable;
    const pm_program *program = c->program;
    e->dispatches = PM_NEW(&e->arena, pm_vk_dispatch, program->kernel_count);
    e->launches = PM_NEW(&e->arena, pm_vk_launch, program->kernel_count);
    e->places = PM_NEW(&e->arena, pm_vk_place, program->buffer_count);
    e->homes = PM_NEW(&e->arena, pm_vk_home, program->buffer_count);
    e->ports = PM_NEW(&e->arena, pm_vk_port, program->input_count + program->output_count);
    if (!e->dispatches || !e->launches || !e->places || !e->homes || !e->ports)
        return pm_out_of_memory(err);

    PM_TRY(pm_vk_check_alive(c->device, err));
    PM_TRY(check_kernels(c, err));
    PM_TRY(pm_vk_decide(&c->selection, &c->scratch, e->workspace, program, c->options, err));
    PM_TRY(build_and_upload(c, err));
    PM_TRY(house_temporaries(c, err));
    PM_TRY(pm_vk_write_parameters(c->device, c->candidates.items, c->candidates.count,
                                  &e->parameters, err));
    PM_TRY(link_kernels(c, err));
    PM_TRY(pm_vk_plan_ports(e, err));
    e->recurs = c->options->specialise;
    PM_TRY(pm_vk_plan_submissions(e, err));
    PM_TRY(pm_vk_choose_route(e, &c->selection, c->options, err));
    // Later plans for other shapes mostly find their memory there, and some never run.
    return c->options->specialise || c->is_first ? with_workspace(reserve, c, err) : PUMICE_OK;
}

pumice_status pm_vk_compile(pm_workspace *workspace, pm_program *program,
                            const pm_compile_options *options, pm_executable **out,
                            pumice_error *err)
{
    pm_vk_device *device = workspace->device;
    pm_executable *executable = pm_allocate(&device->allocator, sizeof *executable);
    if (!executable)
        return pm_out_of_memory(err);
    *executable = (pm_executable){workspace, program, pm_arena_make(&device->allocator)};

    compilation c = {
        .executable = executable,
        .program = program,
        .options = options,
        .device = device,
        .scratch = pm_arena_make(&device->allocator),
        .candidates = {device, &c.selection.context},
    };
    pumice_status status = compile(&c, err);
    pm_vk_release_candidates(&c.candidates);
    pm_vk_workers_release(&c.workers);
    pm_arena_release(&c.scratch);
    if (status == PUMICE_OK)
        *out = executable;
    else
        pm_vk_executable_free(executable);
    return status;
}

static void release_constants(const pm_executable *e)
{
    if (e->constants.count == 0)
        return;
    pm_mutex_lock(&e->workspace->constants->lock);
    for (size_t i = 0; i < e->constants.count; i++)
        pm_vk_release_constant(e->constants.items[i]);
    pm_mutex_unlock(&e->workspace->constants->lock);
}

void pm_vk_executable_free(pm_executable *executable)
{
    if (!executable)
        return;
    pm_workspace *workspace = executable->workspace;
    pm_vk_device *device = workspace->device;
    pm_vk_free(device, executable->parameters);
    pm_mutex_lock(&workspace->lock);
    pm_vk_unequip(executable);
    release_constants(executable);
    release_images(executable);
    pm_mutex_unlock(&workspace->lock);
    for (size_t i = 0; i < executable->pipelines.count; i++)
        pm_vk_pipeline_release(device, executable->pipelines.items[i]);
    pm_arena_release(&executable->arena);
    pm_release(&device->allocator, executable);
}
