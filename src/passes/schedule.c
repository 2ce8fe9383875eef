#include "passes/schedule.h"

#include "base/error.h"
#include "passes/draft.h"

static pumice_status add_ports(pm_work *work, const pm_value *values, size_t count,
                               pm_buffer_kind kind)
{
    for (size_t i = 0; i < count; i++) {
        int64_t elements = pm_shape_count(&values[i]->shape);
        pm_buffer buffer = {.kind = kind,
                            .type = values[i]->type,
                            .storage = pm_storage_type(work->target, values[i]->type, kind),
                            .count = elements,
                            .row_length = elements,
                            .row_pitch = elements,
                            .port = (int)i};
        if (kind == PM_BUFFER_INPUT)
            work->facts[values[i]->id].port = (int)i;
        if (!PM_PUSH(work->scratch, &work->buffers, buffer))
            return pm_out_of_memory(work->err);
    }
    return PUMICE_OK;
}

static pumice_status run_passes(pm_work *work, const pm_value *inputs, size_t input_count,
                                const pm_value *given_outputs, size_t output_count,
                                pm_program *program)
{
    pm_value *outputs =
        pm_arena_copy(work->scratch, given_outputs, output_count * sizeof(pm_value));
    if (!outputs)
        return pm_out_of_memory(work->err);
    if (work->target->integer_products)
        PM_TRY(pm_use_integers(work, outputs, output_count));
    int id_end;
    PM_TRY(pm_recompose(work, outputs, output_count));
    PM_TRY(pm_collect_values(work, outputs, output_count, &id_end));
    PM_TRY(pm_survey(work, id_end));
    PM_TRY(add_ports(work, inputs, input_count, PM_BUFFER_INPUT));
    PM_TRY(add_ports(work, outputs, output_count, PM_BUFFER_OUTPUT));
    PM_TRY(pm_fuse(work, outputs, output_count, (int)input_count));
    for (size_t i = 0; i < work->drafts.count; i++)
        PM_TRY(pm_link(work, work->drafts.items[i]));
    PM_TRY(pm_lay_out(work));
    PM_TRY(pm_split_deep_products(work));
    PM_TRY(pm_join_attention(work));

    size_t count = work->buffers.count;
    *program = (pm_program){
        .buffer_count = (int)count,
        .input_count = (int)input_count,
        .output_count = (int)output_count,
        .buffers = pm_arena_copy(work->arena, work->buffers.items, count * sizeof(pm_buffer))};
    return program->buffers ? pm_assign_stages(work, program) : pm_out_of_memory(work->err);
}

pumice_status pm_schedule(pm_arena *arena, const pm_graph *graph, const pm_value *inputs,
                          size_t input_count, const pm_value *outputs, size_t output_count,
                          const pm_target *target, pm_program *program, pumice_error *err)
{
    pm_arena scratch = pm_arena_make(&arena->allocator);
    pm_work work = {
        .arena = arena, .scratch = &scratch, .target = target, .graph = graph, .err = err};
    pumice_status status = run_passes(&work, inputs, input_count, outputs, output_count, program);
    pm_arena_release(&scratch);
    return status;
}
