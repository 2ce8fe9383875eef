#include "runtime/profile.h"

#include <string.h>

#include "base/text.h"
#include "passes/print.h"

static pumice_status report_kernel(pm_arena *arena, const pm_run *run, const pm_launch *launch,
                                   const pm_kernel *kernel, const pm_kernel_report *report)
{
    pm_text summary = pm_text_make(arena);
    pm_print_kernel_summary(&summary, kernel);
    pumice_node_info *nodes = PM_NEW(arena, pumice_node_info, (size_t)kernel->origin_count);
    if (!nodes || summary.failed)
        return pm_out_of_memory(run->err);
    for (int i = 0; i < kernel->origin_count; i++)
        nodes[i] = (pumice_node_info){kernel->origins[i].name, kernel->origins[i].op_type};

    // The summary's first word is the kind.
    char *sizes = summary.data + strcspn(summary.data, " ");
    if (*sizes)
        *sizes++ = '\0';
    pumice_dispatch dispatch = {
        .nodes = nodes,
        .node_count = (size_t)kernel->origin_count,
        .kind = summary.data,
        .sizes = sizes,
        .variant = report->variant,
        .storage = report->storage ? report->storage : "buffer",
        .device = launch->backend->info.id,
        .fallback_reason = run->session->gpu ? launch->fallback_reason : NULL,
        .microseconds = report->microseconds,
        .flops = pm_kernel_flops(kernel),
        .bytes = pm_kernel_bytes(&launch->program, kernel),
        .stage = run->stage + kernel->stage,
        .variant_count = report->variant_count,
    };
    run->profile(run->profile_user, &dispatch);
    return PUMICE_OK;
}

static pumice_status time_kernels(pm_arena *arena, pm_run *run, const pm_launch *launch)
{
    const pm_program *program = &launch->program;
    pm_kernel_report *reports = PM_NEW(arena, pm_kernel_report, (size_t)program->kernel_count);
    if (!reports)
        return pm_out_of_memory(run->err);
    PM_TRY(launch->backend->calls->run(launch->executable, launch->ports,
                                       launch->ports + launch->input_count, reports, run->err));
    for (int k = 0; k < program->kernel_count; k++)
        PM_TRY(report_kernel(arena, run, launch, &program->kernels[k], &reports[k]));
    run->stage += program->kernels[program->kernel_count - 1].stage + 1;
    return PUMICE_OK;
}

pumice_status pm_profile_launch(pm_run *run, const pm_launch *launch)
{
    pm_arena arena = pm_arena_make(&run->session->device->allocator);
    pumice_status status = time_kernels(&arena, run, launch);
    pm_arena_release(&arena);
    return status;
}

void pm_profile_host(pm_run *run, const pm_origin *origin, uint64_t nanoseconds)
{
    pumice_dispatch dispatch = {
        .nodes = &(pumice_node_info){origin->name, origin->op_type},
        .node_count = 1,
        .kind = "host",
        .sizes = "",
        .variant = "",
        .storage = "buffer",
        .device = "cpu",
        .fallback_reason = run->session->gpu ? "the operator runs on the host" : NULL,
        .microseconds = (double)nanoseconds / 1000,
        .stage = run->stage++,
        .variant_count = 1,
    };
    run->profile(run->profile_user, &dispatch);
}
