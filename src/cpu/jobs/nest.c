// The job for any kernel: its whole formula, over blocks of the two loops that suit it best.
#include <math.h>

#include "base/error.h"
#include "base/integers.h"
#include "cpu/jobs/job.h"

enum {
    // A few values of this many elements fit the first-level cache.
    BLOCK_ELEMENTS = 2048,
    // Up to here it is better to leave that cache than to compute a row's values once per
    // reduction.
    LONGEST_WHOLE_ROW = 8192,
    // The columns of a block whose rows are contiguous in some access.
    TRANSPOSED_COLUMNS = 32,
};

// Rough costs in cycles.
static const double instruction_cycles = 25, row_cycles = 4, row_fold_cycles = 16;

typedef struct nest {
    pm_job job;
    pm_formula formula;
    pm_tiling tiling;
    int64_t row_size, column_size; // of the two loops
    pm_walk outer, inner;
    int64_t blocks, tasks;
} nest;

typedef struct nest_call {
    const nest *self;
    const pm_machine *machine;
} nest_call;

static void run_pass(const nest *self, const pm_pass *pass, pm_frame *frame)
{
    const pm_tiling *tiling = &self->tiling;
    do {
        if (tiling->row_loop >= 0)
            frame->rows = pm_min(tiling->rows, self->row_size - frame->counters[tiling->row_loop]);
        if (tiling->column_loop >= 0)
            frame->columns =
                pm_min(tiling->columns, self->column_size - frame->counters[tiling->column_loop]);
        pm_pass_run(pass, frame);
    } while (pass->repeats && pm_walk_next(&self->inner, frame->counters));
}

static void run_task(void *context, size_t task, size_t worker)
{
    const nest_call *call = context;
    const nest *self = call->self;
    pm_frame frame = {.buffers = call->machine->buffers,
                      .scratch = pm_worker_scratch(call->machine, worker),
                      .rows = 1,
                      .columns = 1};
    pm_interval share = pm_task_share(task, self->tasks, self->blocks);
    if (share.first > 0)
        pm_walk_seek(&self->outer, share.first, frame.counters);
    for (int64_t block = share.first; block < share.end; block++) {
        for (int i = 0; i < self->formula.pass_count; i++)
            run_pass(self, &self->formula.passes[i], &frame);
        pm_walk_next(&self->outer, frame.counters);
    }
}

static void run_nest(const pm_job *job, const pm_machine *machine)
{
    nest_call call = {(const nest *)job, machine};
    pm_parallel_for(machine->pool, (size_t)call.self->tasks, run_task, &call);
}

static int64_t loop_size(const pm_kernel *kernel, int loop)
{
    return loop < 0 ? 1 : kernel->loops[loop].size;
}

static bool has_loop(uint32_t loops, int loop)
{
    return loop >= 0 && (loops >> loop & 1);
}

static bool transposes(const pm_access *access, int row_loop, int column_loop)
{
    int64_t step = pm_stride(&access->at, column_loop);
    return pm_stride(&access->at, row_loop) == 1 && step != 0 && step != 1;
}

// Pieces of at most `most`, of nearly equal size.
static int64_t even_piece(int64_t size, int64_t most, int64_t multiple)
{
    if (size <= most)
        return size;
    return pm_round_up(pm_ceil_div(size, pm_ceil_div(size, most)), multiple);
}

static pm_tiling tiling_of(const pm_kernel *kernel, int row_loop, int column_loop)
{
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    bool transposed = transposes(&kernel->store, row_loop, column_loop);
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel->steps[s].kind == PM_STEP_LOAD)
            transposed |= transposes(kernel->steps[s].access, row_loop, column_loop);
    }
    int64_t height = loop_size(kernel, row_loop), most = BLOCK_ELEMENTS;
    if (transposed)
        most = pm_max(TRANSPOSED_COLUMNS, BLOCK_ELEMENTS / height);
    else if (has_loop(inner, column_loop) && loop_size(kernel, column_loop) <= LONGEST_WHOLE_ROW)
        most = LONGEST_WHOLE_ROW;
    int64_t columns = even_piece(loop_size(kernel, column_loop), most, 16);
    int64_t rows = even_piece(height, pm_max(1, BLOCK_ELEMENTS / columns), transposed ? 4 : 1);
    return (pm_tiling){row_loop, column_loop, rows, columns};
}

// Cycles for one element of a step, or of the store.
static double element_cycles(const pm_isa *isa, const pm_step *step, const pm_tiling *tiling)
{
    if (pumice_type_bits(step->type) == 64 && step->kind != PM_STEP_LOAD)
        return 10;
    if (step->kind == PM_STEP_INDEX || step->kind == PM_STEP_INSIDE)
        return 1;
    if (step->kind == PM_STEP_MAP && step->op >= PM_OP_SQRT && step->op <= PM_OP_ATAN)
        return 8.0 / isa->lanes;
    if (step->kind != PM_STEP_LOAD)
        return 1.0 / isa->lanes;
    int along = has_loop(step->loops, tiling->column_loop) ? tiling->column_loop : tiling->row_loop;
    int64_t stride = pm_stride(&step->access->at, along);
    if (stride == 0 || stride == 1)
        return 1.0 / isa->lanes;
    bool squares = tiling->rows >= 4 && tiling->columns >= 4;
    return squares && transposes(step->access, tiling->row_loop, along) ? 0.6 : 1.5;
}

// Cycles for all of a step's blocks, in the whole kernel.
static double step_cycles(const pm_job_source *source, const pm_step *step, const pm_tiling *tiling)
{
    const pm_kernel *kernel = source->kernel;
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    bool folds = step->kind == PM_STEP_REDUCE || step->kind == PM_STEP_CONTRACT;
    uint32_t loops = folds ? step->loops | inner : step->loops;
    double blocks = 1;
    for (int l = 0; l < kernel->loop_count; l++) {
        int64_t block = l == tiling->row_loop      ? tiling->rows
                        : l == tiling->column_loop ? tiling->columns
                                                   : 1;
        if (!has_loop(inner, l) || (loops & inner))
            blocks *= (double)pm_ceil_div(kernel->loops[l].size, block);
    }
    double rows = has_loop(loops, tiling->row_loop) ? (double)tiling->rows : 1;
    double columns = has_loop(loops, tiling->column_loop) ? (double)tiling->columns : 1;
    double each = element_cycles(source->isa, step, tiling), per_row = columns > 1 ? row_cycles : 0;
    if (folds && has_loop(inner, tiling->column_loop))
        per_row = row_fold_cycles;
    for (int i = 0; step->kind == PM_STEP_LOAD && i < step->arg_count; i++) {
        if (has_loop(kernel->steps[step->args[i]].loops, tiling->column_loop))
            each = 4;
        per_row += 10;
    }
    double per_block = instruction_cycles;
    if (step->kind == PM_STEP_LOAD)
        per_block += instruction_cycles * step->access->bound_count;
    return blocks * (per_block + rows * (per_row + columns * each));
}

static double kernel_cycles(const pm_job_source *source, const pm_tiling *tiling)
{
    const pm_kernel *kernel = source->kernel;
    pm_step store = {.kind = PM_STEP_LOAD,
                     .type = kernel->steps[kernel->result].type,
                     .loops = pm_store_loops(kernel),
                     .access = &kernel->store};
    // A strided store dirties more than a strided load reads, so it loses ties.
    double cycles = 1.1 * step_cycles(source, &store, tiling);
    for (int s = 0; s < kernel->step_count; s++)
        cycles += step_cycles(source, &kernel->steps[s], tiling);
    return cycles;
}

static bool replaces(const pm_kernel *kernel)
{
    return kernel->kind == PM_KERNEL_SCATTER && kernel->combine == PM_OP_REPLACE;
}

// Whether the blocks take a scatter's updates in their order, as replacing needs. Makes them so if
// they only have too many rows.
static bool keep_order(const pm_kernel *kernel, pm_tiling *tiling)
{
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    int last = pm_last_loop(kernel, PM_LOOP_INNER);
    bool columns = has_loop(inner, tiling->column_loop);
    if (columns && tiling->column_loop != last)
        return false;
    bool whole_rows = !columns || tiling->columns == loop_size(kernel, last);
    if (has_loop(inner, tiling->row_loop) && (tiling->row_loop != last - columns || !whole_rows))
        tiling->rows = 1;
    return true;
}

static pm_tiling choose_tiling(const pm_job_source *source)
{
    const pm_kernel *kernel = source->kernel;
    if (kernel->kind == PM_KERNEL_SORT) {
        int loop = pm_last_loop(kernel, PM_LOOP_INNER);
        return (pm_tiling){-1, loop, 1, loop_size(kernel, loop)};
    }
    if (kernel->loop_count <= 1)
        return tiling_of(kernel, -1, kernel->loop_count - 1);
    pm_tiling best = {0};
    double least = INFINITY;
    for (int column_loop = kernel->loop_count - 1; column_loop >= 0; column_loop--) {
        for (int row_loop = kernel->loop_count - 1; row_loop >= 0; row_loop--) {
            if (row_loop == column_loop)
                continue;
            pm_tiling tiling = tiling_of(kernel, row_loop, column_loop);
            if (replaces(kernel) && !keep_order(kernel, &tiling))
                continue;
            double cycles = kernel_cycles(source, &tiling);
            if (cycles < least) {
                least = cycles;
                best = tiling;
            }
        }
    }
    return best;
}

static pm_walk tiled_walk(const pm_kernel *kernel, uint32_t loops, const pm_tiling *tiling)
{
    pm_walk walk = pm_walk_of(kernel, loops);
    for (int i = 0; i < walk.count; i++) {
        if (walk.levels[i].loop == tiling->row_loop)
            walk.levels[i].block = tiling->rows;
        if (walk.levels[i].loop == tiling->column_loop)
            walk.levels[i].block = tiling->columns;
    }
    return walk;
}

pumice_status pm_compile_nest(const pm_job_source *source, pm_job **out)
{
    const pm_kernel *kernel = source->kernel;
    nest *self = PM_NEW(source->arena, nest, 1);
    if (!self)
        return pm_out_of_memory(source->err);
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    self->tiling = choose_tiling(source);
    self->row_size = loop_size(kernel, self->tiling.row_loop);
    self->column_size = loop_size(kernel, self->tiling.column_loop);
    self->outer = tiled_walk(kernel, ~inner, &self->tiling);
    self->inner = tiled_walk(kernel, inner, &self->tiling);
    self->blocks = pm_walk_blocks(&self->outer);
    self->tasks = pm_task_count(source, kernel_cycles(source, &self->tiling), self->blocks);
    // Indices out of range can break a promise of any order, and threads would then race.
    if (replaces(kernel) && !inner)
        self->tasks = 1;

    pm_formula_source steps = {
        .isa = source->isa,
        .program = source->program,
        .kernel = kernel,
        .tiling = self->tiling,
        .result = kernel->result,
        .given = -1,
        .stores = true,
        .in_passes = pm_walk_blocks(&self->inner) > 1,
    };
    if (!pm_formula_compile(source->arena, &steps, &self->formula))
        return pm_out_of_memory(source->err);
    self->job = (pm_job){run_nest, "blocks", .worker_bytes = self->formula.scratch_bytes,
                         .serial = self->tasks == 1};
    *out = &self->job;
    return PUMICE_OK;
}
