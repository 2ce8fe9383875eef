#include "cpu/executable.h"

#include <stdio.h>

#include "base/error.h"
#include "base/integers.h"
#include "base/platform.h"
#include "cpu/jobs/job.h"

enum {
    ALIGNMENT = 64,
};

// Far more than any machine has, and low enough that sums of such sizes cannot overflow.
static const uint64_t most_bytes = SIZE_MAX / 8;

// The first to take a kernel gets it.
static pm_job_compiler *const job_compilers[] = {
    pm_compile_procedure, pm_compile_winograd, pm_compile_product,
    pm_compile_window,    pm_compile_nest,
};

// The workspace's memory holds the temporaries, then the shared scratch, then each worker's.
typedef struct executable {
    pm_arena arena; // holds this struct too
    pm_holdings holdings;
    const pm_program *program;
    pm_job **jobs;
    void **buffers;
    const char *placed_in; // the memory that the temporaries' pointers are for
    size_t temporary_bytes, shared_bytes, worker_bytes;
    size_t serial_bytes; // a serial job's scratch may reach over that of the other workers
} executable;

static pumice_status hold_buffers(executable *self, const pm_kernel *kernel, const pm_job *job,
                                  pumice_error *err)
{
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel->steps[s].kind != PM_STEP_LOAD || (job->live_steps && !job->live_steps[s]))
            continue;
        int index = kernel->steps[s].access->buffer;
        const pm_buffer *buffer = &self->program->buffers[index];
        if (buffer->kind == PM_BUFFER_CONSTANT && !self->buffers[index])
            PM_TRY(pm_hold_buffer(&self->holdings, buffer, &self->buffers[index], err));
    }
    return PUMICE_OK;
}

static size_t larger_aligned(size_t aligned, size_t bytes)
{
    return bytes > aligned ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : aligned;
}

static pumice_status compile_jobs(executable *self, pumice_error *err)
{
    pm_program program = *self->program;
    size_t count = (size_t)program.buffer_count;
    program.buffers = PM_NEW(&self->arena, pm_buffer, count + PM_STAGED_COUNT);
    if (!program.buffers)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        program.buffers[i] = self->program->buffers[i];
    program.buffers[count + PM_STAGED_FLOATS].storage = PUMICE_FLOAT32;
    program.buffers[count + PM_STAGED_SHORTS].storage = PUMICE_INT16;
    program.buffers[count + PM_STAGED_BYTES].storage = PUMICE_UINT8;

    const pm_cpu_workspace *workspace = self->holdings.workspace;
    pm_job_source source = {
        .arena = &self->arena,
        .isa = workspace->isa,
        .threads = (int64_t)pm_pool_threads(workspace->pool),
        .program = &program,
        .holdings = &self->holdings,
        .err = err,
    };
    for (int k = 0; k < self->program->kernel_count; k++) {
        source.kernel = &self->program->kernels[k];
        for (size_t i = 0; i < PM_COUNT(job_compilers) && !self->jobs[k]; i++)
            PM_TRY(job_compilers[i](&source, &self->jobs[k]));
        const pm_job *job = self->jobs[k];
        PM_TRY(hold_buffers(self, source.kernel, job, err));
        if (job->shared_bytes > most_bytes || job->worker_bytes > most_bytes / PM_MAX_THREADS)
            return pm_out_of_memory(err);
        self->shared_bytes = larger_aligned(self->shared_bytes, job->shared_bytes);
        size_t *bytes = job->serial ? &self->serial_bytes : &self->worker_bytes;
        *bytes = larger_aligned(*bytes, job->worker_bytes);
    }
    return PUMICE_OK;
}

static pumice_status compile(executable *self, pm_program *program, pumice_error *err)
{
    self->jobs = PM_NEW(&self->arena, pm_job *, (size_t)program->kernel_count);
    self->buffers = PM_NEW(&self->arena, void *, (size_t)program->buffer_count + PM_STAGED_COUNT);
    if (!self->jobs || !self->buffers)
        return pm_out_of_memory(err);

    pm_memory_plan plan;
    PM_TRY(pm_plan_memory(&self->arena, program, ALIGNMENT, most_bytes, &plan, err));
    if (plan.chunk_count > 1 || (plan.chunk_count == 1 && plan.chunk_bytes[0] > most_bytes))
        return pm_out_of_memory(err);
    self->temporary_bytes = plan.chunk_count ? (size_t)plan.chunk_bytes[0] : 0;

    PM_TRY(compile_jobs(self, err));
    pm_cpu_workspace *workspace = self->holdings.workspace;
    size_t all_workers = self->worker_bytes * pm_pool_threads(workspace->pool);
    size_t scratch_bytes = self->shared_bytes + pm_larger(all_workers, self->serial_bytes);
    return pm_workspace_reserve(workspace, self->temporary_bytes + scratch_bytes + ALIGNMENT, err);
}

pumice_status pm_cpu_compile(pm_workspace *workspace, pm_program *program,
                             const pm_compile_options *options, pm_executable **out,
                             pumice_error *err)
{
    *out = NULL;
    pm_cpu_workspace *owner = (pm_cpu_workspace *)workspace;
    pm_arena arena = pm_arena_make(&owner->allocator);
    executable *self = PM_NEW(&arena, executable, 1);
    if (!self)
        return pm_out_of_memory(err);
    *self = (executable){
        .arena = arena,
        .holdings = {.workspace = owner, .arena = &self->arena, .options = options},
        .program = program,
    };
    pumice_status status = compile(self, program, err);
    if (status == PUMICE_OK)
        *out = (pm_executable *)self;
    else
        pm_cpu_free_executable((pm_executable *)self);
    return status;
}

void pm_cpu_free_executable(pm_executable *handle)
{
    executable *self = (executable *)handle;
    if (!self)
        return;
    pm_holdings_release(&self->holdings);
    pm_arena arena = self->arena;
    pm_arena_release(&arena);
}

static void place_buffers(executable *self, const pm_port *inputs, const pm_port *outputs)
{
    const pm_program *program = self->program;
    for (int i = 0; i < program->input_count + program->output_count; i++) {
        const pm_buffer *buffer = &program->buffers[i];
        self->buffers[i] = (buffer->kind == PM_BUFFER_INPUT ? inputs : outputs)[buffer->port].host;
    }
    char *memory = self->holdings.workspace->memory;
    for (int i = 0; self->placed_in != memory && i < program->buffer_count; i++) {
        if (program->buffers[i].kind == PM_BUFFER_TEMPORARY)
            self->buffers[i] = memory + program->buffers[i].offset;
    }
    for (int i = 0; i < PM_STAGED_COUNT; i++)
        self->buffers[program->buffer_count + i] = memory + self->temporary_bytes;
    self->placed_in = memory;
}

pumice_status pm_cpu_run(pm_executable *handle, const pm_port *inputs, const pm_port *outputs,
                         pm_kernel_report *reports, pumice_error *err)
{
    (void)err;
    executable *self = (executable *)handle;
    const pm_cpu_workspace *workspace = self->holdings.workspace;
    place_buffers(self, inputs, outputs);
    const pm_machine machine = {
        .pool = workspace->pool,
        .buffers = self->buffers,
        .shared = workspace->memory + self->temporary_bytes,
        .scratch = workspace->memory + self->temporary_bytes + self->shared_bytes,
        .worker_bytes = self->worker_bytes,
    };
    for (int k = 0; k < self->program->kernel_count; k++) {
        const pm_job *job = self->jobs[k];
        uint64_t start = reports ? pm_clock_ns() : 0;
        job->run(job, &machine);
        if (!reports)
            continue;
        double microseconds = 1e-3 * (double)(pm_clock_ns() - start);
        reports[k] = (pm_kernel_report){"", "buffer", 1, microseconds};
        snprintf(reports[k].variant, sizeof(reports[k].variant), "%s %s", workspace->isa->name,
                 job->variant);
    }
    return PUMICE_OK;
}
