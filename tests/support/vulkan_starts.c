#include "support/vulkan_starts.h"

#include <stdio.h>

static void note_dump(void *user, const pm_vk_dump *dump)
{
    start *s = user;
    assert_null(dump->failure);
    if (dump->source) {
        assert_contains(dump->source, "void main");
        snprintf(s->used, sizeof s->used, "%s", dump->name);
        s->sources++;
        return;
    }
    assert_true(dump->microseconds > 0);
    if (s->timed++ == 0 || dump->microseconds < s->best_time) {
        s->best_time = dump->microseconds;
        snprintf(s->fastest, sizeof s->fastest, "%s", dump->name);
    }
}

static void note_progress(void *user, size_t done, size_t total)
{
    start *s = user;
    assert_in_range(done, s->done, total);
    s->done = done;
    s->total = total;
}

void begin_sums(trial *t)
{
    trial_begin(t, 0);
    pm_value x = random_input(t, PUMICE_FLOAT32, PM_SHAPE(8, 32));
    pm_value y = pm_sub(t->b, x, random_weights(t, PUMICE_FLOAT32, PM_SHAPE(8, 32)));
    assert_trial(t, trial_expect(t, pm_reduce(t->b, PM_OP_ADD, y, 1U << 1)));
}

start start_with(pm_vk_options device, pm_compile_options options)
{
    start s = {0};
    device.dump = note_dump;
    device.dump_user = options.progress_user = &s;
    options.progress = note_progress;
    options.storage = options.storage ? options.storage : PUMICE_STORAGE_BUFFER;
    pm_backend *backend = open_under_test(device);
    pm_backend_counters opened = backend->calls->counters(backend);
    trial t;
    begin_sums(&t);
    // The second session finds in memory whatever the first one did.
    for (int session = 0; session < 2; session++)
        assert_trial(&t, trial_run(&t, backend, PUMICE_PRECISION_FP32, &options, false, NULL));
    s.counters = backend->calls->counters(backend);
    s.counters.shaders_compiled -= opened.shaders_compiled;
    s.counters.pipelines_created -= opened.pipelines_created;
    close_under_test(backend);
    pm_arena_release(&t.arena);
    assert_int_equal(s.sources, 2);
    assert_int_equal(s.done, s.total);
    return s;
}

start start_in(const char *cache_folder, pumice_tuning tuning)
{
    return start_with((pm_vk_options){.cache_directory = cache_folder},
                      (pm_compile_options){.tuning = tuning});
}
