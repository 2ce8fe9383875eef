// The job for 3x3 convolutions of stride 1, by Winograd's method: a tile of 2x2 or 4x4 outputs
// takes 16 or 36 multiplications for each pair of channels, in place of 36 or 144.
//
// A task transforms the inputs of a block of tiles. Then, for a few output channels at a time, it
// does a matrix product for each point of a transformed tile, and transforms those back.
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "cpu/jobs/epilogue.h"
#include "cpu/jobs/panels.h"
#include "cpu/jobs/staging.h"

enum {
    MOST_SIDE = 6,
    // A block's transformed inputs should stay in the second-level cache, but it needs enough tiles
    // to pay for reading the weights.
    BLOCK_BYTES = 192 * 1024,
    FEWEST_BLOCK_TILES = 3 * PM_TILE_ROWS,
    BLOCK_COLUMNS = 32,
    // Keeps the points of a tile out of each other's cache sets.
    SKEW = 16,
};

typedef struct winograd {
    pm_job job;
    const pm_isa *isa;
    const pm_winograd_transforms *transforms;
    int loop_count, line_loop, pixel_loop;
    int64_t size, side, points; // a tile's outputs and inputs along one axis; all its inputs
    int64_t height, width, inputs, outputs;

    pm_staged input;
    int bound_count;
    const pm_bound *bounds;
    const float *zeros, *panels; // [panel][point][input][width]
    pm_epilogue epilogue;

    pm_walk tiles;
    int64_t tile_count, blocks, block_tiles, block_columns, column_parts, units, tasks;
    // In a worker's scratch, after the epilogue's: [point][tile][input], then
    // [point][tile][column].
    int64_t input_pitch, input_stride, output_stride;
    int64_t row_offsets[PM_MOST_PRODUCT_ROWS];
    const int64_t *depth_offsets;
    bool live[PM_MAX_STEPS];
} winograd;

typedef struct winograd_call {
    const winograd *self;
    const pm_machine *machine;
} winograd_call;

static void transform_tile(const winograd *self, const pm_patch *patch, float *to)
{
    const int64_t *counters = patch->counters;
    pm_interval down = {0, pm_min(self->side, self->height + 2 - counters[self->line_loop])};
    pm_interval across = {0, pm_min(self->side, self->width + 2 - counters[self->pixel_loop])};
    for (int b = 0; b < self->bound_count; b++) {
        const pm_linear *at = &self->bounds[b].at;
        pm_interval *range = at->stride[self->pixel_loop] ? &across : &down;
        *range = pm_narrow_interval(*range, pm_linear_at(at, counters, self->loop_count),
                                    at->stride[self->line_loop] + at->stride[self->pixel_loop],
                                    self->bounds[b].limit);
    }
    const pm_linear *at = &self->input.at;
    const float *input = patch->buffers[self->input.buffer], *pixels[MOST_SIDE * MOST_SIDE];
    const int64_t corner = pm_linear_at(at, counters, self->loop_count);
    for (int64_t i = 0; i < self->points; i++)
        pixels[i] = self->zeros;
    for (int64_t y = down.first; y < down.end; y++) {
        for (int64_t x = across.first; x < across.end; x++)
            pixels[y * self->side + x] = input + (corner + y * at->stride[self->line_loop] +
                                                  x * at->stride[self->pixel_loop]);
    }
    self->transforms->input(to, self->input_stride, pixels, self->inputs);
}

static void multiply_points(const winograd *self, const pm_patch *patch, int64_t tiles,
                            const float *inputs, float *outputs)
{
    const int64_t panel = self->isa->panel_columns;
    pm_product work = {
        .row_offsets = self->row_offsets,
        .depth_offsets = self->depth_offsets,
        .second = self->panels + patch->column * self->points * self->inputs,
        .rows = tiles,
        .depth = self->inputs,
        .ahead_step = pm_ahead_step(self->isa, tiles, 4 * self->inputs, self->inputs),
        .finish = {.out_pitch = self->block_columns},
    };
    for (int64_t column = 0; column < patch->columns; column += panel) {
        work.columns = pm_min(panel, pm_round_up(patch->columns - column, self->isa->lanes));
        for (int64_t point = 0; point < self->points; point++) {
            const float *next = work.second + self->inputs * work.columns;
            work.first = (const char *)(inputs + point * self->input_stride);
            work.finish.out = outputs + point * self->output_stride + column;
            work.ahead = (uintptr_t)next;
            self->isa->float_product(&work);
            work.second = next;
        }
    }
}

// `patch` has the tile's counters, and keeps them.
static void finish_tile(const winograd *self, pm_patch *patch, const float *from)
{
    const pm_epilogue *epilogue = &self->epilogue;
    int64_t *line = &patch->counters[self->line_loop], *pixel = &patch->counters[self->pixel_loop];
    const int64_t top = *line, height = pm_min(self->size, self->height - top);
    patch->row = *pixel;
    patch->rows = pm_min(self->size, self->width - *pixel);
    *pixel = 0;

    pm_finish lines[MOST_SIDE];
    pm_epilogue_begin(epilogue, patch, &lines[0]);
    for (int64_t y = 1; y < height; y++) {
        lines[y] = lines[y - 1];
        lines[y].out += epilogue->store ? epilogue->store->at.stride[self->line_loop]
                                        : self->size * lines[0].out_pitch;
        if (epilogue->bias)
            lines[y].bias += epilogue->bias->at.stride[self->line_loop];
        if (epilogue->residual)
            lines[y].residual += epilogue->residual->at.stride[self->line_loop];
    }
    self->transforms->output(lines, height, patch->rows, from, self->output_stride, patch->columns);
    for (int64_t y = 0; !epilogue->store && y < height; y++) {
        *line = top + y;
        pm_epilogue_end(epilogue, patch, &lines[y]);
    }
    *line = top;
    *pixel = patch->row;
}

static void run_unit(const winograd *self, pm_patch *patch, int64_t unit)
{
    float *inputs = (float *)(void *)(patch->scratch + self->epilogue.scratch_bytes);
    float *outputs = inputs + self->points * self->input_stride;
    const pm_interval share = pm_task_share((size_t)(unit / self->column_parts), self->blocks,
                                            pm_ceil_div(self->tile_count, PM_TILE_ROWS));
    const int64_t first = share.first * PM_TILE_ROWS;
    const int64_t tiles = pm_min(share.end * PM_TILE_ROWS, self->tile_count) - first;
    pm_walk_seek(&self->tiles, first, patch->counters);
    for (int64_t t = 0; t < tiles; t++, pm_walk_next(&self->tiles, patch->counters))
        transform_tile(self, patch, inputs + t * self->input_pitch);

    pm_interval blocks = pm_task_share((size_t)(unit % self->column_parts), self->column_parts,
                                       pm_ceil_div(self->outputs, self->block_columns));
    for (int64_t block = blocks.first; block < blocks.end; block++) {
        patch->column = block * self->block_columns;
        patch->columns = pm_min(self->block_columns, self->outputs - patch->column);
        multiply_points(self, patch, tiles, inputs, outputs);
        pm_walk_seek(&self->tiles, first, patch->counters);
        for (int64_t t = 0; t < tiles; t++, pm_walk_next(&self->tiles, patch->counters))
            finish_tile(self, patch, outputs + t * self->block_columns);
    }
}

static void run_task(void *context, size_t task, size_t worker)
{
    const winograd_call *call = context;
    pm_patch patch = {call->machine->buffers, pm_worker_scratch(call->machine, worker)};
    pm_interval share = pm_task_share(task, call->self->tasks, call->self->units);
    for (int64_t unit = share.first; unit < share.end; unit++)
        run_unit(call->self, &patch, unit);
}

static void run_winograd(const pm_job *job, const pm_machine *machine)
{
    winograd_call call = {(const winograd *)job, machine};
    pm_staged_fill(&call.self->input, machine);
    pm_parallel_for(machine->pool, (size_t)call.self->tasks, run_task, &call);
}

static void arrange_filters(const pm_arrangement *arrangement, float *const *panels, int64_t width,
                            char *to)
{
    const winograd *self = arrangement->context;
    const int64_t count = self->inputs * width;
    self->transforms->filter((float *)(void *)to, count, panels[0], count, count);
}

static bool taps_follow_pixels(const pm_linear *linear, int line_loop)
{
    const int64_t *stride = linear->stride + line_loop;
    return stride[0] == stride[3] && stride[1] == stride[4];
}

// Loops (..., line, pixel | output | 3, 3, input), where a tap moves the operand as a pixel does.
static bool match(const pm_job_source *source)
{
    const pm_kernel *kernel = source->kernel;
    const int count = kernel->loop_count, line_loop = count - 6;
    if (kernel->kind != PM_KERNEL_CONTRACT || line_loop < 0 || kernel->loops[0].role != PM_LOOP_M ||
        pm_last_loop(kernel, PM_LOOP_M) != count - 5 ||
        pm_last_loop(kernel, PM_LOOP_N) != count - 4 || kernel->loops[count - 3].size != 3 ||
        kernel->loops[count - 2].size != 3)
        return false;
    if (kernel->narrow && source->isa->half_unit.on_matrices)
        return false;
    // Weights that are computed from something smaller should not grow fourfold.
    const pm_step *anchor = &kernel->steps[kernel->anchor];
    if (!pm_is_single(anchor->type) || !pm_second_is_constant(source) ||
        kernel->steps[anchor->args[1]].kind != PM_STEP_LOAD)
        return false;
    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(kernel, anchor->args[0], -1, needed);
    pm_linears linears;
    pm_list_linears(kernel, needed, &linears);
    for (int i = 0; i < linears.count; i++) {
        if (!taps_follow_pixels(linears.items[i], line_loop))
            return false;
    }
    return true;
}

// The tile size with the least estimated time, or 0 if plain products are as good.
static int64_t choose_size(const pm_job_source *source, const winograd *self)
{
    const double lanes = source->isa->lanes, inputs = (double)self->inputs;
    const double outputs = (double)pm_round_up(self->outputs, source->isa->lanes);
    const double pixels = (double)pm_role_size(source->kernel, PM_LOOP_M);
    const double images = pixels / (double)(self->height * self->width);
    // Two multiplications of vectors a cycle; weights stream from memory at about 5 bytes a cycle.
    const double product = inputs * outputs / lanes / 2, weights = inputs * outputs * 4 / 5;
    double least = 0.85 * 9 * fmax(pixels * product, weights);
    int64_t best = 0;
    for (int64_t size = 2; size <= 4; size += 2) {
        double tiles =
            images * (double)(pm_ceil_div(self->height, size) * pm_ceil_div(self->width, size));
        double transforms = 4 * (inputs + outputs) / lanes + 12;
        double cycles = (double)((size + 2) * (size + 2)) *
                        (fmax(tiles * product, weights) + 0.25 * weights + tiles * transforms);
        if (cycles < least) {
            least = cycles;
            best = size;
        }
    }
    return best;
}

static pumice_status plan_input(const pm_job_source *source, winograd *self)
{
    const pm_kernel *kernel = source->kernel;
    const int first = kernel->steps[kernel->anchor].args[0], input_loop = kernel->loop_count - 1;
    const pm_access *load = kernel->steps[first].access;
    bool in_place = pm_is_plain_load(source, first, true) && load->at.stride[input_loop] == 1 &&
                    load->fill.f == 0;
    for (int b = 0; in_place && b < load->bound_count; b++) {
        const int64_t *stride = load->bounds[b].at.stride;
        in_place = !stride[input_loop] && !(stride[self->line_loop] && stride[self->pixel_loop]);
    }
    if (!in_place)
        return pm_stage(source, first, PM_STAGED_FLOATS, input_loop, self->live, &self->input);
    self->input = (pm_staged){load->buffer, load->at};
    self->bound_count = load->bound_count;
    self->bounds = load->bounds;
    self->live[first] = true;
    return PUMICE_OK;
}

static void plan_blocks(const pm_job_source *source, winograd *self)
{
    self->tiles = pm_walk_of(source->kernel, pm_role_loops(source->kernel, PM_LOOP_M));
    self->tiles.levels[self->line_loop].block = self->size;
    self->tiles.levels[self->pixel_loop].block = self->size;
    self->tile_count = pm_walk_blocks(&self->tiles);
    self->block_columns = pm_max(BLOCK_COLUMNS, self->isa->panel_columns);
    self->input_pitch = pm_round_up(self->inputs, self->isa->lanes);

    int64_t wanted =
        pm_max(FEWEST_BLOCK_TILES, BLOCK_BYTES / (4 * self->points * self->input_pitch));
    int64_t blocks = pm_max(1, self->tile_count / pm_min(wanted, PM_MOST_PRODUCT_ROWS / 2));
    // This keeps two thirds of them, so a block has no more tiles than a product may have rows.
    if (blocks > 2 * source->threads)
        blocks -= blocks % source->threads;
    self->blocks = blocks;
    self->block_tiles = pm_round_up(pm_ceil_div(self->tile_count, blocks), PM_TILE_ROWS);
    self->input_stride = self->block_tiles * self->input_pitch + SKEW;
    self->output_stride = self->block_tiles * self->block_columns + SKEW;
    for (int64_t t = 0; t < self->block_tiles; t++)
        self->row_offsets[t] = 4 * t * self->input_pitch;

    // Each part of the columns repeats the input transform, so there are only as many as it takes
    // to keep the threads even.
    int64_t column_blocks = pm_ceil_div(self->outputs, self->block_columns);
    bool uneven = blocks % source->threads != 0 && blocks < 4 * source->threads;
    self->column_parts = uneven ? pm_min(column_blocks, source->threads) : 1;
    self->units = blocks * self->column_parts;
    double cycles = pm_iterations(source->kernel, UINT32_MAX) / self->isa->lanes / 4;
    self->tasks = pm_task_count(source, cycles, self->units);
    if (self->tasks == 1) {
        self->column_parts = 1;
        self->units = blocks;
    }
}

static pumice_status plan(const pm_job_source *source, winograd *self)
{
    const pm_kernel *kernel = source->kernel;
    self->side = self->size + 2;
    self->points = self->side * self->side;
    self->transforms = self->size == 2 ? &self->isa->winograd_2 : &self->isa->winograd_4;
    plan_blocks(source, self);

    int64_t *offsets = PM_NEW(source->arena, int64_t, (size_t)self->inputs);
    self->zeros = PM_NEW(source->arena, float, (size_t)self->inputs);
    pm_arrangement arrangement = {
        .name = "winograd",
        .variety = self->size,
        .packer_count = 1,
        .column_bytes = 4 * self->points * self->inputs,
        .arrange = arrange_filters,
        .context = self,
    };
    if (!offsets || !self->zeros ||
        !pm_packer_compile(source, kernel->steps[kernel->anchor].args[1], arrangement.packers) ||
        !pm_epilogue_compile(source, UINT32_C(1) << self->pixel_loop,
                             pm_role_loops(kernel, PM_LOOP_N), self->size * self->size,
                             self->block_columns, self->live, &self->epilogue))
        return pm_out_of_memory(source->err);
    for (int64_t k = 0; k < self->inputs; k++)
        offsets[k] = 4 * k;
    self->depth_offsets = offsets;
    const char *panels = NULL;
    PM_TRY(pm_hold_panels(source, &arrangement, &panels));
    self->panels = (const float *)(const void *)panels;

    size_t bytes = self->epilogue.scratch_bytes +
                   (size_t)(4 * self->points * (self->input_stride + self->output_stride));
    self->job =
        (pm_job){run_winograd, self->size == 2 ? "winograd 2x2" : "winograd 4x4", self->input.bytes,
                 pm_larger(bytes, pm_staged_worker_bytes(&self->input)), self->live};
    return PUMICE_OK;
}

pumice_status pm_compile_winograd(const pm_job_source *source, pm_job **out)
{
    if (!match(source))
        return PUMICE_OK;
    const int count = source->kernel->loop_count;
    const pm_loop *loops = source->kernel->loops + count - 6;
    winograd found = {
        .isa = source->isa,
        .loop_count = count,
        .line_loop = count - 6,
        .pixel_loop = count - 5,
        .height = loops[0].size,
        .width = loops[1].size,
        .outputs = loops[2].size,
        .inputs = loops[5].size,
    };
    found.size = choose_size(source, &found);
    if (found.size == 0)
        return PUMICE_OK;
    winograd *self = pm_arena_copy(source->arena, &found, sizeof(found));
    if (!self)
        return pm_out_of_memory(source->err);
    PM_TRY(plan_input(source, self));
    // Staging may have joined the taps to other loops.
    if (!taps_follow_pixels(&self->input.at, self->line_loop))
        return PUMICE_OK;
    PM_TRY(plan(source, self));
    *out = &self->job;
    return PUMICE_OK;
}
