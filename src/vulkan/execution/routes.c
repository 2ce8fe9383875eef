#include "vulkan/execution/routes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "vulkan/device/stopwatch.h"
#include "vulkan/tuning/results.h"

// A route's number is twice its way's, plus 1 if it is parallel. The rule's way comes first.
static const struct {
    pm_vk_memory_kind memory;
    bool always_copy;
    const char *name;
} ways[] = {
    {PM_VK_HOST_CACHED, false, "cached"},     {PM_VK_HOST_CACHED, true, "cached and copied"},
    {PM_VK_HOST_COMBINED, false, "uncached"}, {PM_VK_HOST_COMBINED, true, "uncached and copied"},
    {PM_VK_DEVICE_MAPPED, false, "mapped"},
};

enum {
    ROUTE_COUNT = 2 * PM_COUNT(ways),
    ROUNDS = 3,
    RUNS = 9, // of a route in a round
};

// A run that takes this many microseconds for each byte of input hides any route's time.
static const double hidden_by = 0.01;

// Other threads poll for a while after they have helped, so they must gain more than this.
static const double parallel_handicap = 1.02;

static pm_vk_route route_of(int number)
{
    return (pm_vk_route){ways[number / 2].memory, ways[number / 2].always_copy, number % 2};
}

typedef struct contest {
    pm_executable *executable;
    pm_arena scratch;
    pm_port *ports; // zeros in, and anything out
    double microseconds[ROUTE_COUNT];
} contest;

static pumice_status make_ports(contest *c, pumice_error *err)
{
    const pm_program *program = c->executable->program;
    int count = program->input_count + program->output_count;
    c->ports = PM_NEW(&c->scratch, pm_port, count);
    if (!c->ports)
        return pm_out_of_memory(err);
    for (int p = 0; p < count; p++) {
        c->ports[p].host = pm_arena_array(&c->scratch, c->executable->ports[p].bytes, 1);
        if (!c->ports[p].host)
            return pm_out_of_memory(err);
    }
    return PUMICE_OK;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Lowers the route's time to the median of some runs. The first of them also records.
static pumice_status time_route(contest *c, int number, pumice_error *err)
{
    pm_executable *e = c->executable;
    e->route = route_of(number);
    e->recorded = false;
    double times[RUNS];
    for (int i = 0; i < RUNS; i++) {
        double start = pm_vk_seconds();
        PM_TRY(pm_vk_run(e, c->ports, c->ports + e->program->input_count, err));
        times[i] = (pm_vk_seconds() - start) * 1e6;
    }
    qsort(times, RUNS, sizeof times[0], compare_times);
    c->microseconds[number] = fmin(c->microseconds[number], times[RUNS / 2]);
    return PUMICE_OK;
}

static pumice_status time_routes(contest *c, pumice_error *err)
{
    pm_workspace *workspace = c->executable->workspace;
    int step = pm_pool_threads(workspace->device->options.pool) > 1 ? 1 : 2;
    PM_TRY(make_ports(c, err));
    pm_vk_stopwatch watch;
    pumice_status status = pm_vk_stopwatch_start(&watch, &workspace->commands, err);
    for (int round = 0; round < ROUNDS; round++)
        for (int number = 0; status == PUMICE_OK && number < ROUTE_COUNT; number += step)
            status = time_route(c, number, err);
    pm_vk_stopwatch_stop(&watch);
    return status;
}

// The losers' memory must not stay, so the contest has areas of its own.
static pumice_status hold_contest(contest *c, pumice_error *err)
{
    pm_workspace *workspace = c->executable->workspace;
    pm_vk_areas kept[PM_VK_MEMORY_KIND_COUNT];
    memcpy(kept, workspace->areas, sizeof kept);
    memset(workspace->areas, 0, sizeof kept);
    pumice_status status = time_routes(c, err);
    pm_vk_free_areas(workspace);
    memcpy(workspace->areas, kept, sizeof kept);
    c->executable->recorded = false;
    return status;
}

static void report(const pm_executable *e, int number, double microseconds)
{
    const pm_vk_options *options = &e->workspace->device->options;
    char name[64];
    snprintf(name, sizeof name, "inputs %s%s", ways[number / 2].name,
             number % 2 ? ", parallel" : "");
    if (options->dump && isfinite(microseconds))
        options->dump(options->dump_user,
                      &(pm_vk_dump){e->program, -1, number, name, .microseconds = microseconds});
}

static pumice_status find_best(pm_executable *e, pm_vk_result *result, pumice_error *err)
{
    contest c = {e, pm_arena_make(&e->workspace->device->allocator)};
    for (int number = 0; number < ROUTE_COUNT; number++)
        c.microseconds[number] = INFINITY;
    pumice_status status = hold_contest(&c, err);
    pm_arena_release(&c.scratch);
    PM_TRY(status);

    *result = (pm_vk_result){.effort = PUMICE_TUNING_FULL, .microseconds = INFINITY};
    for (int number = 0; number < ROUTE_COUNT; number++) {
        report(e, number, c.microseconds[number]);
        float score = (float)(c.microseconds[number] * (number % 2 ? parallel_handicap : 1));
        if (score < result->microseconds) {
            result->microseconds = score;
            result->winner.family = (uint16_t)number;
        }
    }
    return PUMICE_OK;
}

static pm_key key_of(const pm_executable *e, const pm_vk_selection *selection)
{
    const uint64_t facts[] = {ROUTE_COUNT, e->input_bytes,
                              pm_pool_threads(e->workspace->device->options.pool)};
    pm_key key = pm_hash((pm_key){0}, facts, sizeof facts);
    for (size_t i = 0; i < selection->count; i++)
        key = pm_hash(key, &selection->choices[i].key, sizeof key);
    return key;
}

pumice_status pm_vk_choose_route(pm_executable *executable, const pm_vk_selection *selection,
                                 const pm_compile_options *options, pumice_error *err)
{
    pm_executable *e = executable;
    pm_vk_device *device = e->workspace->device;
    e->route = route_of(e->input_bytes >= PM_VK_PARALLEL_BYTES);
    if (device->unified)
        e->route.memory = PM_VK_DEVICE_MAPPED;
    if (device->unified || !options->specialise || e->input_bytes <= PM_VK_TINY_INPUT_BYTES ||
        e->input_bytes + e->output_bytes > PM_VK_EAGER_PORT_BYTES)
        return PUMICE_OK;

    pm_key key = key_of(e, selection);
    pm_vk_result result;
    if (!pm_vk_recall(device, key, &result) || result.winner.family >= ROUTE_COUNT) {
        bool matters = pm_vk_tuned_microseconds(selection) < hidden_by * (double)e->input_bytes;
        if (options->tuning == PUMICE_TUNING_OFF || !matters)
            return PUMICE_OK;
        PM_TRY(find_best(e, &result, err));
        PM_TRY(pm_vk_remember(device, key, &result, err));
    }
    e->route = route_of(result.winner.family);
    return PUMICE_OK;
}
