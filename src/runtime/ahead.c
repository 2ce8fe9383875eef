#include "runtime/ahead.h"

#include "base/integers.h"
#include "base/platform.h"
#include "runtime/trace.h"

enum {
    MOST_AHEAD = PM_CACHED_SEGMENTS / 4,
    // A thread's second plan finds it awake, and its caches warm.
    AHEAD_PER_THREAD = 2,
    // Few are made at first, since a short streak may well be chance.
    AHEAD_PER_REPEAT = 4,
};

typedef struct guess {
    pm_arena arena;
    pumice_error err;
    pm_run run;
    pm_level level;
    pm_call call;
    pm_segment_list segments;
    pm_segment *evicted; // to make room, and freed on the same thread
    bool wanted, made;
} guess;

// The cells stand for the real call's arguments and number, but have no elements if their shapes
// differ.
static bool imagine_call(guess *g, const pm_call *real, size_t runs)
{
    pumice_session *session = real->run->session;
    g->run = (pm_run){.session = session, .err = &g->err};
    g->call = (pm_call){.run = &g->run,
                        .routine = real->routine,
                        .level = &g->level,
                        .argument_count = real->argument_count};
    if (pm_cells_grow(&g->level.cells, real->argument_count + 1, &g->arena, &g->err) != PUMICE_OK)
        return false;
    for (size_t i = 0; i <= real->argument_count; i++) {
        pumice_tensor *cell = pm_cell(&g->call, i);
        pm_tensor_borrow(cell, pm_cell(real, i));
        if (i < real->argument_count && !pm_trend_predict(&session->trend, i, runs, &cell->shape))
            return false;
        if (!pm_shape_equal(&cell->shape, &pm_cell(real, i)->shape))
            cell->port = (pm_port){0};
    }
    g->call.key = pm_root_key(&g->call);
    return !pm_table_get(&session->plans.segments, g->call.key);
}

static void make_guess(void *context, size_t index, size_t worker)
{
    (void)worker;
    guess *g = (guess *)context + index;
    pm_segment_free(g->evicted);
    g->made = g->wanted && pm_trace_ahead(&g->call, &g->arena, &g->segments) == PUMICE_OK;
}

static void keep_guess(pumice_session *session, guess *g)
{
    for (size_t i = 0; i < g->segments.count; i++) {
        pm_segment *segment = g->segments.items[i];
        if (!g->made || !pm_plans_add(&session->plans, segment->key, segment))
            pm_segment_free(segment);
    }
    session->device->plans_made += g->made;
    pm_arena_release(&g->arena);
}

// Tuning needs the GPU to itself, and the CPU's programs are not compiled side by side. The
// application's own operators are called only on its thread.
static size_t runs_to_plan(const pm_call *call)
{
    const pumice_session *session = call->run->session;
    const pm_trend *trend = &session->trend;
    if (!session->gpu_workspace || session->compile.tuning != PUMICE_TUNING_OFF ||
        session->inventory.has_custom_nodes || call->specialise || trend->futile)
        return 0;
    int64_t threads = (int64_t)pm_pool_threads(session->device->pool);
    int64_t most = threads > 1 ? pm_min(threads * AHEAD_PER_THREAD, MOST_AHEAD) : 0;
    return (size_t)pm_min(most, (int64_t)trend->streak * AHEAD_PER_REPEAT);
}

void pm_plan_ahead(const pm_call *call)
{
    pumice_session *session = call->run->session;
    pumice_device *device = session->device;
    size_t count = runs_to_plan(call);
    guess *guesses = count > 1 ? pm_allocate(&device->allocator, count * sizeof *guesses) : NULL;
    if (!guesses)
        return;

    uint64_t start = pm_clock_ns();
    for (size_t runs = 0; runs < count; runs++) {
        guesses[runs] = (guess){.arena = pm_arena_make(&device->allocator)};
        guesses[runs].wanted = imagine_call(&guesses[runs], call, runs);
    }
    for (size_t runs = 0, room = 0; runs < count; runs++) {
        if (guesses[runs].wanted)
            guesses[runs].evicted = pm_plans_evict_for(&session->plans, ++room, session->gpu);
    }
    pm_parallel_for(device->pool, count, make_guess, guesses);
    session->trend.futile = !guesses[0].made;
    for (size_t runs = 0; runs < count; runs++)
        keep_guess(session, &guesses[runs]);
    pm_release(&device->allocator, guesses);
    device->planning_nanoseconds += pm_clock_ns() - start;
}
