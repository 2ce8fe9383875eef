#include "vulkan/tuning/race.h"

#include <math.h>

#include "base/integers.h"
#include "vulkan/device/image.h"

enum {
    LONGEST_CHAIN = 16,
    LARGEST_RING = 128 << 20, // well above any GPU's cache
    // 1.0 twice as float16, and 0.0078 as float32. Indices are clamped, so any integer will do.
    ORDINARY_WORD = 0x3C003C00,
};

// A chain should last this long, so that the timestamps' own cost is lost in it.
static const double chain_microseconds = 250;

// After each round, a candidate stays if it is within `ratio` of the best, or within `slack`
// microseconds. The first round pays for every first use, and so tells little.
static const struct {
    double ratio, slack;
} rounds[] = {{4, 500}, {1.6, 1}, {1.25, 0}, {1.1, 0}, {1.05, 0}, {1, 0}};

// Stands for one of the kernel's buffers.
typedef struct prop {
    int buffer;
    pm_vk_slice *slice;
    pm_vk_image image;
    pm_vk_place place;
} prop;

typedef struct race {
    pm_vk_track *track;
    pm_vk_device *device;
    pm_arena scratch;
    pm_vk_candidate *candidates;
    size_t count;

    PM_LIST(prop) props;
    pm_vk_slice *parameters;
    VkDescriptorPool descriptors;
    pm_vk_dispatch *dispatches; // LONGEST_CHAIN for each entrant

    size_t entrants[PM_VK_MAX_VARIANTS], entrant_count; // the candidates that were built
    size_t running[PM_VK_MAX_VARIANTS], running_count;  // the entrants that are still in
    int chain;
    // A kernel with twins is timed as it will run: so many at a time. They then write the same
    // values to the same place, which is harmless, but a hazard to the validation layer.
    int abreast;
} race;

static bool is_in_ring(const pm_vk_context *context, const pm_vk_binding *binding)
{
    return binding->kind == PM_VK_STORAGE_BUFFER &&
           context->program->buffers[binding->buffer].kind == PM_BUFFER_CONSTANT;
}

static uint64_t ring_bytes(const pm_vk_candidates *all)
{
    const pm_program *program = all->context->program;
    int64_t bytes = 0;
    for (const pm_buffer *b = program->buffers; b < program->buffers + program->buffer_count; b++)
        if (b->kind == PM_BUFFER_CONSTANT)
            bytes = pm_min(bytes + (int64_t)pm_type_bytes(b->storage, b->count), LARGEST_RING);

    for (size_t at = 0; at < all->count; at++) {
        const pm_vk_candidate *c = &all->items[at];
        for (int i = 0; i < c->shader.binding_count; i++) {
            const pm_vk_binding *binding = &c->shader.bindings[i];
            if (is_in_ring(all->context, binding))
                bytes = pm_max(
                    bytes, (int64_t)pm_vk_constant_bytes(all->context, c->choice->kernel, binding));
        }
    }
    return (uint64_t)bytes;
}

static void record_ring(void *context, VkCommandBuffer buffer)
{
    const pm_vk_track *track = context;
    pm_vk_fill(track->watch.commands->device, buffer,
               pm_vk_place_in(track->ring, 0, track->ring->size), ORDINARY_WORD);
}

pumice_status pm_vk_track_open(pm_vk_track *track, pm_vk_commands *commands,
                               const pm_vk_candidates *all, pumice_error *err)
{
    *track = (pm_vk_track){all->context};
    PM_TRY(pm_vk_stopwatch_start(&track->watch, commands, err));
    PM_TRY(pm_vk_allocate(commands->device, PM_VK_ON_DEVICE, ring_bytes(all), &track->ring, err));
    return pm_vk_execute(commands, record_ring, track, err);
}

void pm_vk_track_close(pm_vk_track *track)
{
    pm_vk_free(track->watch.commands->device, track->ring);
    pm_vk_stopwatch_stop(&track->watch);
}

static pm_vk_place next_in_ring(pm_vk_track *track, uint64_t bytes)
{
    if (track->ring_used + pm_vk_align(bytes) > track->ring->size)
        track->ring_used = 0;
    pm_vk_place place = pm_vk_place_in(track->ring, track->ring_used, bytes);
    track->ring_used += pm_vk_align(bytes);
    return place;
}

static prop *find_prop(const race *r, int buffer)
{
    for (size_t i = 0; i < r->props.count; i++)
        if (r->props.items[i].buffer == buffer)
            return &r->props.items[i];
    return NULL;
}

static pumice_status add_prop(race *r, const pm_vk_binding *binding, pumice_error *err)
{
    const pm_vk_context *context = r->track->context;
    if (is_in_ring(context, binding) || find_prop(r, binding->buffer))
        return PUMICE_OK;
    if (!PM_PUSH(&r->scratch, &r->props, (prop){binding->buffer}))
        return pm_out_of_memory(err);

    prop *p = &r->props.items[r->props.count - 1];
    const pm_buffer *buffer = &context->program->buffers[p->buffer];
    if (binding->kind == PM_VK_STORAGE_BUFFER) {
        size_t bytes = pm_type_bytes(buffer->storage, buffer->count);
        PM_TRY(pm_vk_allocate(r->device, PM_VK_ON_DEVICE, bytes, &p->slice, err));
        p->place = pm_vk_place_in(p->slice, 0, bytes);
    } else {
        PM_TRY(pm_vk_image_init(&p->image, r->device, buffer->storage, context->images[p->buffer],
                                err));
        p->place = p->image.place;
    }
    return PUMICE_OK;
}

static void record_props(void *context, VkCommandBuffer buffer)
{
    const race *r = context;
    for (size_t i = 0; i < r->props.count; i++) {
        const prop *p = &r->props.items[i];
        if (p->slice) {
            pm_vk_fill(r->device, buffer, p->place, ORDINARY_WORD);
        } else {
            pm_vk_image_reset(r->device, buffer, &p->image);
            pm_vk_image_fill(r->device, buffer, &p->image, 1.0f);
        }
    }
}

static pumice_status prepare(race *r, pumice_error *err)
{
    size_t dispatch_count = r->entrant_count * LONGEST_CHAIN;
    r->dispatches = PM_NEW(&r->scratch, pm_vk_dispatch, dispatch_count);
    if (!r->dispatches)
        return pm_out_of_memory(err);
    for (size_t e = 0; e < r->entrant_count; e++) {
        const pm_vk_candidate *c = &r->candidates[r->entrants[e]];
        for (int i = 0; i < c->shader.binding_count; i++)
            PM_TRY(add_prop(r, &c->shader.bindings[i], err));
        for (size_t link = 0; link < LONGEST_CHAIN; link++)
            r->dispatches[e * LONGEST_CHAIN + link] = c->dispatch;
        r->running[r->running_count++] = e;
    }
    PM_TRY(pm_vk_write_parameters(r->device, r->candidates, r->count, &r->parameters, err));
    PM_TRY(pm_vk_give_sets(r->device, r->dispatches, dispatch_count, &r->descriptors, err));
    return pm_vk_execute(r->track->watch.commands, record_props, r, err);
}

static void write_link(race *r, size_t entrant, int link)
{
    const pm_vk_context *context = r->track->context;
    const pm_vk_candidate *c = &r->candidates[r->entrants[entrant]];
    pm_vk_place in_ring[PM_VK_MAX_BINDINGS];
    const pm_vk_place *places[PM_VK_MAX_BINDINGS + 1];
    for (int i = 0; i < c->shader.binding_count; i++) {
        const pm_vk_binding *binding = &c->shader.bindings[i];
        if (is_in_ring(context, binding)) {
            in_ring[i] =
                next_in_ring(r->track, pm_vk_constant_bytes(context, c->choice->kernel, binding));
            places[i] = &in_ring[i];
        } else {
            places[i] = &find_prop(r, binding->buffer)->place;
        }
    }
    places[c->shader.binding_count] = &c->parameters;
    pm_vk_write_set(r->device, &r->dispatches[entrant * LONGEST_CHAIN + link], places);
}

// Of a dispatch that has several parts, the first stands for all.
static void record_chain(void *context, size_t lap, VkCommandBuffer buffer)
{
    const race *r = context;
    for (int link = 0; link < r->chain; link++) {
        pm_vk_record_dispatch(r->device, buffer,
                              &r->dispatches[r->running[lap] * LONGEST_CHAIN + link], 0);
        if ((link + 1) % r->abreast == 0 || link + 1 == r->chain)
            pm_vk_barrier(r->device, buffer, PM_VK_KERNELS, PM_VK_KERNELS);
    }
}

static double chain_work(void *context, size_t lap)
{
    const race *r = context;
    return r->dispatches[r->running[lap] * LONGEST_CHAIN].work * r->chain;
}

// Times all that are still in, back to back, so that a drifting clock treats them alike.
static pumice_status run_round(race *r, size_t round, double *microseconds, pumice_error *err)
{
    for (size_t i = 0; i < r->running_count; i++)
        for (int link = 0; link < r->chain; link++)
            write_link(r, r->running[i], link);
    double times[PM_VK_MAX_VARIANTS];
    pm_vk_laps laps = {r->running_count, record_chain, chain_work, r};
    PM_TRY(pm_vk_time_laps(&r->track->watch, &laps, times, err));

    double best = INFINITY;
    for (size_t i = 0; i < r->running_count; i++) {
        double *time = &microseconds[r->entrants[r->running[i]]];
        *time =
            fmin(*time, times[i] / r->chain * r->dispatches[r->running[i] * LONGEST_CHAIN].parts);
        best = fmin(best, *time);
    }

    // The order turns round, since the first lap of a submission starts cold.
    size_t kept[PM_VK_MAX_VARIANTS], kept_count = 0;
    for (size_t i = r->running_count; i-- > 0;)
        if (microseconds[r->entrants[r->running[i]]] <=
            best * rounds[round].ratio + rounds[round].slack)
            kept[kept_count++] = r->running[i];
    for (r->running_count = 0; r->running_count < kept_count; r->running_count++)
        r->running[r->running_count] = kept[r->running_count];
    r->chain = (int)fmax(1, fmin(ceil(chain_microseconds / best), LONGEST_CHAIN));
    r->chain = (int)pm_max(r->chain / r->abreast, 1) * r->abreast;
    return PUMICE_OK;
}

static pumice_status run_race(race *r, double *microseconds, pumice_error *err)
{
    for (size_t i = 0; i < r->count; i++) {
        microseconds[i] = INFINITY;
        if (r->candidates[i].pipeline->handle)
            r->entrants[r->entrant_count++] = i;
    }
    if (r->entrant_count == 0)
        return PUMICE_OK;
    PM_TRY(prepare(r, err));
    for (size_t round = 0; round < PM_COUNT(rounds) && (round < 3 || r->running_count > 1); round++)
        PM_TRY(run_round(r, round, microseconds, err));
    return PUMICE_OK;
}

pumice_status pm_vk_race(pm_vk_track *track, pm_vk_candidate *candidates, size_t count,
                         double *microseconds, pumice_error *err)
{
    pm_vk_device *device = track->watch.commands->device;
    race r = {
        .track = track,
        .device = device,
        .scratch = pm_arena_make(&device->allocator),
        .candidates = candidates,
        .count = count,
        .chain = 1,
        .abreast = device->options.testing.validate ? 1 : candidates->choice->kernel->twins + 1,
    };
    pumice_status status = run_race(&r, microseconds, err);

    device->vk->DestroyDescriptorPool(device->handle, r.descriptors, NULL);
    pm_vk_free(device, r.parameters);
    for (size_t i = 0; i < r.props.count; i++) {
        pm_vk_free(device, r.props.items[i].slice);
        pm_vk_image_destroy(&r.props.items[i].image, device);
    }
    pm_arena_release(&r.scratch);
    return status;
}
