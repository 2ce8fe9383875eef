// The job for a procedure: its parts, spread over the threads.
#include "ir/procedure.h"
#include "base/error.h"
#include "cpu/jobs/job.h"

typedef struct procedure {
    pm_job job;
    const pm_kernel *kernel;
    const pm_procedure_rules *rules;
    int64_t parts, tasks;
} procedure;

typedef struct procedure_call {
    const procedure *self;
    pm_procedure_data data;
} procedure_call;

static void run_parts(void *context, size_t task, size_t worker)
{
    (void)worker;
    const procedure_call *call = context;
    pm_interval share = pm_task_share(task, call->self->tasks, call->self->parts);
    for (int64_t part = share.first; part < share.end; part++)
        call->self->rules->run_part(&call->data, part);
}

static void run_procedure(const pm_job *job, const pm_machine *machine)
{
    const procedure *self = (const procedure *)job;
    const pm_kernel *kernel = self->kernel;
    const pm_step *anchor = &kernel->steps[kernel->anchor];
    procedure_call call = {self,
                           {kernel->procedure, .result = machine->buffers[kernel->store.buffer]}};
    for (int k = 0; k < anchor->arg_count; k++)
        call.data.sources[k] = machine->buffers[kernel->steps[anchor->args[k]].access->buffer];
    pm_parallel_for(machine->pool, (size_t)self->tasks, run_parts, &call);
}

pumice_status pm_compile_procedure(const pm_job_source *source, pm_job **out)
{
    const pm_kernel *kernel = source->kernel;
    if (!kernel->procedure)
        return PUMICE_OK;
    procedure *self = PM_NEW(source->arena, procedure, 1);
    if (!self)
        return pm_out_of_memory(source->err);
    const pm_procedure_rules *rules = pm_rules_of(kernel->procedure->procedure);
    int64_t parts = rules->count_parts(kernel->procedure);
    int64_t tasks = rules->accumulates ? 1 : pm_task_count(source, pm_kernel_flops(kernel), parts);
    *self = (procedure){{run_procedure, rules->name}, kernel, rules, parts, tasks};
    *out = &self->job;
    return PUMICE_OK;
}
