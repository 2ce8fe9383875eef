#include "cpu/jobs/finishing.h"

#include <math.h>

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

// Whether the result is made of this step and literals alone, by maps.
static bool decides_result(const pm_kernel *kernel, int step)
{
    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, kernel->result, step, needed);
    for (int s = 0; s < kernel->step_count; s++) {
        const pm_step_kind kind = kernel->steps[s].kind;
        if (needed[s] && s != step && kind != PM_STEP_MAP && kind != PM_STEP_LITERAL)
            return false;
    }
    return true;
}

// The kernel's result for each value of the byte that decides it. NULL when out of memory.
static const uint8_t *make_table(pm_arena *arena, const pm_kernel *kernel, int byte)
{
    uint8_t *table = PM_NEW(arena, uint8_t, UINT8_MAX + 1);
    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, kernel->result, byte, needed);
    for (int code = 0; table && code <= UINT8_MAX; code++) {
        pm_scalar values[PM_MAX_STEPS];
        for (int s = 0; s <= kernel->result; s++) {
            const pm_step *step = &kernel->steps[s];
            values[s] = s == byte ? (pm_scalar){.i = code} : step->literal;
            if (!needed[s] || s == byte || step->kind != PM_STEP_MAP)
                continue;
            pm_scalar args[3];
            for (int i = 0; i < step->arg_count; i++)
                args[i] = values[step->args[i]];
            const pumice_type operand = kernel->steps[step->args[step->arg_count - 1]].type;
            values[s] = pm_op_apply(step->op, operand, step->type, args);
        }
        table[code] = (uint8_t)values[kernel->result].i;
    }
    return table;
}

// All or nothing: limits, rounding, a zero point, whole limits, and a byte that decides the result.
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
    const pumice_type storage = m->source->program->buffers[kernel->store.buffer].storage;
    if (!map || !decides_result(kernel, (int)(map - kernel->steps)) || !rounded ||
        finish.low + zero < 0 || finish.high + zero > UINT8_MAX || map->type != PUMICE_UINT8 ||
        m->epilogue->residual || (storage != PUMICE_UINT8 && storage != PUMICE_INT8) ||
        storage != kernel->steps[kernel->result].type || !m->epilogue->destination)
        return done;
    if (ceiling >= 0) {
        m->epilogue->ceiling = kernel->steps[ceiling].access;
        live[ceiling] = true;
    }
    m->epilogue->finish = finish;
    m->epilogue->quantises = true;
    return (int)(map - kernel->steps);
}

int pm_match_finish(const pm_job_source *source, uint32_t row_loops, uint32_t column_loops,
                    bool *live, pm_epilogue *epilogue)
{
    const pm_kernel *kernel = source->kernel;
    const matcher m = {source, row_loops, column_loops, epilogue};
    if (is_matrix(&m, &kernel->store, &epilogue->destination_pitch))
        epilogue->destination = &kernel->store;
    int done = kernel->steps[kernel->anchor].type == PUMICE_INT32
                   ? match_widening(&m, kernel->anchor, live)
                   : match_division(&m, kernel->anchor);
    done = match_floats(&m, done, live);
    if (epilogue->finish.integers.to_float)
        done = match_quantising(&m, done, live);
    if (!epilogue->quantises || done == kernel->result)
        return done;
    epilogue->table = make_table(source->arena, kernel, done);
    return epilogue->table ? kernel->result : -1;
}
