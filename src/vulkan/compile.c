// From a program to an executable: variants, pipelines, constants and descriptor sets.
#include <stdio.h>

#include "base/integers.h"
#include "vulkan/candidates.h"
#include "vulkan/decision.h"
#include "vulkan/executable.h"
#include "vulkan/routes.h"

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
        pm_vk_pipeline_release(c->device, candidate->pipeline);
        *candidate = (pm_vk_candidate){candidate->choice, next};
        *any = true;
    }
    return PUMICE_OK;
}

static pumice_status build_and_upload(compilation *c, pumice_error *err)
{
    pm_vk_candidates *list = &c->candidates;
    list->items = PM_NEW(&c->scratch, pm_vk_candidate, c->selection.count);
    if (!list->items)
        return pm_out_of_memory(err);
    for (; list->count < c->selection.count; list->count++) {
        pm_vk_choice *choice = &c->selection.choices[list->count];
        list->items[list->count] = (pm_vk_candidate){choice, choice->chosen};
    }

    PM_TRY(pm_vk_workers_init(&c->workers, c->device, &c->scratch, err));
    for (bool again = true; again;) {
        PM_TRY(pm_vk_generate_candidates(list, &c->workers, err));
        PM_TRY(list_needs(c, err));
        PM_TRY(pm_vk_load_constants(&c->executable->workspace->constants, &c->selection.context,
                                    c->needs.items, c->needs.count, &c->workers,
                                    pm_vk_building_tasks(list), err));
        PM_TRY(replace_rejected(c, &again, err));
    }
    for (const pm_vk_candidate *built = list->items; built < list->items + list->count; built++) {
        pm_vk_dump dump = {.variant = built->variant, .name = built->shader.name};
        dump.source = built->shader.source;
        pm_vk_report(c->device, &c->selection, built->choice, dump);
    }
    return PUMICE_OK;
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

    pm_vk_begin_images(e->workspace);
    for (int k = 0; k < program->kernel_count; k++) {
        int b = program->kernels[k].store.buffer;
        const pm_buffer *buffer = &program->buffers[b];
        pm_vk_home *home = &e->homes[b];
        if (!buffer->placed_elsewhere)
            *home = (pm_vk_home){NULL, buffer->chunk, buffer->offset};
        else if (images && !home->image)
            PM_TRY(pm_vk_take_image(e->workspace, buffer, images[b], &home->image, err));
    }
    return PUMICE_OK;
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
    return pm_vk_allocate_sets(c->device, &c->scratch, e->dispatches,
                               (size_t)c->program->kernel_count, &e->descriptors, err);
}

static pumice_status take_holds(compilation *c, pumice_error *err)
{
    pm_executable *e = c->executable;
    for (size_t i = 0; i < c->needs.count; i++) {
        if (!PM_PUSH(&e->arena, &e->constants, c->needs.items[i].constant))
            return pm_out_of_memory(err);
        pm_vk_hold_constant(c->needs.items[i].constant);
    }
    for (size_t i = 0; i < c->candidates.count; i++) {
        if (!PM_PUSH(&e->arena, &e->pipelines, c->candidates.items[i].pipeline))
            return pm_out_of_memory(err);
        c->candidates.items[i].pipeline = NULL;
    }
    pm_vk_trim_constants(&e->workspace->constants);
    return PUMICE_OK;
}

static void record_initial_state(void *context, VkCommandBuffer buffer)
{
    const compilation *c = context;
    pm_vk_record_parameters(c->device, buffer, c->candidates.items, c->candidates.count);
    // A failure frees the new images, so none is left that only seems to be reset.
    for (pm_vk_pooled_image *p = c->executable->workspace->images; p; p = p->next) {
        if (p->needs_reset)
            pm_vk_image_reset(c->device, buffer, &p->image);
        p->needs_reset = false;
    }
}

// A watchdog resets the GPU when one submission takes too long.
static pumice_status split_submissions(compilation *c, pumice_error *err)
{
    pm_executable *e = c->executable;
    double room = 0;
    for (int k = 0; k < c->program->kernel_count; k++) {
        const pm_vk_dispatch *dispatch = &e->dispatches[k];
        for (uint32_t part = 0; part < dispatch->parts; part++) {
            if (e->pieces.count == 0 || dispatch->work > room) {
                if (!PM_PUSH(&e->arena, &e->starts, e->pieces.count))
                    return pm_out_of_memory(err);
                room = c->device->submission_work;
            }
            room -= dispatch->work;
            if (!PM_PUSH(&e->arena, &e->pieces, (pm_vk_piece){k, part}))
                return pm_out_of_memory(err);
        }
    }
    uint32_t count = (uint32_t)e->starts.count;
    if (count == 0)
        return PUMICE_OK;

    e->submissions = PM_NEW(&e->arena, VkCommandBuffer, count);
    if (!e->submissions || !PM_PUSH(&e->arena, &e->starts, e->pieces.count))
        return pm_out_of_memory(err);
    PM_TRY(pm_vk_allocate_commands(&e->workspace->commands, e->submissions, count, err));
    e->submission_count = count;
    return PUMICE_OK;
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
    PM_TRY(pm_vk_decide(&c->selection, &c->scratch, &e->workspace->commands, program, c->options,
                        err));
    PM_TRY(build_and_upload(c, err));
    PM_TRY(house_temporaries(c, err));
    PM_TRY(pm_vk_place_parameters(c->device, c->candidates.items, c->candidates.count,
                                  &e->parameters, err));
    if (e->parameters || c->selection.context.images)
        PM_TRY(pm_vk_execute(&e->workspace->commands, record_initial_state, c, err));
    PM_TRY(link_kernels(c, err));
    PM_TRY(take_holds(c, err));
    PM_TRY(split_submissions(c, err));
    PM_TRY(pm_vk_plan_ports(e, err));
    PM_TRY(pm_vk_choose_route(e, &c->selection, c->options, err));
    return pm_vk_reserve_memory(e, err);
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

void pm_vk_executable_free(pm_executable *executable)
{
    if (!executable)
        return;
    pm_workspace *workspace = executable->workspace;
    pm_vk_device *device = workspace->device;
    if (executable->submission_count)
        device->vk->FreeCommandBuffers(device->handle, workspace->commands.pool,
                                       executable->submission_count, executable->submissions);
    device->vk->DestroyDescriptorPool(device->handle, executable->descriptors, NULL);
    pm_vk_free(device, executable->parameters);
    for (size_t i = 0; i < executable->pipelines.count; i++)
        pm_vk_pipeline_release(device, executable->pipelines.items[i]);
    for (size_t i = 0; i < executable->constants.count; i++)
        pm_vk_release_constant(executable->constants.items[i]);
    for (int b = 0; executable->homes && b < executable->program->buffer_count; b++)
        pm_vk_release_image(workspace, executable->homes[b].image);
    pm_arena_release(&executable->arena);
    pm_release(&device->allocator, executable);
}
