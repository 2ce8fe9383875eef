#include "cpu/jobs/panels.h"

#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "passes/constants.h"

enum {
    ROWS_AT_ONCE = 64,
    // Smaller constants are arranged on one thread, and their source is not worth releasing.
    LARGE_BYTES = 1 << 18,
};

static int second_operand(const pm_kernel *kernel)
{
    return kernel->steps[kernel->anchor].args[1];
}

static bool compile_packer(const pm_job_source *source, int step, uint32_t groups, uint32_t columns,
                           int panel_columns, pm_packer *packer)
{
    const pm_kernel *kernel = source->kernel;
    *packer = (pm_packer){
        .step = step,
        .groups = pm_walk_of(kernel, pm_role_loops(kernel, PM_LOOP_OUTER) & groups),
        .columns = pm_walk_of(kernel, columns),
        .depth = pm_walk_of(kernel, pm_role_loops(kernel, PM_LOOP_INNER)),
        .panel_columns = panel_columns,
        .lanes = source->isa->lanes,
        .depth_count = pm_role_size(kernel, PM_LOOP_INNER),
    };
    packer->column_count = pm_walk_blocks(&packer->columns);
    pm_formula_source steps = {
        .isa = source->isa,
        .program = source->program,
        .kernel = kernel,
        .tiling = {pm_last_loop(kernel, PM_LOOP_INNER),
                   packer->columns.levels[packer->columns.count - 1].loop,
                   pm_min(ROWS_AT_ONCE, packer->depth_count), panel_columns},
        .result = step,
        .given = -1,
    };
    return pm_formula_compile(source->arena, &steps, &packer->formula);
}

bool pm_packer_compile(const pm_job_source *source, int step, pm_packer *packer)
{
    const pm_kernel *kernel = source->kernel;
    return compile_packer(source, step, kernel->steps[second_operand(kernel)].loops,
                          pm_role_loops(kernel, PM_LOOP_N), source->isa->panel_columns, packer);
}

bool pm_window_packer_compile(const pm_job_source *source, int step, int channel_loop,
                              pm_packer *packer)
{
    const pm_kernel *kernel = source->kernel;
    const uint32_t channels = UINT32_C(1) << channel_loop;
    const int64_t width = pm_round_up(kernel->loops[channel_loop].size, source->isa->lanes);
    return compile_packer(source, step, kernel->steps[step].loops & ~channels, channels, (int)width,
                          packer);
}

pm_linear pm_group_offsets(const pm_packer *packer, int64_t column_size)
{
    pm_linear at = {0};
    int64_t stride = pm_padded_columns(packer) * column_size;
    for (int i = packer->groups.count - 1; i >= 0; stride *= packer->groups.levels[i--].size)
        at.stride[packer->groups.levels[i].loop] = stride;
    return at;
}

int64_t pm_panel_count(const pm_packer *packer)
{
    return pm_ceil_div(packer->column_count, packer->panel_columns);
}

int64_t pm_padded_columns(const pm_packer *packer)
{
    return pm_round_up(packer->column_count, packer->lanes);
}

int64_t pm_panel_width(const pm_packer *packer, int64_t panel)
{
    return pm_min(packer->panel_columns, pm_padded_columns(packer) - panel * packer->panel_columns);
}

size_t pm_panel_bytes(const pm_packer *packer)
{
    return (size_t)(4 * packer->depth_count * pm_panel_width(packer, 0));
}

void pm_pack_panel(const pm_packer *packer, void *const *buffers, char *scratch, int64_t group,
                   int64_t panel, float *to)
{
    const int64_t first = panel * packer->panel_columns, width = pm_panel_width(packer, panel);
    const int64_t columns = pm_min(width, packer->column_count - first),
                  depth = packer->depth_count;
    if (columns < width)
        memset(to, 0, (size_t)(depth * width) * sizeof(float));
    pm_frame frame = {.buffers = buffers, .scratch = scratch};
    pm_walk_seek(&packer->groups, group, frame.counters);
    for (int64_t column = 0; column < columns; column += frame.columns) {
        frame.columns =
            pm_walk_run(&packer->columns, first + column, columns - column, frame.counters);
        for (int64_t k = 0; k < depth; k += frame.rows) {
            frame.rows = pm_walk_run(&packer->depth, k, ROWS_AT_ONCE, frame.counters);
            frame.out = (pm_block){to + k * width + column, width, 1};
            pm_pass_run(packer->formula.passes, &frame);
        }
    }
}

void pm_pair_rows(char *to, const float *panel, int64_t depth, int64_t width, int64_t run)
{
    for (int64_t start = 0; start < depth; start += run) {
        for (int64_t k = 0; k < run; k += 2) {
            const float *from = panel + (start + k) * width;
            for (int64_t column = 0; column < width; column++, to += 4) {
                int32_t low, high = 0;
                memcpy(&low, from + column, sizeof(low));
                if (k + 1 < run)
                    memcpy(&high, from + width + column, sizeof(high));
                memcpy(to, (int16_t[]){(int16_t)low, (int16_t)high}, 4);
            }
        }
    }
}

int64_t pm_ahead_step(const pm_isa *isa, int64_t rows, int64_t column_bytes, int64_t depth)
{
    int64_t steps = pm_ceil_div(rows, PM_TILE_ROWS) * depth;
    return (4 * isa->panel_columns * column_bytes + steps / 2) / steps;
}

bool pm_step_is_constant(const pm_job_source *source, int step)
{
    const pm_kernel *kernel = source->kernel;
    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, step, -1, needed);
    for (int s = 0; s < kernel->step_count; s++) {
        if (needed[s] && kernel->steps[s].kind == PM_STEP_LOAD &&
            source->program->buffers[kernel->steps[s].access->buffer].kind != PM_BUFFER_CONSTANT)
            return false;
    }
    return true;
}

bool pm_second_is_constant(const pm_job_source *source)
{
    return pm_step_is_constant(source, second_operand(source->kernel));
}

#define HASH(key, ...) pm_hash((key), (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

// Covers only the packer's own loops, since the others differ from plan to plan.
static pm_key hash_linear(pm_key key, const pm_packer *packer, const pm_linear *linear)
{
    key = HASH(key, linear->offset);
    const pm_walk *walks[] = {&packer->groups, &packer->columns, &packer->depth};
    for (size_t w = 0; w < PM_COUNT(walks); w++) {
        for (int i = 0; i < walks[w]->count; i++) {
            const struct pm_walk_level *level = &walks[w]->levels[i];
            key = HASH(key, (int64_t)w, level->size, linear->stride[level->loop]);
        }
    }
    return key;
}

static pm_key operand_key(const pm_job_source *source, const pm_arrangement *arrangement,
                          const bool *needed)
{
    const pm_packer *packer = &arrangement->packers[0];
    pm_key key = HASH(pm_string_key(arrangement->name), arrangement->variety);
    key = hash_linear(key, packer, &(pm_linear){0});
    int numbers[PM_MAX_STEPS], count = 0;
    for (int s = 0; s < source->kernel->step_count; s++) {
        const pm_step *step = &source->kernel->steps[s];
        if (!needed[s])
            continue;
        numbers[s] = count++;
        key = HASH(key, step->kind, step->type, step->op, step->literal.i);
        for (int i = 0; i < step->arg_count; i++)
            key = HASH(key, numbers[step->args[i]]);
        const pm_access *access = step->access;
        if (!access)
            continue;
        key = hash_linear(HASH(key, access->fill.i), packer, &access->at);
        for (int b = 0; b < access->bound_count; b++)
            key = hash_linear(HASH(key, access->bounds[b].limit), packer, &access->bounds[b].at);
        for (int k = 0; k < access->index_count; k++)
            key = HASH(key, access->index_stride[k], access->index_limit[k]);
        if (step->kind == PM_STEP_LOAD)
            key = pm_hash(key, &source->program->buffers[access->buffer].key, sizeof(pm_key));
    }
    return key;
}

typedef struct arranger {
    const pm_job_source *source;
    const pm_arrangement *arrangement;
    const bool *needed;
    int64_t panel_count; // of all groups
    size_t bytes;
    // While it works.
    void **buffers;
    char *memory, *scratch;
    size_t formula_bytes, panel_bytes, worker_bytes;
} arranger;

static void arrange_panel(void *context, size_t index, size_t worker)
{
    const arranger *work = context;
    const pm_arrangement *arrangement = work->arrangement;
    const pm_packer *packer = &arrangement->packers[0];
    int64_t group = (int64_t)index / pm_panel_count(packer);
    int64_t panel = (int64_t)index % pm_panel_count(packer);
    int64_t column = group * pm_padded_columns(packer) + panel * packer->panel_columns;
    char *to = work->memory + column * arrangement->column_bytes;
    char *scratch = work->scratch + worker * work->worker_bytes;
    float *panels[2] = {(float *)(void *)to};
    for (int i = 0; i < arrangement->packer_count; i++) {
        if (arrangement->arrange)
            panels[i] = (float *)(void *)(scratch + work->formula_bytes + i * work->panel_bytes);
        pm_pack_panel(&arrangement->packers[i], work->buffers, scratch, group, panel, panels[i]);
    }
    if (arrangement->arrange)
        arrangement->arrange(arrangement, panels, pm_panel_width(packer, panel), to);
}

// The model's own bytes if they will do, at whatever alignment, and else a copy.
static pumice_status reach_constant(pm_arena *scratch, const pm_buffer *buffer, void **data,
                                    pumice_error *err)
{
    *data = pm_buffer_in_place(buffer);
    if (*data)
        return PUMICE_OK;
    *data = pm_arena_array(scratch, pm_type_bytes(buffer->storage, buffer->count), 1);
    return *data ? pm_constant_fill(scratch, buffer, *data, err) : pm_out_of_memory(err);
}

static pumice_status arrange_all(const void *context, pm_arena *scratch, void *memory,
                                 pumice_error *err)
{
    arranger work = *(const arranger *)context;
    const pm_program *program = work.source->program;
    const pm_kernel *kernel = work.source->kernel;
    const pm_arrangement *arrangement = work.arrangement;
    pm_pool *pool = work.bytes < LARGE_BYTES ? NULL : work.source->holdings->workspace->pool;
    for (int i = 0; i < arrangement->packer_count; i++)
        work.formula_bytes =
            pm_larger(work.formula_bytes, arrangement->packers[i].formula.scratch_bytes);
    if (arrangement->arrange)
        work.panel_bytes = pm_panel_bytes(&arrangement->packers[0]);
    work.worker_bytes = work.formula_bytes + (size_t)arrangement->packer_count * work.panel_bytes;
    work.memory = memory;
    work.scratch = pm_arena_array(scratch, pm_pool_threads(pool), work.worker_bytes);
    work.buffers = PM_NEW(scratch, void *, (size_t)program->buffer_count);
    if (!work.scratch || !work.buffers)
        return pm_out_of_memory(err);
    for (int s = 0; s < kernel->step_count; s++) {
        if (!work.needed[s] || kernel->steps[s].kind != PM_STEP_LOAD)
            continue;
        int index = kernel->steps[s].access->buffer;
        PM_TRY(reach_constant(scratch, &program->buffers[index], &work.buffers[index], err));
    }
    pm_parallel_for(pool, (size_t)work.panel_count, arrange_panel, &work);
    for (int s = 0; work.bytes >= LARGE_BYTES && s < kernel->step_count; s++) {
        if (work.needed[s] && kernel->steps[s].kind == PM_STEP_LOAD)
            pm_release_source(work.source->holdings,
                              &program->buffers[kernel->steps[s].access->buffer]);
    }
    return PUMICE_OK;
}

pumice_status pm_hold_panels(const pm_job_source *source, const pm_arrangement *arrangement,
                             const char **panels)
{
    bool needed[PM_MAX_STEPS] = {false};
    const pm_kernel *kernel = source->kernel;
    const bool product = kernel->kind == PM_KERNEL_CONTRACT;
    pm_mark_needed(kernel, product ? second_operand(kernel) : arrangement->packers[0].step, -1,
                   needed);
    const pm_packer *packer = &arrangement->packers[0];
    int64_t groups = pm_walk_blocks(&packer->groups), columns = groups * pm_padded_columns(packer);
    if ((double)columns * (double)arrangement->column_bytes > (double)(SIZE_MAX / 4))
        return pm_out_of_memory(source->err);
    const arranger work = {source, arrangement, needed, groups * pm_panel_count(packer),
                           (size_t)(columns * arrangement->column_bytes)};
    void *memory = NULL;
    PM_TRY(pm_hold_constant(source->holdings, operand_key(source, arrangement, needed), work.bytes,
                            arrange_all, &work, &memory, source->err));
    *panels = memory;
    return PUMICE_OK;
}
