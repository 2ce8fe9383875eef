#include "vulkan/shaders/atomics.h"

#include <stdio.h>

#include "base/integers.h"
#include "vulkan/kernel_sources.h"
#include "vulkan/shaders/hooks.h"

enum {
    THREADS = 128,
    RUN = 4,
    SHORTEST_RUN_LOOP = 16,
};

// The loop whose neighbouring updates most likely go to one element, or -1.
static int run_loop(const pm_kernel *kernel)
{
    int l = kernel->loop_count - 1;
    while (l >= 0 && (kernel->store.at.stride[l] || kernel->loops[l].size < SHORTEST_RUN_LOOP))
        l--;
    return l;
}

// Gives the number of rows. Each has RUN iterations of loop `along`.
static int64_t write_update(pm_writer *w, int along)
{
    const pm_kernel *kernel = w->kernel;
    int64_t rows = 1;
    pm_write(w, "bool update(uint row, uint item, out uint at, out VALUE value)\n{\n");
    for (int l = kernel->loop_count - 1; l >= 0; l--) {
        int64_t size = pm_ceil_div(kernel->loops[l].size, l == along ? RUN : 1);
        const char *limit = pm_uint(w, size, UINT32_MAX);
        pm_write(w, "    uint i%d = row %% %s%s;\n    row /= %s;\n", l, limit,
                 l == along ? " * RUN + item" : "", limit);
        rows *= size;
    }
    if (along >= 0)
        pm_write(w, "    if (i%d >= %s)\n        return false;\n", along, pm_loop_size(w, along));
    pm_hook hook = {.loop = -1};
    pm_write_steps(w, &hook, kernel->result);
    for (int k = 0; k < kernel->store.index_count; k++)
        pm_write_steps(w, &hook, kernel->store.index[k]);
    pm_write(w, "    at = %s;\n    value = %s;\n    return true;\n}\n",
             pm_address(w, &hook, &kernel->store, false), hook.names[kernel->result]);
    return rows;
}

pumice_status pm_write_atomic_scatter(pm_writer *w, pumice_error *err)
{
    const pm_kernel *kernel = w->kernel;
    pumice_type type = kernel->steps[kernel->result].type;
    int along = run_loop(kernel);
    snprintf(w->shader->name, sizeof w->shader->name, "atomic scatter");
    pm_write_define(w, "VALUE", pm_glsl_type(w, type, false));
    pm_write_define(w, "IDENTITY",
                    pm_glsl_literal(w, type, pm_op_identity(kernel->combine, type), true));
    pm_write_define(w, "RESULT", pm_bind(w, kernel->store.buffer, PM_VIEW_WORDS, 0));
    pm_write_define(w, "COMBINE(a, b)",
                    pm_formula(w, kernel->combine, type, type, (const char *[]){"a", "b"}));
    pm_define_int(w, "WORDS", (int)pumice_type_bits(type) / 32);
    pm_define_int(w, "ADDS", kernel->combine == PM_OP_ADD);
    pm_define_int(w, "SIGNED", pm_type_is_signed(type));
    pm_write_define(w, "EXTREME", kernel->combine == PM_OP_MIN ? "atomicMin" : "atomicMax");
    pm_define_int(w, "RUN", along >= 0 ? RUN : 1);
    int64_t rows = write_update(w, along);
    pm_write_define(w, "ROWS", pm_uint(w, rows, UINT32_MAX));
    return pm_finish_shader(w, pm_glsl_atomic_scatter, THREADS, pm_ceil_div(rows, THREADS), err);
}
