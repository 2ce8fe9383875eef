// The job for matrix products and convolutions, on floats or on integers that fit 16 bits.
//
// A block of the second operand's panels stays in the second-level cache while the rows of the
// first pass by, and the next block is fetched meanwhile. Each sum is made in one go.
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "cpu/jobs/coded.h"
#include "cpu/jobs/codes.h"
#include "cpu/jobs/epilogue.h"
#include "cpu/jobs/quads.h"
#include "cpu/jobs/ranges.h"
#include "cpu/jobs/staging.h"

enum {
    BLOCK_BYTES = 128 * 1024, // of panels
    // Processors with a matrix unit have a larger cache, and each block copies the rows again.
    MATRIX_BLOCK_BYTES = 1024 * 1024,
    MOST_BLOCK_COLUMNS = 256,
    // Below these, copying the rows costs more than a pm_block_unit gains.
    SHALLOWEST_UNIT = 32,
    SHORTEST_RUN = 4,
    SHORTEST_STRIP = 48,
    PATCH_ELEMENTS = 1536, // for the epilogue's formula
};

typedef struct product {
    pm_job job;
    const pm_isa *isa;
    void (*multiply)(pm_product *product);
    int64_t word_elements; // 1 for floats, 2 for pairs and 4 for quads
    pm_block_unit unit;    // if `multiply` is its own
    int64_t tile_rows;
    int loop_count;
    pm_walk groups, rows;
    int64_t row_count, depth, run; // the depth in words; the last inner loop's size

    pm_staged first;
    pm_codes codes; // for quads
    const int64_t *depth_offsets;

    // The second operand is constant `panels`, or `coded`, or is packed into the shared scratch.
    pm_packer packer;
    const char *panels;
    pm_coded coded;
    int64_t column_bytes;
    pm_linear group_at; // in bytes
    int64_t packing_tasks, packed_panels;

    pm_epilogue epilogue;
    int64_t block_columns, patch_rows;
    // The work is cut into units, by group, then rows, then columns. A task takes several.
    int64_t row_parts, column_parts, units, tasks;
    bool live[PM_MAX_STEPS];
} product;

typedef struct product_call {
    const product *self;
    const pm_machine *machine;
} product_call;

// Whether the second operand's words are other than the packer's.
static bool rearranges(const product *self)
{
    return self->word_elements == 2 || self->unit.arrange;
}

static void rearrange(const product *self, char *to, const float *panel, int64_t width)
{
    if (self->unit.arrange)
        self->unit.arrange(to, panel, self->packer.depth_count, width);
    else
        pm_pair_rows(to, panel, self->packer.depth_count, width, self->run);
}

static void pack_task(void *context, size_t task, size_t worker)
{
    const product_call *call = context;
    const product *self = call->self;
    const pm_packer *packer = &self->packer;
    char *scratch = pm_worker_scratch(call->machine, worker);
    pm_interval share = pm_task_share(task, self->packing_tasks, self->packed_panels);
    for (int64_t index = share.first; index < share.end; index++) {
        int64_t group = index / pm_panel_count(packer), panel = index % pm_panel_count(packer);
        int64_t column = group * pm_padded_columns(packer) + panel * packer->panel_columns;
        char *to = call->machine->shared + self->first.bytes + column * self->column_bytes;
        float *words =
            (float *)(void *)(rearranges(self) ? scratch + packer->formula.scratch_bytes : to);
        pm_pack_panel(packer, call->machine->buffers, scratch, group, panel, words);
        if (rearranges(self))
            rearrange(self, to, words, pm_panel_width(packer, panel));
    }
}

// Multiplies these rows with the patch's columns, whose panels start at `panels`.
static void run_block(const product *self, pm_patch *patch, const char *panels, pm_interval rows)
{
    const int64_t element_bytes = 4 / self->word_elements;
    int64_t row_offsets[PM_MOST_PRODUCT_ROWS];
    pm_product work = {
        .first = (const char *)patch->buffers[self->first.buffer] +
                 element_bytes * pm_linear_at(&self->first.at, patch->counters, self->loop_count),
        .row_offsets = row_offsets,
        .depth_offsets = self->depth_offsets,
        .second = (const float *)(const void *)panels,
        .columns = patch->columns,
        .depth = self->depth,
        .panel_depth = self->column_bytes / 4,
        .zero = pm_codes_zero(&self->codes, patch->buffers),
        .run = pm_ceil_div(self->run, self->word_elements),
        .scratch = patch->scratch + self->epilogue.scratch_bytes,
        .ahead = (uintptr_t)panels + (uintptr_t)(patch->columns * self->column_bytes),
    };
    if (rows.end - rows.first > PM_TILE_ROWS)
        work.ahead_step =
            pm_ahead_step(self->isa, rows.end - rows.first, self->column_bytes, self->depth);
    pm_coded coded = self->coded;
    coded.panels = self->coded.panels ? (const uint8_t *)panels : NULL;
    if (coded.panels && self->row_count > 1) {
        float *decoded = (float *)(void *)work.scratch;
        self->isa->decode(decoded, &coded, patch->columns);
        work.second = decoded;
    }
    for (patch->row = rows.first; patch->row < rows.end; patch->row += patch->rows) {
        work.rows = patch->rows = pm_min(self->patch_rows, rows.end - patch->row);
        pm_walk_offsets(&self->rows, &self->first.at, element_bytes, patch->row, patch->rows,
                        row_offsets);
        pm_epilogue_begin(&self->epilogue, patch, &work.finish);
        if (coded.panels && self->row_count == 1)
            self->isa->coded_product(&work, &coded);
        else
            self->multiply(&work);
        pm_epilogue_end(&self->epilogue, patch, &work.finish);
    }
}

// One of `parts` of 0..size-1, cut at multiples of `unit`.
static pm_interval part_of(int64_t part, int64_t parts, int64_t size, int64_t unit)
{
    if (parts == 1)
        return (pm_interval){0, size};
    pm_interval share = pm_task_share((size_t)part, parts, pm_ceil_div(size, unit));
    return (pm_interval){share.first * unit, pm_min(size, share.end * unit)};
}

static void run_task(void *context, size_t task, size_t worker)
{
    const product_call *call = context;
    const product *self = call->self;
    const char *all_panels =
        self->panels ? self->panels : call->machine->shared + self->first.bytes;
    pm_patch patch = {call->machine->buffers, pm_worker_scratch(call->machine, worker)};
    pm_interval share = pm_task_share(task, self->tasks, self->units);
    for (int64_t unit = share.first; unit < share.end; unit++) {
        int64_t strip = unit / self->column_parts;
        pm_walk_seek(&self->groups, strip / self->row_parts, patch.counters);
        pm_interval rows =
            part_of(strip % self->row_parts, self->row_parts, self->row_count, self->tile_rows);
        pm_interval columns = part_of(unit % self->column_parts, self->column_parts,
                                      self->packer.column_count, self->isa->panel_columns);
        const char *panels =
            all_panels + pm_linear_at(&self->group_at, patch.counters, self->loop_count);
        for (patch.column = columns.first; patch.column < columns.end;
             patch.column += patch.columns) {
            patch.columns = pm_min(self->block_columns, columns.end - patch.column);
            run_block(self, &patch, panels + patch.column * self->column_bytes, rows);
        }
    }
}

static void run_product(const pm_job *job, const pm_machine *machine)
{
    product_call call = {(const product *)job, machine};
    pm_staged_fill(&call.self->first, machine);
    pm_parallel_for(machine->pool, (size_t)call.self->packing_tasks, pack_task, &call);
    pm_parallel_for(machine->pool, (size_t)call.self->tasks, run_task, &call);
}

static void arrange_words(const pm_arrangement *arrangement, float *const *panels, int64_t width,
                          char *to)
{
    rearrange(arrangement->context, to, panels[0], width);
}

static pumice_status plan_second(const pm_job_source *source, product *self)
{
    const pm_kernel *kernel = source->kernel;
    const int second = kernel->steps[kernel->anchor].args[1];
    const pm_packer *packer = &self->packer;
    self->column_bytes =
        self->unit.arrange ? 2 * pm_round_up(self->depth, 2 * PM_BLOCK_WORDS) : 4 * self->depth;
    const bool constant = pm_second_is_constant(source);
    if (constant) {
        pm_arrangement arrangement = {
            .name = self->job.variant,
            .packer_count = 1,
            .packers = {*packer},
            .column_bytes = self->column_bytes,
            .arrange = rearranges(self) ? arrange_words : NULL,
            .context = self,
        };
        PM_TRY(pm_hold_panels(source, &arrangement, &self->panels));
    }

    int64_t groups = pm_walk_blocks(&packer->groups);
    double bytes = (double)groups * (double)pm_padded_columns(packer) * (double)self->column_bytes;
    if (bytes > (double)(SIZE_MAX / 4))
        return pm_out_of_memory(source->err);
    if (!constant) {
        pm_mark_needed(kernel, second, -1, self->live);
        self->packed_panels = groups * pm_panel_count(packer);
        self->packing_tasks = pm_task_count(source, bytes / 8, self->packed_panels);
        self->job.shared_bytes = (size_t)bytes;
        self->job.worker_bytes = packer->formula.scratch_bytes;
        if (rearranges(self))
            self->job.worker_bytes += pm_panel_bytes(packer);
    }
    return PUMICE_OK;
}

static pumice_status stage_first(const pm_job_source *source, product *self, int last_loop)
{
    const pm_kernel *kernel = source->kernel;
    const int first = kernel->steps[kernel->anchor].args[0];
    if (self->word_elements == 1)
        return pm_stage(source, first, PM_STAGED_FLOATS, self->unit.multiply ? last_loop : -1,
                        self->live, &self->first);
    if (self->word_elements == 2)
        return pm_stage(source, first, PM_STAGED_SHORTS, last_loop, self->live, &self->first);
    const pm_access *load = kernel->steps[self->codes.load].access;
    if (!pm_codes_are_in_place(source, &self->codes, last_loop) || load->bound_count ||
        self->run % 4 != 0)
        return pm_stage_codes(source, &self->codes, last_loop, self->live, &self->first);
    pm_mark_needed(kernel, first, -1, self->live);
    self->first = (pm_staged){load->buffer, load->at};
    return PUMICE_OK;
}

static pumice_status plan_first(const pm_job_source *source, product *self)
{
    const pm_kernel *kernel = source->kernel;
    pm_walk depth = pm_walk_of(kernel, pm_role_loops(kernel, PM_LOOP_INNER));
    struct pm_walk_level *last = &depth.levels[depth.count - 1];
    last->block = self->word_elements;
    self->run = last->size;
    self->depth = pm_walk_blocks(&depth);
    PM_TRY(stage_first(source, self, last->loop));
    int64_t *offsets = PM_NEW(source->arena, int64_t, (size_t)self->depth);
    if (!offsets)
        return pm_out_of_memory(source->err);
    pm_walk_offsets(&depth, &self->first.at, 4 / self->word_elements, 0, self->depth, offsets);
    self->depth_offsets = offsets;
    return PUMICE_OK;
}

// The most strips that the threads can share evenly, each long enough to hide fetching the weights.
static int64_t count_strips(int64_t rows, int64_t threads)
{
    int64_t strips = pm_max(1, pm_min(threads, rows / SHORTEST_STRIP));
    while (threads % strips != 0)
        strips--;
    return strips;
}

// Other kernels share out rows too, so a thread that keeps to its rows finds them in its own cache.
// Otherwise the larger operand is cut first, and each thread reads only its part of that one.
static void plan_tasks(const pm_job_source *source, product *self)
{
    const int64_t groups = pm_walk_blocks(&self->groups), columns = self->packer.column_count;
    const int64_t tiles = pm_ceil_div(self->row_count, self->tile_rows);
    const int64_t panels = pm_panel_count(&self->packer);
    double vectors = (double)groups * (double)pm_ceil_div(columns, self->isa->lanes);
    double cycles = vectors * (double)(self->row_count + 2) * (double)(self->depth + 8) / 2;
    self->tasks = pm_task_count(source, cycles, groups * tiles * panels);
    int64_t parts = pm_ceil_div(self->tasks, groups);
    if (self->row_count >= columns && !self->coded.panels) {
        self->row_parts = pm_min(parts, tiles);
        self->column_parts = pm_min(pm_ceil_div(parts, self->row_parts), panels);
    } else {
        int64_t strips = self->coded.panels ? 1 : count_strips(self->row_count, source->threads);
        strips = pm_min(strips, parts);
        self->column_parts = pm_min(pm_ceil_div(parts, strips), panels);
        self->row_parts =
            pm_min(pm_max(strips, parts / self->column_parts / strips * strips), tiles);
    }
    self->units = groups * self->row_parts * self->column_parts;
    if (parts > 1)
        self->tasks = self->units;
}

static pumice_status plan_blocks(const pm_job_source *source, product *self)
{
    const pm_kernel *kernel = source->kernel;
    const int64_t panel = self->isa->panel_columns, panels = pm_panel_count(&self->packer);
    const int64_t fitting = (self->unit.on_matrices ? MATRIX_BLOCK_BYTES : BLOCK_BYTES) /
                            (self->unit.arrange ? self->column_bytes : 4 * self->depth);
    int64_t most = pm_max(1, pm_min(fitting, MOST_BLOCK_COLUMNS) / panel);
    self->block_columns = panel * pm_ceil_div(panels, pm_ceil_div(panels, most));
    int64_t tiles = pm_max(1, PATCH_ELEMENTS / self->block_columns / self->tile_rows);
    self->patch_rows = pm_min(tiles * self->tile_rows, PM_MOST_PRODUCT_ROWS);
    if (!pm_epilogue_compile(source, pm_role_loops(kernel, PM_LOOP_M),
                             pm_role_loops(kernel, PM_LOOP_N), self->patch_rows,
                             self->block_columns, self->live, &self->epilogue))
        return pm_out_of_memory(source->err);
    if (self->epilogue.store)
        self->patch_rows = PM_MOST_PRODUCT_ROWS;
    size_t bytes = self->epilogue.scratch_bytes;
    if (self->coded.panels && self->row_count > 1)
        bytes += (size_t)(4 * self->depth * self->block_columns);
    if (self->unit.multiply)
        bytes += (size_t)(PM_BLOCK_ROWS * pm_block_pitch(self->depth));
    self->job.worker_bytes =
        pm_larger(self->job.worker_bytes, pm_larger(bytes, pm_staged_worker_bytes(&self->first)));
    self->job.shared_bytes += self->first.bytes;
    return PUMICE_OK;
}

static pumice_status fits_pairs(const pm_job_source *source, bool *fits)
{
    const pm_step *anchor = &source->kernel->steps[source->kernel->anchor];
    *fits = anchor->type == PUMICE_INT32;
    for (int i = 0; *fits && i < 2; i++) {
        pm_range range;
        PM_TRY(pm_step_range(source, anchor->args[i], &range));
        *fits = range.low >= -INT16_MAX && range.high <= INT16_MAX;
    }
    return PUMICE_OK;
}

// Takes the unit if there is one, and if the depth, in words of the first operand, suits it.
static bool try_unit(const pm_job_source *source, const pm_block_unit *unit, product *self)
{
    const int64_t run = source->kernel->loops[pm_last_loop(source->kernel, PM_LOOP_INNER)].size;
    if (!unit->multiply || run < SHORTEST_RUN * self->word_elements ||
        self->packer.depth_count < SHALLOWEST_UNIT * self->word_elements)
        return false;
    self->unit = *unit;
    self->multiply = unit->multiply;
    self->tile_rows = PM_BLOCK_ROWS;
    return true;
}

// Weights that are stored small stay so.
static pumice_status try_narrower_floats(const pm_job_source *source, product *self)
{
    if (pm_second_is_constant(source))
        PM_TRY(pm_hold_coded(source, &self->coded));
    if (self->coded.panels) {
        self->job.variant = "coded product";
        self->panels = (const char *)self->coded.panels;
        self->column_bytes = self->coded.groups * pm_coded_group_bytes(&self->coded, 1);
    } else if (source->kernel->narrow && try_unit(source, &source->isa->half_unit, self)) {
        self->job.variant = "half product";
    }
    return PUMICE_OK;
}

// Takes quads in place of pairs if the first operand is bytes, and the second suits them.
static pumice_status try_quads(const pm_job_source *source, product *self)
{
    const pm_kernel *kernel = source->kernel;
    pm_codes codes;
    if (!self->isa->quad_product || !pm_second_is_constant(source) ||
        !pm_match_codes(source, kernel->steps[kernel->anchor].args[0], &codes))
        return PUMICE_OK;
    pm_quads quads;
    PM_TRY(pm_hold_quads(source, &self->packer, &quads));
    if (quads.panels) {
        self->job.variant = quads.doubled ? "byte product, doubled" : "byte product";
        self->multiply = quads.doubled ? self->isa->double_quad_product : self->isa->quad_product;
        self->panels = quads.panels;
        self->word_elements = 4;
        self->column_bytes = 4 * quads.panel_depth;
        self->codes = codes;
        // Plain quads are fast already, and win on a few rows or columns.
        if (self->row_count >= PM_BLOCK_ROWS / 2 &&
            self->packer.column_count >= self->isa->panel_columns &&
            try_unit(source, &source->isa->quad_unit, self))
            self->job.variant = "byte product on matrices";
    }
    return PUMICE_OK;
}

pumice_status pm_compile_product(const pm_job_source *source, pm_job **out)
{
    const pm_kernel *kernel = source->kernel;
    if (kernel->kind != PM_KERNEL_CONTRACT)
        return PUMICE_OK;
    // Packing would cost more than the one row's product.
    if (pm_role_size(kernel, PM_LOOP_M) == 1 && !pm_second_is_constant(source))
        return PUMICE_OK;
    bool pairs;
    PM_TRY(fits_pairs(source, &pairs));
    if (!pairs && !pm_is_single(kernel->steps[kernel->anchor].type))
        return PUMICE_OK;

    product *self = PM_NEW(source->arena, product, 1);
    if (!self || !pm_packer_compile(source, kernel->steps[kernel->anchor].args[1], &self->packer))
        return pm_out_of_memory(source->err);
    self->job =
        (pm_job){run_product, pairs ? "integer product" : "product", .live_steps = self->live};
    self->isa = source->isa;
    self->multiply = pairs ? self->isa->pair_product : self->isa->float_product;
    self->word_elements = pairs ? 2 : 1;
    self->loop_count = kernel->loop_count;
    self->groups = pm_walk_of(kernel, pm_role_loops(kernel, PM_LOOP_OUTER));
    self->rows = pm_walk_of(kernel, pm_role_loops(kernel, PM_LOOP_M));
    self->row_count = pm_role_size(kernel, PM_LOOP_M);
    self->tile_rows = PM_TILE_ROWS;
    PM_TRY(pairs ? try_quads(source, self) : try_narrower_floats(source, self));
    PM_TRY(plan_first(source, self));
    if (!self->panels)
        PM_TRY(plan_second(source, self));
    self->group_at = pm_group_offsets(&self->packer, self->column_bytes);
    PM_TRY(plan_blocks(source, self));
    plan_tasks(source, self);
    *out = &self->job;
    return PUMICE_OK;
}
