#include "base/platform.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/error.h"
#include "support/scratch_folder.h"
#include "support/testing.h"

static void a_file_reads_back_even_after_its_pages_are_released(void **state)
{
    static char content[100000];
    memset(content, 'x', sizeof content);
    scratch_path path = scratch_folder_path(state, "a b/é/file");
    assert_int_equal(pm_make_folders(scratch_folder_path(state, "a b/é/").text, NULL), PUMICE_OK);
    assert_int_equal(pm_write_file(path.text, "old", 3, NULL), PUMICE_OK);
    assert_int_equal(pm_write_file(path.text, content, sizeof content, NULL), PUMICE_OK);

    pm_mapped_file file;
    assert_int_equal(pm_map_file(path.text, &file, NULL), PUMICE_OK);
    assert_int_equal(file.bytes, sizeof content);
    assert_true(pm_release_pages(&file, (const char *)file.data + 1, file.bytes - 1));
    assert_false(pm_release_pages(&file, (const char *)file.data + 1, file.bytes));
    assert_false(pm_release_pages(&file, content, 1));
    assert_memory_equal(file.data, content, sizeof content);
    pm_unmap_file(&file);
}

static void failures_name_their_cause(void **state)
{
    pumice_error err;
    pm_mapped_file file;
    scratch_path pipe = scratch_folder_path(state, "pipe");
    assert_int_equal(mkfifo(pipe.text, 0600), 0);
    assert_int_equal(pm_map_file(pipe.text, &file, &err), PUMICE_IO_ERROR);
    assert_contains(err.message, "not a regular file");
    assert_int_equal(pm_make_folders(pipe.text, &err), PUMICE_IO_ERROR);
    assert_int_equal(pm_map_file(scratch_folder_path(state, "").text, &file, &err),
                     PUMICE_IO_ERROR);
    assert_contains(err.message, "a folder");
    assert_int_equal(pm_write_file(scratch_folder_path(state, "no/file").text, "", 0, &err),
                     PUMICE_IO_ERROR);
    assert_contains(err.message, "no/file\": No such file");
}

static void a_file_past_the_limit_of_the_process_leaves_the_old_one(void **state)
{
    scratch_path path = scratch_folder_path(state, "limited");
    struct rlimit before;
    pumice_error err;
    assert_false(getrlimit(RLIMIT_FSIZE, &before));
    assert_false(setrlimit(RLIMIT_FSIZE, &(struct rlimit){3, before.rlim_max}));
    pumice_status fitting = pm_write_file(path.text, "old", 3, NULL);
    pumice_status longer = pm_write_file(path.text, "newer", 5, &err);
    assert_false(setrlimit(RLIMIT_FSIZE, &before));
    assert_int_equal(fitting, PUMICE_OK);
    assert_int_equal(longer, PUMICE_IO_ERROR);
    assert_contains(err.message, "too large");

    pm_mapped_file file;
    assert_false(pm_map_file(path.text, &file, NULL));
    assert_int_equal(file.bytes, 3);
    pm_unmap_file(&file);
}

static void a_relative_cache_folder_is_ignored(void **state)
{
    (void)state;
    pm_arena arena = pm_arena_make(NULL);
    setenv("HOME", "/home/a", 1);
    setenv("XDG_CACHE_HOME", "/var/a", 1);
    assert_string_equal(pm_user_cache_folder(&arena), "/var/a");
    setenv("XDG_CACHE_HOME", "a", 1);
    assert_contains(pm_user_cache_folder(&arena), "/home/a/");
    unsetenv("HOME");
    assert_null(pm_user_cache_folder(&arena));
    pm_arena_release(&arena);
}

static void a_message_keeps_its_cause_and_holds_no_escape(void **state)
{
    (void)state;
    pumice_error err;
    pm_fail(&err, PUMICE_INVALID_MODEL, "the cause");
    for (int depth = 0; depth < 100; depth++)
        pm_fail_at(&err, PUMICE_INVALID_MODEL, "node \"%s\"", "\x1b[2J");
    assert_contains(err.message, "node \"?[2J\": the cause");
}

static void a_message_is_one_line_of_utf8(void **state)
{
    (void)state;
    pumice_error err;
    pm_fail(&err, PUMICE_INVALID_MODEL, "%s, %s, %s, %s, %.3s", "a\nb\r", "\xc2\x9bK", "\x9bK",
            "é 猫", "éé");
    assert_string_equal(err.message, "a b?, ??K, ?K, é 猫, é?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_back_even_after_its_pages_are_released),
        cmocka_unit_test(failures_name_their_cause),
        cmocka_unit_test(a_file_past_the_limit_of_the_process_leaves_the_old_one),
        cmocka_unit_test(a_relative_cache_folder_is_ignored),
        cmocka_unit_test(a_message_keeps_its_cause_and_holds_no_escape),
        cmocka_unit_test(a_message_is_one_line_of_utf8),
    };
    return cmocka_run_group_tests(tests, scratch_folder_make, scratch_folder_remove);
}
