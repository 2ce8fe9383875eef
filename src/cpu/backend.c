#include "cpu/backend.h"

#include <string.h>

#include "base/error.h"
#include "cpu/executable.h"
#include "cpu/workspace.h"

typedef struct cpu {
    pm_backend backend;
    pumice_allocator allocator;
    pm_isa isa;
    pm_pool *pool, *own_pool;
    pm_cpu_constants constants;
} cpu;

static void close_cpu(pm_backend *backend)
{
    cpu *self = (cpu *)backend;
    pm_pool_free(self->own_pool);
    pm_table_release(&self->constants.by_key);
    pm_mutex_destroy(&self->constants.lock);
    pumice_allocator allocator = self->allocator;
    pm_release(&allocator, self);
}

static pm_target target(const pm_backend *backend, pumice_precision precision)
{
    const cpu *self = (const cpu *)backend;
    // Unpadded rows let neighbouring loops merge, and every routine handles a partial vector.
    return (pm_target){
        .narrow_products = precision == PUMICE_PRECISION_FP16 && self->isa.half_unit.multiply,
        .small_stores = true,
        .stages_operands = true,
        .cheap_epilogues = true,
        .integer_products = true,
        .vector_length = 1,
        .max_buffers = PM_MAX_STEPS,
    };
}

static const char *refusal(const pm_backend *backend, const pm_program *program,
                           const pm_kernel *kernel)
{
    (void)backend;
    (void)program;
    (void)kernel;
    return NULL;
}

static pm_backend_counters counters(pm_backend *backend)
{
    (void)backend;
    return (pm_backend_counters){0};
}

static pumice_status create_workspace(pm_backend *backend, pm_workspace **out, pumice_error *err)
{
    cpu *self = (cpu *)backend;
    pm_cpu_workspace *workspace = pm_allocate(&self->allocator, sizeof(*workspace));
    *out = (pm_workspace *)workspace;
    if (!workspace)
        return pm_out_of_memory(err);
    *workspace = (pm_cpu_workspace){
        .allocator = self->allocator,
        .isa = &self->isa,
        .pool = self->pool,
        .constants = &self->constants,
    };
    return PUMICE_OK;
}

static void free_workspace(pm_workspace *handle)
{
    pm_cpu_workspace *workspace = (pm_cpu_workspace *)handle;
    if (!workspace)
        return;
    pumice_allocator allocator = workspace->allocator;
    pm_release(&allocator, workspace->allocation);
    pm_release(&allocator, workspace);
}

static const pm_backend_calls calls = {
    .close = close_cpu,
    .target = target,
    .refusal = refusal,
    .counters = counters,
    .create_workspace = create_workspace,
    .free_workspace = free_workspace,
    .compile = pm_cpu_compile,
    .free_executable = pm_cpu_free_executable,
    .run = pm_cpu_run,
};

const char *pm_cpu_instruction_set(size_t index)
{
    pm_isa isa;
    return pm_usable_isa(index, &isa) ? isa.name : NULL;
}

static bool find_isa(const char *name, pm_isa *isa)
{
    for (size_t i = 0; pm_usable_isa(i, isa); i++) {
        if (!name || strcmp(name, isa->name) == 0)
            return true;
    }
    return false;
}

pumice_status pm_cpu_open(const pm_cpu_options *options, pm_backend **out, pumice_error *err)
{
    *out = NULL;
    const pm_cpu_options chosen = options ? *options : (pm_cpu_options){0};
    pm_isa isa;
    if (!find_isa(chosen.instruction_set, &isa))
        return pm_fail(err, PUMICE_DEVICE_ERROR, "this processor has no instruction set \"%s\"",
                       chosen.instruction_set);

    pumice_allocator allocator = pm_allocator_or_default(chosen.allocator);
    pm_pool *own_pool = NULL;
    if (!chosen.pool)
        PM_TRY(pm_pool_create(&allocator, chosen.threads, &own_pool, err));
    cpu *self = pm_allocate(&allocator, sizeof(*self));
    if (!self) {
        pm_pool_free(own_pool);
        return pm_out_of_memory(err);
    }
    const pumice_device_info info = {
        .id = "cpu",
        .name = "CPU",
        .driver = "",
        .matrix_tier = isa.name,
        .kind = PUMICE_DEVICE_CPU,
    };
    *self = (cpu){{&calls, info}, allocator, isa, own_pool ? own_pool : chosen.pool, own_pool};
    self->constants.by_key = pm_table_make(&allocator);
    pumice_status status = pm_mutex_init(&self->constants.lock, err);
    if (status != PUMICE_OK) {
        pm_pool_free(own_pool);
        pm_release(&allocator, self);
        return status;
    }
    *out = &self->backend;
    return PUMICE_OK;
}
