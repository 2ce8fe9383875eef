// Whatever becomes of the cache on disk, a run goes on.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/vulkan_starts.h"
#include "vulkan/tuning/selection.h"

typedef enum damage {
    EMPTY,
    CUT_SHORT,
    FLIPPED_BIT,
    SWOLLEN, // by a hole of a terabyte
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
        assert_true(how != SWOLLEN || truncate(found.gl_pathv[i], (off_t)1 << 40) == 0);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FOLDER(a_damaged_cache_is_ignored_and_replaced),
        WITH_FOLDER(a_cached_variant_that_is_not_on_the_list_is_ignored),
        WITH_FOLDER(a_cache_that_cannot_be_written_stops_nothing),
        WITH_FOLDER(another_device_keeps_its_own_records),
        WITH_FOLDER(racing_writers_lose_nothing),
    };
    return cmocka_run_group_tests(tests, keep_driver_loaded, let_driver_go);
}
