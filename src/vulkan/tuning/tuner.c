#include "vulkan/tuning/tuner.h"

#include <math.h>

#include "base/integers.h"
#include "vulkan/tuning/race.h"

typedef struct tuner {
    pm_vk_commands *commands;
    pm_vk_selection *selection;
    const pm_compile_options *options;
    pm_arena scratch;
    pm_vk_workers workers;
    pm_vk_candidates candidates; // by choice, then by variant
    size_t steps;                // one for building each candidate, and one for each race
} tuner;

static size_t variants_to_time(const tuner *t, const pm_vk_choice *choice)
{
    // These have one variant, and on made-up data they could outlast a watchdog.
    if (choice->tuned >= t->options->tuning || choice->kernel->procedure || choice->kernel->atomic)
        return 0;
    bool quick = t->options->tuning == PUMICE_TUNING_QUICK;
    return (size_t)pm_min(choice->variant_count, quick ? PM_VK_QUICK_VARIANTS : PM_VK_MAX_VARIANTS);
}

static void report_progress(void *user, size_t done)
{
    const tuner *t = user;
    if (t->options->progress)
        t->options->progress(t->options->progress_user, done, t->steps);
}

static pumice_status list_candidates(tuner *t, pumice_error *err)
{
    pm_vk_selection *selection = t->selection;
    size_t count = 0;
    for (size_t i = 0; i < selection->count; i++) {
        size_t variants = variants_to_time(t, &selection->choices[i]);
        count += variants;
        t->steps += variants + (variants > 0);
    }
    pm_vk_candidates *list = &t->candidates;
    list->items = PM_NEW(&t->scratch, pm_vk_candidate, count);
    if (!list->items)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < selection->count; i++)
        for (size_t v = 0; v < variants_to_time(t, &selection->choices[i]); v++)
            list->items[list->count++] = (pm_vk_candidate){&selection->choices[i], (int)v};
    return PUMICE_OK;
}

// All of them come before any is timed, since the GPU's clocks fall while it waits for a compiler.
static pumice_status build_candidates(tuner *t, pumice_error *err)
{
    pm_vk_candidates *list = &t->candidates;
    report_progress(t, 0);
    PM_TRY(pm_vk_workers_init(&t->workers, list->device, &t->scratch, err));
    PM_TRY(pm_vk_generate_candidates(list, &t->workers, err));
    PM_TRY(pm_vk_run_tasks(&t->workers, pm_vk_building_tasks(list), (pm_vk_tasks){0}, err));
    for (size_t at = 0; at < list->count; at++) {
        pm_vk_candidate *c = &list->items[at];
        pumice_status status = pm_vk_pipeline_build(list->device, c->pipeline, &c->shader, err);
        if (status != PUMICE_OK && status != PUMICE_UNSUPPORTED)
            return status;
    }
    return PUMICE_OK;
}

static pumice_status tune_choice(tuner *t, pm_vk_track *track, pm_vk_candidate *candidates,
                                 size_t count, pumice_error *err)
{
    pm_vk_device *device = t->candidates.device;
    pm_vk_choice *choice = candidates->choice;
    double times[PM_VK_MAX_VARIANTS];
    PM_TRY(pm_vk_race(track, candidates, count, times, err));

    int best = 0;
    for (int v = 0; v < (int)count; v++) {
        const pm_vk_candidate *c = &candidates[v];
        pm_vk_dump dump = {.variant = v, .name = c->shader.name};
        if (isinf(times[v]))
            dump.failure = c->pipeline->rejection.message;
        else
            dump.microseconds = times[v];
        pm_vk_report(device, t->selection, choice, dump);
        if (times[v] < times[best])
            best = v;
    }
    choice->chosen = best;
    choice->microseconds = (float)times[best];
    choice->tuned = (int)count == choice->variant_count ? PUMICE_TUNING_FULL : PUMICE_TUNING_QUICK;
    atomic_fetch_add(&device->kernels_tuned, 1);
    return pm_vk_remember_choice(device, choice, err);
}

static pumice_status race_candidates(tuner *t, pumice_error *err)
{
    const pm_vk_candidates *list = &t->candidates;
    pm_vk_track track;
    pumice_status status = pm_vk_track_open(&track, t->commands, list, err);
    for (size_t first = 0, done = list->count; status == PUMICE_OK && first < list->count;) {
        size_t count = variants_to_time(t, list->items[first].choice);
        status = tune_choice(t, &track, &list->items[first], count, err);
        first += count;
        report_progress(t, ++done);
    }
    pm_vk_track_close(&track);
    return status;
}

static pumice_status tune(tuner *t, pumice_error *err)
{
    PM_TRY(list_candidates(t, err));
    if (t->candidates.count == 0)
        return PUMICE_OK;
    PM_TRY(build_candidates(t, err));
    return race_candidates(t, err);
}

pumice_status pm_vk_tune(pm_vk_commands *commands, pm_vk_selection *selection,
                         const pm_compile_options *options, pumice_error *err)
{
    tuner t = {
        .commands = commands,
        .selection = selection,
        .options = options,
        .scratch = pm_arena_make(&commands->device->allocator),
        .candidates = {commands->device, &selection->context, .trial = true,
                       .progress = report_progress, .progress_user = &t},
    };
    pumice_status status = tune(&t, err);
    pm_vk_release_candidates(&t.candidates);
    pm_vk_workers_release(&t.workers);
    pm_arena_release(&t.scratch);
    return status;
}
