// The job for depthwise convolution and pooling. A line of pixels is cut into runs that have the
// same taps inside the image, so padding costs nothing.
#include <math.h>

#include "base/error.h"
#include "base/integers.h"
#include "cpu/jobs/codes.h"
#include "cpu/jobs/epilogue.h"
#include "cpu/jobs/panels.h"
#include "cpu/jobs/ranges.h"

enum {
    PATCH_ELEMENTS = 2048, // for the epilogue's formula
    FEWEST_CHANNELS = 3,
    MOST_CHANNELS = 8192, // more are better cut into blocks
};

typedef struct window {
    pm_job job;
    void (*reduce)(const pm_window_run *run);
    int loop_count, pixel_loop; // the second may be -1
    pm_walk lines;
    int64_t line_count, tasks, pixels, channels, patch_pixels;

    pm_staged input;
    pm_codes codes;      // for bytes
    int weights_buffer;  // or -1
    const float *packed; // in place of that buffer
    pm_linear weights_at;
    int bound_count;
    const pm_bound *bounds;
    int64_t tap_count;
    pm_tap *taps;
    int64_t *tap_positions; // [bound][tap]: how far each moves a bound
    int64_t lowest[PM_MAX_BOUNDS], highest[PM_MAX_BOUNDS]; // of those

    pm_sliding_function *slide; // or NULL
    int64_t span, stride;       // of that

    pm_epilogue epilogue;
    bool live[PM_MAX_STEPS];
} window;

typedef struct window_call {
    const window *self;
    const pm_machine *machine;
} window_call;

// Lists the taps that are inside at `pixel`, and gives how many of at most `most` pixels share
// them.
static int64_t find_run(const window *self, const int64_t *starts, int64_t pixel, int64_t most,
                        pm_tap *room, pm_window_run *run)
{
    run->taps = self->taps;
    run->tap_count = self->tap_count;
    int64_t at[PM_MAX_BOUNDS];
    int failing[PM_MAX_BOUNDS], failing_count = 0;
    for (int b = 0; b < self->bound_count; b++) {
        int64_t stride = pm_stride(&self->bounds[b].at, self->pixel_loop);
        int64_t slack = self->bounds[b].limit - (self->highest[b] - self->lowest[b]);
        at[b] = starts[b] + pixel * stride;
        if (at[b] + self->lowest[b] < 0 || at[b] + self->lowest[b] >= slack) {
            failing[failing_count++] = b;
            most = stride ? 1 : most;
        } else if (stride) {
            most =
                pm_narrow_interval((pm_interval){0, most}, at[b] + self->lowest[b], stride, slack)
                    .end;
        }
    }
    if (failing_count == 0)
        return most;
    int64_t count = 0;
    for (int64_t t = 0; t < self->tap_count; t++) {
        bool inside = true;
        for (int i = 0; i < failing_count; i++) {
            int b = failing[i];
            inside &= (uint64_t)(at[b] + self->tap_positions[b * self->tap_count + t]) <
                      (uint64_t)self->bounds[b].limit;
        }
        room[count] = self->taps[t];
        count += inside;
    }
    run->taps = room;
    run->tap_count = count;
    return most;
}

// `run` has no taps and no finish yet. False, with nothing done, if there is too much padding.
static bool slide_line(const window *self, const int64_t *starts, pm_window_run run,
                       pm_patch *patch)
{
    const int last = self->loop_count - 1;
    const int64_t column_count = (self->pixels - 1) * self->stride + self->span;
    pm_interval columns = {0, column_count};
    for (int b = 0; b < self->bound_count; b++) {
        const pm_bound *bound = &self->bounds[b];
        if (bound->at.stride[last])
            columns = pm_narrow_interval(columns, starts[b], bound->at.stride[last], bound->limit);
    }
    if (pm_max(columns.first, column_count - columns.end) > self->span / 2)
        return false;
    pm_tap rows[PM_MOST_TAPS];
    run.taps = rows;
    for (int64_t t = 0; t < self->tap_count; t += self->span) {
        bool inside = true;
        for (int b = 0; b < self->bound_count; b++)
            inside &= self->bounds[b].at.stride[last] ||
                      (uint64_t)(starts[b] + self->tap_positions[b * self->tap_count + t]) <
                          (uint64_t)self->bounds[b].limit;
        rows[run.tap_count] = self->taps[t];
        run.tap_count += inside;
    }
    pm_sliding_run line = {run, self->input.at.stride[last], self->weights_at.stride[last]};
    for (int64_t next = 0; next < self->pixels; next += self->patch_pixels) {
        patch->row = pm_min(next, self->pixels - PM_FEWEST_SLIDING_PIXELS);
        line.run.pixels = patch->rows = pm_min(self->patch_pixels, self->pixels - patch->row);
        line.run.input_at = run.input_at + patch->row * run.input_pitch;
        pm_epilogue_begin(&self->epilogue, patch, &line.run.finish);
        line.first_column = columns.first - patch->row * self->stride;
        line.end_column = columns.end - patch->row * self->stride;
        self->slide(&line);
        pm_epilogue_end(&self->epilogue, patch, &line.run.finish);
    }
    return true;
}

static void run_line(const window *self, pm_patch *patch)
{
    int64_t starts[PM_MAX_BOUNDS];
    for (int b = 0; b < self->bound_count; b++)
        starts[b] = pm_linear_at(&self->bounds[b].at, patch->counters, self->loop_count);
    const int64_t line_at = pm_linear_at(&self->input.at, patch->counters, self->loop_count);
    pm_window_run run = {
        .input = patch->buffers[self->input.buffer],
        .zero = pm_codes_zero(&self->codes, patch->buffers),
        .input_pitch = pm_stride(&self->input.at, self->pixel_loop),
        .channels = self->channels,
    };
    run.weights = self->weights_buffer < 0 ? self->packed : patch->buffers[self->weights_buffer];
    if (run.weights)
        run.weights += pm_linear_at(&self->weights_at, patch->counters, self->loop_count);
    run.input_at = line_at;
    if (self->slide && slide_line(self, starts, run, patch))
        return;
    pm_tap room[PM_MOST_TAPS];
    for (patch->row = 0; patch->row < self->pixels; patch->row += patch->rows) {
        patch->rows = pm_min(self->patch_pixels, self->pixels - patch->row);
        pm_finish finish;
        pm_epilogue_begin(&self->epilogue, patch, &finish);
        for (int64_t done = 0; done < patch->rows; done += run.pixels) {
            run.pixels = find_run(self, starts, patch->row + done, patch->rows - done, room, &run);
            run.input_at = line_at + (patch->row + done) * run.input_pitch;
            run.finish = pm_finish_from_row(finish, done);
            self->reduce(&run);
        }
        pm_epilogue_end(&self->epilogue, patch, &finish);
    }
}

static void run_task(void *context, size_t task, size_t worker)
{
    const window_call *call = context;
    const window *self = call->self;
    pm_patch patch = {call->machine->buffers, pm_worker_scratch(call->machine, worker),
                      .columns = self->channels};
    pm_interval share = pm_task_share(task, self->tasks, self->line_count);
    pm_walk_seek(&self->lines, share.first, patch.counters);
    for (int64_t line = share.first; line < share.end; line++) {
        run_line(self, &patch);
        pm_walk_next(&self->lines, patch.counters);
    }
}

static void run_window(const pm_job *job, const pm_machine *machine)
{
    window_call call = {(const window *)job, machine};
    pm_staged_fill(&call.self->input, machine);
    pm_parallel_for(machine->pool, (size_t)call.self->tasks, run_task, &call);
}

// What a kernel has to be for this job.
typedef struct shape {
    pm_window_kind kind;
    int input, weights; // steps; the second may be -1
    int channel_loop, pixel_loop;
    bool in_place; // the input is a load whose failing taps can be left out
    pm_codes codes;
} shape;

static bool is_one_reduction(const pm_kernel *kernel)
{
    if (kernel->kind != PM_KERNEL_ROWS || pm_last_loop(kernel, PM_LOOP_OUTER) < 0 ||
        (pm_store_loops(kernel) & pm_role_loops(kernel, PM_LOOP_INNER)))
        return false;
    for (int s = 0; s < kernel->anchor; s++) {
        if (kernel->steps[s].kind == PM_STEP_REDUCE)
            return false;
    }
    int64_t taps = pm_role_size(kernel, PM_LOOP_INNER);
    return taps > 1 && taps <= PM_MOST_TAPS;
}

static bool has_channel_bound(const pm_access *load, int channel_loop)
{
    for (int b = 0; b < load->bound_count; b++) {
        if (load->bounds[b].at.stride[channel_loop] != 0)
            return true;
    }
    return false;
}

static bool reads_in_place(const pm_job_source *source, const shape *found)
{
    const pm_step *reduction = &source->kernel->steps[source->kernel->anchor];
    const pm_access *load = source->kernel->steps[found->input].access;
    if (!pm_is_plain_load(source, found->input, true) ||
        load->at.stride[found->channel_loop] != 1 || has_channel_bound(load, found->channel_loop))
        return false;
    return load->bound_count == 0 ||
           load->fill.f == pm_op_identity(reduction->op, reduction->type).f;
}

// Takes `weights` if its loads are contiguous along some outer loop, which is then the channels.
static bool match_weights(const pm_job_source *source, int weights, shape *found)
{
    const pm_kernel *kernel = source->kernel;
    if (!pm_is_plain_load(source, weights, false))
        return false;
    const pm_linear *at = &kernel->steps[weights].access->at;
    found->weights = weights;
    found->channel_loop = found->pixel_loop = -1;
    for (int l = 0; l <= pm_last_loop(kernel, PM_LOOP_OUTER); l++) {
        if (at->stride[l] == 1)
            found->channel_loop = l;
        else if (at->stride[l] == 0)
            found->pixel_loop = l;
    }
    return found->channel_loop >= 0 && found->pixel_loop >= 0;
}

// Bytes times constants, whose sums are small enough for floats to hold.
static pumice_status match_bytes(const pm_job_source *source, shape *found, bool *matches)
{
    const pm_kernel *kernel = source->kernel;
    const pm_step *reduction = &kernel->steps[kernel->anchor];
    const pm_step *terms = &kernel->steps[reduction->args[0]];
    if (reduction->op != PM_OP_ADD || terms->kind != PM_STEP_MAP || terms->op != PM_OP_MUL ||
        !pm_step_is_constant(source, terms->args[1]))
        return PUMICE_OK;
    *found = (shape){PM_WINDOW_WEIGHTED_BYTES, terms->args[0], terms->args[1], -1, -1};
    for (int l = 0; l <= pm_last_loop(kernel, PM_LOOP_OUTER); l++)
        *(kernel->steps[found->weights].loops >> l & 1 ? &found->channel_loop
                                                       : &found->pixel_loop) = l;
    if (found->channel_loop < 0 || !pm_match_codes(source, found->input, &found->codes))
        return PUMICE_OK;
    found->in_place =
        found->codes.pads_with_zero &&
        pm_codes_are_in_place(source, &found->codes, found->channel_loop) &&
        !has_channel_bound(kernel->steps[found->codes.load].access, found->channel_loop);
    pm_range range;
    PM_TRY(pm_step_range(source, found->weights, &range));
    const double largest_term = UINT8_MAX * fmax(-range.low, range.high);
    *matches = largest_term * (double)pm_role_size(kernel, PM_LOOP_INNER) <= 0x1p24;
    return PUMICE_OK;
}

static bool match_floats(const pm_job_source *source, shape *found)
{
    const pm_kernel *kernel = source->kernel;
    const pm_step *reduction = &kernel->steps[kernel->anchor];
    const pm_step *terms = &kernel->steps[reduction->args[0]];
    if (reduction->op != PM_OP_ADD && reduction->op != PM_OP_MAX)
        return false;
    int side =
        reduction->op == PM_OP_ADD && terms->kind == PM_STEP_MAP && terms->op == PM_OP_MUL ? 1 : -1;
    while (side >= 0 && !match_weights(source, terms->args[side], found))
        side--;
    if (side >= 0) {
        found->kind = PM_WINDOW_WEIGHTED_SUM;
        found->input = terms->args[!side];
    } else {
        int last = pm_last_loop(kernel, PM_LOOP_OUTER);
        *found = (shape){reduction->op == PM_OP_ADD ? PM_WINDOW_SUM : PM_WINDOW_MAX,
                         reduction->args[0], -1, last, last - 1};
    }
    found->in_place = reads_in_place(source, found);
    return true;
}

// Staging pays when windows overlap.
static bool is_worthwhile(const pm_kernel *kernel, const shape *found)
{
    int64_t channels = kernel->loops[found->channel_loop].size;
    return channels >= FEWEST_CHANNELS && channels <= MOST_CHANNELS &&
           (found->in_place || pm_staged_count(kernel, found->input, found->channel_loop) <
                                   0.7 * pm_iterations(kernel, UINT32_MAX));
}

static bool list_taps(const pm_job_source *source, window *self)
{
    const pm_walk walk = pm_walk_of(source->kernel, pm_role_loops(source->kernel, PM_LOOP_INNER));
    const int64_t count = self->tap_count = pm_walk_blocks(&walk);
    self->taps = PM_NEW(source->arena, pm_tap, (size_t)count);
    self->tap_positions = PM_NEW(source->arena, int64_t, (size_t)(count * self->bound_count));
    if (!self->taps || !self->tap_positions)
        return false;
    int64_t inputs[PM_MOST_TAPS], weights[PM_MOST_TAPS];
    pm_walk_offsets(&walk, &self->input.at, 1, 0, count, inputs);
    pm_walk_offsets(&walk, &self->weights_at, 1, 0, count, weights);
    for (int64_t t = 0; t < count; t++)
        self->taps[t] = (pm_tap){inputs[t], weights[t]};
    for (int b = 0; b < self->bound_count; b++) {
        int64_t *positions = self->tap_positions + b * count;
        pm_walk_offsets(&walk, &self->bounds[b].at, 1, 0, count, positions);
        for (int64_t t = 0; t < count; t++) {
            self->lowest[b] = pm_min(self->lowest[b], positions[t]);
            self->highest[b] = pm_max(self->highest[b], positions[t]);
        }
    }
    return true;
}

static pumice_status plan_input(const pm_job_source *source, const shape *found, window *self)
{
    const bool bytes = found->kind == PM_WINDOW_WEIGHTED_BYTES;
    self->codes = found->codes;
    if (!found->in_place && bytes)
        return pm_stage_codes(source, &self->codes, found->channel_loop, self->live, &self->input);
    if (!found->in_place)
        return pm_stage(source, found->input, PM_STAGED_FLOATS, found->channel_loop, self->live,
                        &self->input);
    const pm_access *load = source->kernel->steps[bytes ? self->codes.load : found->input].access;
    self->input = (pm_staged){load->buffer, load->at};
    self->bound_count = load->bound_count;
    self->bounds = load->bounds;
    pm_mark_needed(source->kernel, found->input, -1, self->live);
    return PUMICE_OK;
}

static void arrange_as_floats(const pm_arrangement *self, float *const *panels, int64_t width,
                              char *to)
{
    pm_convert(to, PUMICE_FLOAT32, panels[0], PUMICE_INT32, width * self->packers[0].depth_count);
}

static pumice_status plan_weights(const pm_job_source *source, const shape *found, window *self)
{
    self->weights_buffer = -1;
    if (found->kind == PM_WINDOW_WEIGHTED_SUM) {
        const pm_access *load = source->kernel->steps[found->weights].access;
        self->weights_buffer = load->buffer;
        self->weights_at = load->at;
        self->live[found->weights] = true;
    }
    if (found->kind != PM_WINDOW_WEIGHTED_BYTES)
        return PUMICE_OK;
    pm_arrangement arrangement = {"taps", .packer_count = 1, .arrange = arrange_as_floats};
    const pm_packer *packer = arrangement.packers;
    if (!pm_window_packer_compile(source, found->weights, found->channel_loop, arrangement.packers))
        return pm_out_of_memory(source->err);
    arrangement.column_bytes = 4 * packer->depth_count;
    const char *panels = NULL;
    PM_TRY(pm_hold_panels(source, &arrangement, &panels));
    self->packed = (const float *)(const void *)panels;
    self->weights_at = pm_group_offsets(packer, packer->depth_count);
    int64_t stride = packer->panel_columns;
    for (int i = packer->depth.count - 1; i >= 0; stride *= packer->depth.levels[i--].size)
        self->weights_at.stride[packer->depth.levels[i].loop] = stride;
    return PUMICE_OK;
}

// The last loop must move the input and each bound as the pixels do, and be alone in moving those.
static void plan_sliding(const pm_job_source *source, pm_window_kind kind, window *self)
{
    const int last = self->loop_count - 1;
    const int64_t pitch = self->input.at.stride[last];
    const int64_t slide = pm_stride(&self->input.at, self->pixel_loop);
    if (pitch == 0 || slide % pitch != 0 || self->pixels < PM_FEWEST_SLIDING_PIXELS ||
        self->channels < source->isa->lanes)
        return;
    self->span = source->kernel->loops[last].size;
    self->stride = slide / pitch;
    const uint32_t rows = pm_role_loops(source->kernel, PM_LOOP_INNER) & ~(UINT32_C(1) << last);
    for (int b = 0; b < self->bound_count; b++) {
        const pm_linear *at = &self->bounds[b].at;
        if (at->stride[self->pixel_loop] != self->stride * at->stride[last] ||
            (at->stride[last] && (pm_linear_loops(at) & rows)))
            return;
    }
    self->slide = source->isa->find_sliding(kind, self->span, self->stride);
}

pumice_status pm_compile_window(const pm_job_source *source, pm_job **out)
{
    const pm_kernel *kernel = source->kernel;
    if (!is_one_reduction(kernel))
        return PUMICE_OK;
    const pumice_type type = kernel->steps[kernel->anchor].type;
    shape found = {0};
    bool matches = pm_is_single(type) && match_floats(source, &found);
    if (type == PUMICE_INT32)
        PM_TRY(match_bytes(source, &found, &matches));
    if (!matches || !is_worthwhile(kernel, &found))
        return PUMICE_OK;
    window *self = PM_NEW(source->arena, window, 1);
    if (!self)
        return pm_out_of_memory(source->err);
    const uint32_t channels = UINT32_C(1) << found.channel_loop;
    const uint32_t pixels = found.pixel_loop < 0 ? 0 : UINT32_C(1) << found.pixel_loop;
    self->reduce = source->isa->windows[found.kind];
    self->loop_count = kernel->loop_count;
    self->pixel_loop = found.pixel_loop;
    self->lines = pm_walk_of(kernel, pm_role_loops(kernel, PM_LOOP_OUTER) & ~channels & ~pixels);
    self->line_count = pm_walk_blocks(&self->lines);
    self->pixels = pixels ? kernel->loops[found.pixel_loop].size : 1;
    self->channels = kernel->loops[found.channel_loop].size;
    self->tasks = pm_task_count(source, pm_iterations(kernel, UINT32_MAX) / source->isa->lanes,
                                self->line_count);

    PM_TRY(plan_input(source, &found, self));
    PM_TRY(plan_weights(source, &found, self));
    plan_sliding(source, found.kind, self);
    const int64_t tile = self->slide ? PM_SLIDING_PIXELS : 8;
    self->patch_pixels =
        pm_min(self->pixels, tile * pm_max(1, PATCH_ELEMENTS / self->channels / tile));
    if (!list_taps(source, self) ||
        !pm_epilogue_compile(source, pixels, channels, self->patch_pixels, self->channels,
                             self->live, &self->epilogue))
        return pm_out_of_memory(source->err);
    if (self->epilogue.store)
        self->patch_pixels = self->pixels;
    self->job = (pm_job){
        run_window, type == PUMICE_INT32 ? "byte window" : "window", self->input.bytes,
        pm_larger(self->epilogue.scratch_bytes, pm_staged_worker_bytes(&self->input)), self->live};
    *out = &self->job;
    return PUMICE_OK;
}
