#include "cpu/jobs/epilogue.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"

// The one step that uses `step`, or -1.
static int only_user(const pm_kernel *kernel, int step)
{
    int user = -1, uses = 0;
    for (int s = step + 1; s < kernel->step_count; s++) {
        for (int i = 0; i < kernel->steps[s].arg_count; i++) {
            if (kernel->steps[s].args[i] == step) {
                user = s;
                uses++;
            }
        }
    }
    return uses == 1 ? user : -1;
}

typedef struct matcher {
    const pm_job_source *source;
    uint32_t row_loops, column_loops;
    pm_epilogue *epilogue;
} matcher;

static bool is_matrix(const matcher *m, const pm_access *access, int64_t *pitch)
{
    int64_t step;
    return pm_flat_stride(m->source->kernel, m->column_loops, &access->at, &step) && step == 1 &&
           pm_flat_stride(m->source->kernel, m->row_loops, &access->at, pitch);
}

// Takes `op` with this other operand into the finish, if that keeps the order of the steps.
static bool absorb(const matcher *m, pm_op op, int other)
{
    const pm_step *step = &m->source->kernel->steps[other];
    pm_epilogue *epilogue = m->epilogue;
    pm_finish *finish = &epilogue->finish;
    if (op == PM_OP_MIN || op == PM_OP_MAX) {
        float limit = (float)step->literal.f;
        if (step->kind != PM_STEP_LITERAL || !(limit >= finish->low && limit <= finish->high))
            return false;
        *(op == PM_OP_MAX ? &finish->low : &finish->high) = limit;
        finish->clamps = true;
        return true;
    }
    int64_t pitch;
    if (op != PM_OP_ADD || finish->clamps || epilogue->residual ||
        !pm_is_plain_load(m->source, other, false) || !is_matrix(m, step->access, &pitch))
        return false;
    if (pitch == 0 && !epilogue->bias) {
        epilogue->bias = step->access;
    } else {
        epilogue->residual = step->access;
        finish->residual_pitch = pitch;
    }
    return true;
}

// Gives the last step that the finish computes.
static int match_finish(const matcher *m, bool *live)
{
    const pm_kernel *kernel = m->source->kernel;
    int done = kernel->anchor;
    for (int user; pm_is_single(kernel->steps[done].type) && (user = only_user(kernel, done)) >= 0;
         done = user) {
        const pm_step *step = &kernel->steps[user];
        if (step->kind != PM_STEP_MAP)
            break;
        if (step->op == PM_OP_CAST && step->type == PUMICE_FLOAT32)
            continue;
        int other = step->args[step->args[0] == done];
        if (step->arg_count != 2 || !absorb(m, step->op, other))
            break;
        live[other] = true;
    }
    return done;
}

// The counter of a merged level's last loop runs on past that loop's size.
static pm_walk merged_walk(const pm_kernel *kernel, uint32_t loops, const pm_linears *linears)
{
    pm_walk apart = pm_walk_of(kernel, loops), walk = {0};
    for (int i = 0; i < apart.count; i++) {
        struct pm_walk_level level = apart.levels[i];
        bool merges = i > 0;
        for (int k = 0; merges && k < linears->count; k++) {
            const int64_t *stride = linears->items[k]->stride;
            merges = stride[apart.levels[i - 1].loop] == stride[level.loop] * level.size;
        }
        if (merges)
            level.size *= walk.levels[--walk.count].size;
        walk.levels[walk.count++] = level;
    }
    return walk;
}

static int last_loop(const pm_walk *walk)
{
    return walk->count ? walk->levels[walk->count - 1].loop : -1;
}

bool pm_epilogue_compile(const pm_job_source *source, uint32_t row_loops, uint32_t column_loops,
                         int64_t rows, int64_t columns, bool *live, pm_epilogue *epilogue)
{
    const pm_kernel *kernel = source->kernel;
    *epilogue = (pm_epilogue){
        .finish = {.low = -INFINITY, .high = INFINITY},
        .loop_count = kernel->loop_count,
    };
    const matcher m = {source, row_loops, column_loops, epilogue};
    int done = match_finish(&m, live);
    pumice_type storage = source->program->buffers[kernel->store.buffer].storage;
    if (done == kernel->result && storage == pm_computed_type(kernel->steps[done].type) &&
        is_matrix(&m, &kernel->store, &epilogue->finish.out_pitch)) {
        epilogue->store = &kernel->store;
        return true;
    }

    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, kernel->result, done, needed);
    for (int s = 0; s < kernel->step_count; s++)
        live[s] |= needed[s];
    pm_linears linears;
    pm_list_linears(kernel, needed, &linears);
    linears.items[linears.count++] = &kernel->store.at;
    epilogue->rows = merged_walk(kernel, row_loops, &linears);
    epilogue->columns = merged_walk(kernel, column_loops, &linears);
    pm_formula_source steps = {
        .isa = source->isa,
        .program = source->program,
        .kernel = kernel,
        .tiling = {last_loop(&epilogue->rows), last_loop(&epilogue->columns), rows, columns},
        .result = kernel->result,
        .given = done,
        .stores = true,
    };
    if (!pm_formula_compile(source->arena, &steps, &epilogue->formula))
        return false;
    epilogue->scratch_bytes =
        epilogue->formula.scratch_bytes + (size_t)pm_round_up(rows * columns * 4, 64);
    return true;
}

static float *corner(const pm_epilogue *epilogue, const pm_access *access, const pm_patch *patch,
                     int64_t pitch)
{
    if (!access)
        return NULL;
    return (float *)patch->buffers[access->buffer] +
           (pm_linear_at(&access->at, patch->counters, epilogue->loop_count) + patch->row * pitch +
            patch->column);
}

pm_finish pm_epilogue_begin(const pm_epilogue *epilogue, const pm_patch *patch)
{
    pm_finish finish = epilogue->finish;
    finish.bias = corner(epilogue, epilogue->bias, patch, 0);
    finish.residual = corner(epilogue, epilogue->residual, patch, finish.residual_pitch);
    finish.out = corner(epilogue, epilogue->store, patch, finish.out_pitch);
    if (!epilogue->store) {
        finish.out = (float *)(void *)(patch->scratch + epilogue->formula.scratch_bytes);
        finish.out_pitch = patch->columns;
    }
    return finish;
}

void pm_epilogue_end(const pm_epilogue *epilogue, const pm_patch *patch, const pm_finish *finish)
{
    if (epilogue->store)
        return;
    pm_frame frame;
    frame.buffers = patch->buffers;
    frame.scratch = patch->scratch;
    memcpy(frame.counters, patch->counters, sizeof(frame.counters));
    for (int64_t row = 0; row < patch->rows; row += frame.rows) {
        frame.rows =
            pm_walk_run(&epilogue->rows, patch->row + row, patch->rows - row, frame.counters);
        for (int64_t column = 0; column < patch->columns; column += frame.columns) {
            frame.columns = pm_walk_run(&epilogue->columns, patch->column + column,
                                        patch->columns - column, frame.counters);
            frame.given =
                (pm_block){finish->out + row * finish->out_pitch + column, finish->out_pitch, 1};
            pm_pass_run(epilogue->formula.passes, &frame);
        }
    }
}
