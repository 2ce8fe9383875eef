// Joins a product, a kernel over its rows and a product that reads those, as in attention, so that
// the matrix between them never reaches memory. The rows may be a softmax or anything else.
#include "base/error.h"
#include "base/integers.h"
#include "passes/draft.h"

enum {
    WIDEST_RESULT = 64, // a subgroup keeps whole rows of it in registers
};

// By buffer.
typedef struct usage {
    pm_draft *writer;
    int writers, loads;
} usage;

// Whether the access is row * pitch + column, where the one loop of `columns` gives the column, and
// the outer and M loops count through the rows.
static bool walks_rows(const pm_kernel *kernel, const pm_access *access, pm_loop_role columns,
                       int64_t pitch)
{
    int column = pm_last_loop(kernel, columns);
    if (column < 0 || pm_role_loops(kernel, columns) != 1U << column ||
        access->at.stride[column] != 1 || access->at.offset || access->bound_count ||
        access->index_count)
        return false;
    for (int l = kernel->loop_count - 1; l >= 0; l--) {
        if (kernel->loops[l].role > PM_LOOP_M)
            continue;
        if (access->at.stride[l] != pitch)
            return false;
        pitch *= kernel->loops[l].size;
    }
    return true;
}

// The kernel that writes, in rows along its loop of `columns`, just what `reader` loads here; if
// nothing else needs that. Otherwise NULL.
static pm_draft *row_source(const pm_work *work, const usage *uses, const pm_kernel *reader,
                            const pm_access *load, pm_kernel_kind kind, pm_loop_role columns)
{
    const pm_buffer *buffer = &work->buffers.items[load->buffer];
    const usage *use = &uses[load->buffer];
    if (buffer->kind != PM_BUFFER_TEMPORARY || use->writers != 1 || use->loads != 1 ||
        buffer->row_pitch % 4)
        return NULL;
    const pm_kernel *writer = &use->writer->kernel;
    uint32_t inner = pm_role_loops(reader, PM_LOOP_INNER);
    bool same = writer->kind == kind && !writer->feeder &&
                pm_role_size(writer, columns) == pm_role_size(reader, PM_LOOP_INNER) &&
                pm_role_size(writer, PM_LOOP_OUTER) * pm_role_size(writer, PM_LOOP_M) ==
                    (int64_t)pm_iterations(reader, ~(inner | pm_role_loops(reader, PM_LOOP_N)));
    return same && walks_rows(reader, load, PM_LOOP_INNER, buffer->row_pitch) &&
                   walks_rows(writer, &writer->store, columns, buffer->row_pitch)
               ? use->writer
               : NULL;
}

static bool second_runs_along(const pm_work *work, const pm_kernel *product, pm_loop_role role)
{
    const pm_access *load = pm_main_load(product, product->steps[product->anchor].args[1]);
    return product->narrow && load && load->at.stride[pm_last_loop(product, role)] == 1 &&
           work->buffers.items[load->buffer].kind != PM_BUFFER_CONSTANT;
}

static bool merge_origins(pm_work *work, pm_kernel *kernel)
{
    PM_LIST(pm_origin) origins = {0};
    const pm_kernel *parts[] = {kernel->feeder->feeder, kernel->feeder, kernel};
    for (size_t p = 0; p < PM_COUNT(parts); p++)
        for (int o = 0; o < parts[p]->origin_count; o++)
            if (!PM_PUSH(work->arena, &origins, parts[p]->origins[o]))
                return false;
    kernel->origins = origins.items;
    kernel->origin_count = (int)origins.count;
    return true;
}

// False when out of memory.
static bool try_join(pm_work *work, const usage *uses, pm_kernel *last)
{
    // A single row of queries leaves no matrix to spare, and its three kernels spread further over
    // the device than one would.
    if (last->kind != PM_KERNEL_CONTRACT || !pm_role_loops(last, PM_LOOP_M) ||
        !second_runs_along(work, last, PM_LOOP_N) ||
        pm_role_loops(last, PM_LOOP_N) != 1U << pm_last_loop(last, PM_LOOP_N) ||
        pm_role_size(last, PM_LOOP_N) > WIDEST_RESULT ||
        pm_role_size(last, PM_LOOP_INNER) > work->target->max_joined_row)
        return true;
    const pm_step *operand = &last->steps[last->steps[last->anchor].args[0]];
    pm_draft *rows = operand->kind == PM_STEP_LOAD ? row_source(work, uses, last, operand->access,
                                                                PM_KERNEL_ROWS, PM_LOOP_INNER)
                                                   : NULL;
    if (!rows || pm_has_wide_reduction(&rows->kernel))
        return true;
    const pm_access *scores =
        pm_main_load(&rows->kernel, rows->kernel.steps[rows->kernel.anchor].args[0]);
    pm_draft *first =
        scores ? row_source(work, uses, &rows->kernel, scores, PM_KERNEL_CONTRACT, PM_LOOP_N)
               : NULL;
    if (!first || first->kernel.result != first->kernel.anchor ||
        !second_runs_along(work, &first->kernel, PM_LOOP_INNER) ||
        pm_role_size(&first->kernel, PM_LOOP_M) != pm_role_size(last, PM_LOOP_M))
        return true;

    const pm_access *loads[PM_MAX_LOADS];
    int buffers = pm_list_loads(&first->kernel, loads) + pm_list_loads(&rows->kernel, loads) +
                  pm_list_loads(last, loads) + 1;
    if (buffers > work->target->max_buffers)
        return true;
    rows->kernel.feeder = pm_arena_copy(work->arena, &first->kernel, sizeof(pm_kernel));
    last->feeder = pm_arena_copy(work->arena, &rows->kernel, sizeof(pm_kernel));
    first->absorbed = rows->absorbed = true;
    work->buffers.items[scores->buffer].count = work->buffers.items[operand->access->buffer].count =
        1;
    return rows->kernel.feeder && last->feeder && merge_origins(work, last);
}

pumice_status pm_join_attention(pm_work *work)
{
    if (!work->target->max_joined_row)
        return PUMICE_OK;
    usage *uses = PM_NEW(work->scratch, usage, work->buffers.count);
    if (!uses)
        return pm_out_of_memory(work->err);
    for (size_t i = 0; i < work->drafts.count; i++) {
        pm_draft *draft = work->drafts.items[i];
        const pm_access *loads[PM_MAX_LOADS];
        for (int count = pm_list_loads(&draft->kernel, loads); count-- > 0;)
            uses[loads[count]->buffer].loads++;
        uses[draft->kernel.store.buffer].writer = draft;
        uses[draft->kernel.store.buffer].writers++;
    }
    size_t kept = 0;
    for (size_t i = 0; i < work->drafts.count; i++) {
        pm_draft *draft = work->drafts.items[i];
        if (draft->absorbed)
            continue;
        if (!try_join(work, uses, &draft->kernel))
            return pm_out_of_memory(work->err);
        work->drafts.items[kept++] = draft;
    }
    work->drafts.count = kept;
    return PUMICE_OK;
}
