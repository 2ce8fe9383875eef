#include "cpu/jobs/epilogue.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "cpu/jobs/finishing.h"

enum {
    // A formula stores a patch after its sums, but a micro-kernel stores at once.
    ROWS_AHEAD = 2 * PM_TILE_ROWS,
};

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
    const int done = pm_match_finish(source, row_loops, column_loops, live, epilogue);
    if (done < 0)
        return false;
    pumice_type storage = source->program->buffers[kernel->store.buffer].storage;
    epilogue->stored_bytes = (int64_t)pumice_type_bits(storage) / 8;
    if (done == kernel->result && storage == pm_computed_type(kernel->steps[done].type) &&
        epilogue->destination) {
        epilogue->finish.out_pitch = epilogue->destination_pitch;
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

static void look_up(const uint8_t *restrict table, uint8_t *restrict bytes, int64_t count)
{
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++)
        bytes[i] = table[bytes[i]];
}

void pm_epilogue_end(const pm_epilogue *epilogue, const pm_patch *patch, const pm_finish *finish)
{
    for (int64_t row = 0; epilogue->table && row < patch->rows; row++)
        look_up(epilogue->table, finish->integers.bytes + row * finish->out_pitch, patch->columns);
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
