#include "cpu/jobs/epilogue.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"

enum {
    // A formula stores a patch after its sums, but a micro-kernel stores at once.
    ROWS_AHEAD = 2 * PM_TILE_ROWS,
};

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

// The map that is the only use of `step`, and its other operand if it has two. NULL if there is
// none.
static const pm_step *next_map(const pm_kernel *kernel, int step, int *other)
{
    int user = only_user(kernel, step);
    if (user < 0 || kernel->steps[user].kind != PM_STEP_MAP || kernel->steps[user].arg_count > 2)
        return NULL;
    const pm_step *map = &kernel->steps[user];
    *other = map->args[map->arg_count == 2 && map->args[0] == step];
    return map;
}

// The access, if the step is a load of this type that has an element for each column. Else NULL.
static const pm_access *by_column(const matcher *m, int step, pumice_type type)
{
    const pm_step *load = &m->source->kernel->steps[step];
    int64_t pitch;
    bool fits = load->kind == PM_STEP_LOAD && !load->access->index_count &&
                !load->access->bound_count &&
                m->source->program->buffers[load->access->buffer].storage == type &&
                is_matrix(m, load->access, &pitch) && pitch == 0;
    return fits ? load->access : NULL;
}

static void add_limit(pm_finish *finish, pm_op op, float limit)
{
    finish->low = op == PM_OP_MAX ? fmaxf(finish->low, limit) : fminf(finish->low, limit);
    finish->high = op == PM_OP_MAX ? fmaxf(finish->high, limit) : fminf(finish->high, limit);
    finish->clamps = true;
}

// Takes `op` with this other operand into the finish, if that keeps the order of the steps.
static bool absorb(const matcher *m, pm_op op, int other)
{
    const pm_step *step = &m->source->kernel->steps[other];
    pm_epilogue *epilogue = m->epilogue;
    pm_finish *finish = &epilogue->finish;
    if (op == PM_OP_MIN || op == PM_OP_MAX) {
        if (step->kind != PM_STEP_LITERAL || isnan(step->literal.f))
            return false;
        add_limit(finish, op, (float)step->literal.f);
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

static bool absorb_scale(const matcher *m, int other)
{
    const pm_step *step = &m->source->kernel->steps[other];
    pm_epilogue *epilogue = m->epilogue;
    if (step->kind == PM_STEP_LITERAL) {
        epilogue->fixed_scale = (float)step->literal.f;
    } else if (by_column(m, other, PUMICE_FLOAT32)) {
        epilogue->scale = step->access;
        epilogue->finish.integers.scale_step = 1;
    } else if (pm_is_plain_load(m->source, other, false) &&
               !(step->loops & (m->row_loops | m->column_loops))) {
        epilogue->scale = step->access;
    } else {
        return false;
    }
    return epilogue->scales = true;
}

// Each of these gives the last step that the finish computes, from the last one so far.
static int match_widening(const matcher *m, int done, bool *live)
{
    const pm_kernel *kernel = m->source->kernel;
    int other;
    const pm_step *map = next_map(kernel, done, &other);
    if (map && map->op == PM_OP_ADD && by_column(m, other, PUMICE_INT32)) {
        m->epilogue->integer_bias = kernel->steps[other].access;
        live[other] = true;
        done = (int)(map - kernel->steps);
        map = next_map(kernel, done, &other);
    }
    if (!map || map->op != PM_OP_CAST || map->type != PUMICE_FLOAT32)
        return done;
    m->epilogue->finish.integers.to_float = true;
    done = (int)(map - kernel->steps);
    map = next_map(kernel, done, &other);
    if (!map || map->op != PM_OP_MUL || !absorb_scale(m, other))
        return done;
    live[other] = true;
    return (int)(map - kernel->steps);
}

// As attention scales its scores, and pooling its sums.
static int match_division(const matcher *m, int done)
{
    const pm_kernel *kernel = m->source->kernel;
    int other;
    const pm_step *map = next_map(kernel, done, &other);
    if (!map || kernel->steps[other].kind != PM_STEP_LITERAL || map->args[0] != done)
        return done;
    const float number = (float)kernel->steps[other].literal.f;
    int power;
    const bool halves = map->op == PM_OP_MUL && frexpf(number, &power) == 0.5f;
    const float divisor = halves ? 1 / number : number;
    if ((!halves && map->op != PM_OP_DIV) || !isnormal(divisor))
        return done;
    m->epilogue->finish.divisor = divisor;
    return (int)(map - kernel->steps);
}

static int match_floats(const matcher *m, int done, bool *live)
{
    const pm_kernel *kernel = m->source->kernel;
    int other;
    for (const pm_step *map;
         pm_is_single(kernel->steps[done].type) && (map = next_map(kernel, done, &other));
         done = (int)(map - kernel->steps)) {
        if (map->op == PM_OP_CAST && map->type == PUMICE_FLOAT32)
            continue;
        if (map->arg_count != 2 || !absorb(m, map->op, other))
            break;
        live[other] = true;
    }
    return done;
}

// The rest of the kernel, or nothing: limits, rounding, a zero point, whole limits and a byte.
static int match_quantising(const matcher *m, int done, bool *live)
{
    const pm_kernel *kernel = m->source->kernel;
    pm_finish finish = m->epilogue->finish;
    int at = done, other, ceiling = -1;
    bool rounded = false;
    const pm_step *map;
    for (; (map = next_map(kernel, at, &other)) && map->op != PM_OP_CAST;
         at = (int)(map - kernel->steps)) {
        const pm_step *operand = &kernel->steps[other];
        const float number = operand->kind == PM_STEP_LITERAL ? (float)operand->literal.f : NAN;
        const bool whole = fabsf(number) <= UINT8_MAX && number == floorf(number);
        if (map->op == PM_OP_ROUND)
            rounded = true;
        else if (map->op == PM_OP_ADD && rounded && whole)
            finish.integers.zero += (int32_t)number;
        else if ((map->op == PM_OP_MIN || map->op == PM_OP_MAX) &&
                 (rounded ? whole : !isnan(number)))
            add_limit(&finish, map->op, number - (float)finish.integers.zero);
        else if (map->op == PM_OP_MIN && !rounded && ceiling < 0 && finish.low == -INFINITY &&
                 by_column(m, other, PUMICE_FLOAT32))
            ceiling = other;
        else
            return done;
    }
    const float zero = (float)finish.integers.zero;
    if (map != &kernel->steps[kernel->result] || !rounded || finish.low + zero < 0 ||
        finish.high + zero > UINT8_MAX || map->type != PUMICE_UINT8 || m->epilogue->residual ||
        m->source->program->buffers[kernel->store.buffer].storage != PUMICE_UINT8 ||
        !is_matrix(m, &kernel->store, &finish.out_pitch))
        return done;
    if (ceiling >= 0) {
        m->epilogue->ceiling = kernel->steps[ceiling].access;
        live[ceiling] = true;
    }
    m->epilogue->finish = finish;
    m->epilogue->quantises = true;
    return kernel->result;
}

static int match_finish(const matcher *m, bool *live)
{
    int done = m->source->kernel->anchor;
    if (m->source->kernel->steps[done].type == PUMICE_INT32)
        done = match_widening(m, done, live);
    else
        done = match_division(m, done);
    done = match_floats(m, done, live);
    return m->epilogue->finish.integers.to_float ? match_quantising(m, done, live) : done;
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
    epilogue->stored_bytes = (int64_t)pumice_type_bits(storage) / 8;
    if (is_matrix(&m, &kernel->store, &epilogue->destination_pitch))
        epilogue->destination = &kernel->store;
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

static void *corner(const pm_epilogue *epilogue, const pm_access *access, const pm_patch *patch,
                    int64_t pitch, int64_t step, int64_t element_bytes)
{
    if (!access)
        return NULL;
    int64_t at = pm_linear_at(&access->at, patch->counters, epilogue->loop_count);
    return (char *)patch->buffers[access->buffer] +
           (at + patch->row * pitch + patch->column * step) * element_bytes;
}

void pm_epilogue_begin(const pm_epilogue *epilogue, const pm_patch *patch, pm_finish *finish)
{
    *finish = epilogue->finish;
    pm_integer_finish *integers = &finish->integers;
    integers->bias = corner(epilogue, epilogue->integer_bias, patch, 0, 1, 4);
    integers->scale = corner(epilogue, epilogue->scale, patch, 0, integers->scale_step, 4);
    if (epilogue->scales && !epilogue->scale)
        integers->scale = &epilogue->fixed_scale;
    integers->ceiling = corner(epilogue, epilogue->ceiling, patch, 0, 1, 4);
    finish->bias = corner(epilogue, epilogue->bias, patch, 0, 1, 4);
    finish->residual = corner(epilogue, epilogue->residual, patch, finish->residual_pitch, 1, 4);
    if (epilogue->quantises)
        integers->bytes = corner(epilogue, epilogue->store, patch, finish->out_pitch, 1, 1);
    else
        finish->out = corner(epilogue, epilogue->store, patch, finish->out_pitch, 1, 4);
    if (!epilogue->store) {
        finish->out = (float *)(void *)(patch->scratch + epilogue->formula.scratch_bytes);
        finish->out_pitch = patch->columns;
    }
    finish->upcoming = (uintptr_t)patch->scratch;
    if (epilogue->destination) {
        finish->upcoming_step = epilogue->stored_bytes;
        finish->upcoming_pitch = epilogue->destination_pitch * epilogue->stored_bytes;
        finish->upcoming =
            (uintptr_t)corner(epilogue, epilogue->destination, patch, epilogue->destination_pitch,
                              1, epilogue->stored_bytes);
        finish->upcoming += epilogue->store ? (uintptr_t)(ROWS_AHEAD * finish->upcoming_pitch) : 0;
    }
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
