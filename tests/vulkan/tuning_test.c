// The tuner, and the caches that carry its results and the pipelines to the next start.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/scratch_folder.h"
#include "support/vulkan.h"
#include "support/vulkan_driver.h"
#include "vulkan/execution/workspace.h"
#include "vulkan/tuning/selection.h"

// What one start of a process did.
typedef struct start {
    pm_backend_counters counters;
    int timed, sources; // calls of the dump callback
    double best_time;
    char fastest[96], used[96]; // variants
    size_t done, total;
} start;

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

// One kernel, with more variants than quick tuning times.
static void begin_sums(trial *t)
{
    trial_begin(t, 0);
    pm_value x = random_input(t, PUMICE_FLOAT32, PM_SHAPE(8, 32));
    pm_value y = pm_sub(t->b, x, random_weights(t, PUMICE_FLOAT32, PM_SHAPE(8, 32)));
    assert_trial(t, trial_expect(t, pm_reduce(t->b, PM_OP_ADD, y, 1U << 1)));
}

static start start_with(pm_vk_options device, pm_compile_options options)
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

static start start_in(const char *folder, pumice_tuning tuning)
{
    return start_with((pm_vk_options){.cache_directory = folder},
                      (pm_compile_options){.tuning = tuning});
}

static void tuning_happens_once_for_each_effort(void **state)
{
    scratch_path folder = scratch_folder_path(state, "a folder/for the caché");
    start quick = start_in(folder.text, PUMICE_TUNING_QUICK);
    assert_int_equal(quick.counters.kernels_tuned, 1);
    assert_int_equal(quick.timed, PM_VK_QUICK_VARIANTS);
    assert_true(quick.total > 0);
    assert_string_equal(quick.used, quick.fastest);

    for (pumice_tuning tuning = PUMICE_TUNING_OFF; tuning <= PUMICE_TUNING_QUICK; tuning++) {
        start second = start_in(folder.text, tuning);
        assert_int_equal(second.counters.kernels_tuned + second.counters.shaders_compiled, 0);
        assert_int_equal(second.counters.pipelines_created, 1);
        assert_string_equal(second.used, quick.fastest);
    }

    start full = start_in(folder.text, PUMICE_TUNING_FULL);
    assert_true(full.timed > PM_VK_QUICK_VARIANTS);
    assert_string_equal(full.used, full.fastest);
    for (pumice_tuning tuning = PUMICE_TUNING_OFF; tuning <= PUMICE_TUNING_FULL; tuning++) {
        start later = start_in(folder.text, tuning);
        assert_int_equal(later.counters.kernels_tuned + later.counters.shaders_compiled, 0);
        assert_string_equal(later.used, full.fastest);
    }
}

static void kernels_are_tuned_on_a_clamped_device_without_a_cache(void **state)
{
    (void)state;
    pm_compile_options options = {PUMICE_TUNING_QUICK, PUMICE_STORAGE_IMAGE, .specialise = true};
    start s = start_with((pm_vk_options){.testing.clamp = true}, options);
    assert_int_equal(s.counters.kernels_tuned, 1);
    assert_string_equal(s.used, s.fastest);
}

// Makes the tuner seem to have timed each kernel of the trial in this storage.
static void plant_times(trial *t, pm_backend *backend, bool images, bool specialise,
                        float microseconds)
{
    pm_vk_device *device = (pm_vk_device *)backend;
    pm_program program;
    pm_vk_selection selection;
    assert_trial(t, trial_schedule(t, backend, PUMICE_PRECISION_FP32, &program));
    assert_trial(t, pm_vk_list_choices(&selection, &t->arena, device, &program, images, specialise,
                                       &t->err));
    pm_vk_make_choices(&selection, device);
    for (pm_vk_choice *c = selection.choices; c < selection.choices + selection.count; c++) {
        c->tuned = PUMICE_TUNING_FULL;
        c->microseconds = microseconds;
        assert_trial(t, pm_vk_remember_choice(device, c, &t->err));
    }
}

static bool uses_images(trial *t, pm_backend *backend, pm_compile_options options)
{
    pm_workspace *workspace;
    compiled_trial c;
    assert_trial(t, backend->calls->create_workspace(backend, &workspace, &t->err));
    assert_trial(t, compile_trial(&c, t, backend, workspace, options));
    assert_trial(t, run_compiled(&c));
    bool images = workspace->images != NULL;
    backend->calls->free_executable(c.executable);
    backend->calls->free_workspace(workspace);
    return images;
}

static void automatic_storage_follows_the_vendor_until_both_are_timed(void **state)
{
    (void)state;
    for (int adreno = 0; adreno < 2; adreno++) {
        mock = (mock_driver){.vendor = adreno ? PM_VK_QUALCOMM : PM_VK_AMD};
        pm_backend *backend = open_under_test((pm_vk_options){.testing.intercept = mock_intercept});
        const pm_compile_options automatic = {0};
        trial t;
        begin_small_trial(&t, 10);
        assert_int_equal(uses_images(&t, backend, automatic), adreno);
        plant_times(&t, backend, !adreno, false, 10);
        assert_int_equal(uses_images(&t, backend, automatic), adreno);
        plant_times(&t, backend, adreno, false, 20);
        assert_int_equal(uses_images(&t, backend, automatic), !adreno);
        assert_false(
            uses_images(&t, backend, (pm_compile_options){.storage = PUMICE_STORAGE_BUFFER}));
        plant_times(&t, backend, adreno, false, 5);
        assert_int_equal(uses_images(&t, backend, automatic), adreno);
        close_under_test(backend);
        pm_arena_release(&t.arena);
    }
}

static void tuning_times_both_storages(void **state)
{
    (void)state;
    pm_backend *backend = open_under_test((pm_vk_options){0});
    trial t;
    trial_begin(&t, 0); // two kernels with a temporary between them
    pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(2, 2, 16));
    pm_value sums = pm_reduce(t.b, PM_OP_ADD, x, 1U << 1);
    assert_trial(&t, trial_expect(&t, pm_reduce(t.b, PM_OP_MAX, sums, 1U << 0)));
    plant_times(&t, backend, false, false, 1e9f);
    assert_true(uses_images(&t, backend, (pm_compile_options){PUMICE_TUNING_QUICK}));
    assert_true(backend->calls->counters(backend).kernels_tuned > 0);
    close_under_test(backend);
    pm_arena_release(&t.arena);
}

static void count_routes(void *user, const pm_vk_dump *dump)
{
    *(int *)user += dump->kernel < 0 && dump->microseconds > 0;
}

static void routes_are_timed_once_and_only_where_inputs_take_time(void **state)
{
    scratch_path folder = scratch_folder_path(state, "cache");
    static const struct {
        float kernel_microseconds;
        int routes;
    } starts[] = {{1e6f, 0}, {5, 5}, {5, 0}};
    for (size_t i = 0; i < PM_COUNT(starts); i++) {
        int routes = 0;
        pm_backend *backend = open_under_test((pm_vk_options){.cache_directory = folder.text,
                                                              .dump = count_routes,
                                                              .dump_user = &routes,
                                                              .testing.clamp = true});
        trial t;
        trial_begin(&t, 0);
        pm_value x = random_input(&t, PUMICE_FLOAT32, PM_SHAPE(2000));
        assert_trial(&t, trial_expect(&t, pm_affine(t.b, x, 2, 1)));
        plant_times(&t, backend, false, true, starts[i].kernel_microseconds);
        pm_compile_options options = {PUMICE_TUNING_QUICK, .specialise = true};
        assert_trial(&t, trial_run(&t, backend, PUMICE_PRECISION_FP32, &options, false, NULL));
        assert_int_equal(routes, starts[i].routes);
        assert_int_equal(backend->calls->counters(backend).device_bytes, 0);
        close_under_test(backend);
        pm_arena_release(&t.arena);
    }
}

typedef enum damage {
    EMPTY,
    CUT_SHORT,
    FLIPPED_BIT,
    SWAPPED, // each file gets the contents of another
    DAMAGE_COUNT,
} damage;

static void damage_files(const char *folder, damage how)
{
    char pattern[600];
    snprintf(pattern, sizeof pattern, "%s/*/*.[tp][ui]*", folder);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_true(found.gl_pathc >= 2);
    pm_mapped_file other;
    assert_int_equal(pm_map_file(found.gl_pathv[found.gl_pathc - 1], &other, NULL), PUMICE_OK);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        pm_mapped_file file;
        assert_int_equal(pm_map_file(found.gl_pathv[i], &file, NULL), PUMICE_OK);
        const pm_mapped_file *from = how == SWAPPED ? &other : &file;
        size_t bytes = how == EMPTY ? 0 : from->bytes - (how == CUT_SHORT);
        char *data = calloc(bytes + 1, 1);
        if (bytes)
            memcpy(data, from->data, bytes);
        data[bytes / 2] ^= how == FLIPPED_BIT;
        assert_int_equal(pm_write_file(found.gl_pathv[i], data, bytes, NULL), PUMICE_OK);
        free(data);
        pm_unmap_file(&other);
        other = file;
    }
    pm_unmap_file(&other);
    globfree(&found);
}

// Stores a result for that kernel: its second variant, or one that it does not have.
static void plant_result(const char *folder, bool listed)
{
    pm_backend *backend = open_under_test((pm_vk_options){.cache_directory = folder});
    trial t;
    pm_program program;
    pm_vk_selection selection;
    begin_sums(&t);
    assert_trial(&t, trial_schedule(&t, backend, PUMICE_PRECISION_FP32, &program));
    assert_trial(&t, pm_vk_list_choices(&selection, &t.arena, (pm_vk_device *)backend, &program,
                                        false, false, &t.err));
    pm_vk_make_choices(&selection, (pm_vk_device *)backend);
    pm_vk_choice *choice = selection.choices;
    choice->chosen = 1;
    choice->tuned = PUMICE_TUNING_FULL;
    choice->variants[1].knobs[0] += listed ? 0 : 1000;
    assert_trial(&t, pm_vk_remember_choice((pm_vk_device *)backend, choice, &t.err));
    close_under_test(backend);
    pm_arena_release(&t.arena);
}

static void a_damaged_cache_is_ignored_and_replaced(void **state)
{
    scratch_path folder = scratch_folder_path(state, "cache");
    start untuned = start_in(folder.text, PUMICE_TUNING_OFF);
    for (damage how = 0; how < DAMAGE_COUNT; how++) {
        plant_result(folder.text, true);
        assert_string_not_equal(start_in(folder.text, PUMICE_TUNING_OFF).used, untuned.used);
        damage_files(folder.text, how);
        start s = start_in(folder.text, PUMICE_TUNING_OFF);
        assert_string_equal(s.used, untuned.used);
        assert_int_equal(s.counters.shaders_compiled, 1);
        assert_int_equal(start_in(folder.text, PUMICE_TUNING_OFF).counters.shaders_compiled, 0);
    }
}

static void a_cached_variant_that_is_not_on_the_list_is_ignored(void **state)
{
    scratch_path folder = scratch_folder_path(state, "cache");
    plant_result(folder.text, false);
    assert_string_equal(start_in(folder.text, PUMICE_TUNING_OFF).used,
                        start_in(NULL, PUMICE_TUNING_OFF).used);
}

static void a_cache_that_cannot_be_written_stops_nothing(void **state)
{
    scratch_path file = scratch_folder_path(state, "a file");
    assert_int_equal(pm_write_file(file.text, "x", 1, NULL), PUMICE_OK);
    for (int i = 0; i < 2; i++)
        assert_int_equal(start_in(file.text, PUMICE_TUNING_OFF).counters.shaders_compiled, 1);
}

static void another_device_keeps_its_own_records(void **state)
{
    skip_if_clamped();
    scratch_path folder = scratch_folder_path(state, "cache");
    plant_result(folder.text, true);
    start_in(folder.text, PUMICE_TUNING_OFF);
    pm_vk_options clamped = {.cache_directory = folder.text, .testing.clamp = true};
    assert_int_equal(start_with(clamped, (pm_compile_options){0}).counters.shaders_compiled, 1);
    assert_int_equal(start_in(folder.text, PUMICE_TUNING_FULL).counters.shaders_compiled, 0);
}

typedef struct racers {
    pm_vk_cache cache;
    atomic_int torn;
} racers;

// Writers of one record race with each other and with readers, as processes would.
static void race_for_records(void *context, size_t index, size_t worker)
{
    (void)worker;
    racers *r = context;
    pm_arena arena = pm_arena_make(NULL);
    uint8_t data[4096];
    memset(data, (int)index, sizeof data);
    for (int repeat = 0; repeat < 20; repeat++) {
        pm_vk_cache_write(&r->cache, &arena, "test", (pm_key){0}, data, sizeof data);
        size_t bytes = 0;
        const uint8_t *got = pm_vk_cache_read(&r->cache, &arena, "test", (pm_key){0}, &bytes);
        r->torn += !got || bytes != sizeof data || memcmp(got, got + 1, bytes - 1) != 0;
    }
    pm_vk_cache_write(&r->cache, &arena, "test", (pm_key){index + 1}, data, 1);
    pm_arena_release(&arena);
}

static void racing_writers_lose_nothing(void **state)
{
    enum {
        RACERS = 4
    };
    scratch_path folder = scratch_folder_path(state, "cache");
    racers r = {{folder.text}};
    pm_pool *pool;
    assert_int_equal(pm_pool_create(NULL, RACERS, &pool, NULL), PUMICE_OK);
    pm_parallel_for(pool, RACERS, race_for_records, &r);
    pm_pool_free(pool);
    assert_int_equal(r.torn, 0);
    pm_arena arena = pm_arena_make(NULL);
    for (size_t i = 0, bytes; i < RACERS; i++)
        assert_non_null(pm_vk_cache_read(&r.cache, &arena, "test", (pm_key){i + 1}, &bytes));
    pm_arena_release(&arena);
}

#define WITH_FOLDER(test) \
    cmocka_unit_test_setup_teardown(test, scratch_folder_make, scratch_folder_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FOLDER(tuning_happens_once_for_each_effort),
        cmocka_unit_test(kernels_are_tuned_on_a_clamped_device_without_a_cache),
        cmocka_unit_test(automatic_storage_follows_the_vendor_until_both_are_timed),
        cmocka_unit_test(tuning_times_both_storages),
        WITH_FOLDER(routes_are_timed_once_and_only_where_inputs_take_time),
        WITH_FOLDER(a_damaged_cache_is_ignored_and_replaced),
        WITH_FOLDER(a_cached_variant_that_is_not_on_the_list_is_ignored),
        WITH_FOLDER(a_cache_that_cannot_be_written_stops_nothing),
        WITH_FOLDER(another_device_keeps_its_own_records),
        WITH_FOLDER(racing_writers_lose_nothing),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
