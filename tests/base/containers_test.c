#include <math.h>

#include "base/table.h"
#include "base/text.h"
#include "support/faulty_heap.h"
#include "support/testing.h"

enum {
    KEYS = 200,
};

// Few distinct low words make long clusters.
static pumice_status mirror_an_array(const pumice_allocator *allocator, void *user)
{
    (void)user;
    pm_table table = pm_table_make(allocator);
    char present[KEYS] = {0};
    uint64_t seed = 3;
    bool fits = true;
    for (int step = 0; step < 5000 && fits; step++) {
        uint64_t k = random_bits(&seed) % KEYS;
        pm_key key = {k % 23 * 5 - 40, k};
        assert_ptr_equal(pm_table_get(&table, key), present[k] ? &present[k] : NULL);
        if (random_bits(&seed) % 3 == 0) {
            assert_ptr_equal(pm_table_remove(&table, key), present[k] ? &present[k] : NULL);
            present[k] = 0;
        } else if ((fits = pm_table_put(&table, key, &present[k]))) {
            present[k] = 1;
        }
    }
    size_t cursor = 0, visited = 0, expected = 0;
    for (const pm_table_entry *entry; (entry = pm_table_next(&table, &cursor));)
        visited += *(char *)entry->value;
    for (size_t k = 0; k < KEYS; k++)
        expected += present[k];
    assert_int_equal(visited, expected);
    assert_int_equal(table.count, expected);
    pm_table_release(&table);
    return fits ? PUMICE_OK : PUMICE_OUT_OF_MEMORY;
}

static void a_table_holds_what_was_put_and_not_removed(void **state)
{
    (void)state;
    fail_each_allocation(mirror_an_array, NULL);
}

// Trying 8 names for each is enough to find such keys. Evenly spread, runs have about 40 slots.
static void keys_that_share_bits_do_not_crowd_together(void **state)
{
    (void)state;
    enum {
        SLOTS = 1 << 13
    };
    pm_table table = pm_table_make(NULL);
    for (uint64_t name = 0; table.count < SLOTS / 2; name++) {
        pm_key key = pm_hash((pm_key){0}, &name, sizeof name);
        if (key.low % SLOTS < SLOTS / 8)
            assert_true(pm_table_put(&table, key, &table));
    }
    for (size_t at = 0, run = 0; at < table.capacity; at++) {
        run = table.slots[at].value ? run + 1 : 0;
        assert_in_range(run, 0, 400);
    }
    pm_table_release(&table);
}

static pumice_status write_lines(const pumice_allocator *allocator, void *user)
{
    (void)user;
    pm_arena arena = pm_arena_make(allocator);
    pm_text text = pm_text_make(&arena);
    for (int line = 0; line < 2000; line++) {
        pm_text_printf(&text, "%04d", line);
        pm_text_append(&text, "\n");
    }
    const char *string = pm_text_string(&text);
    if (string) {
        assert_int_equal(strlen(string), 10000);
        assert_memory_equal(string + 1234 * 5, "1234\n1235\n", 10);
    }
    pm_arena_release(&arena);
    return text.failed ? PUMICE_OUT_OF_MEMORY : PUMICE_OK;
}

static void text_is_whole_or_has_failed(void **state)
{
    (void)state;
    fail_each_allocation(write_lines, NULL);
}

static void json_strings_are_escaped_and_valid(void **state)
{
    (void)state;
    pm_arena arena = pm_arena_make(NULL);
    pm_text text = pm_text_make(&arena);
    pm_text_append_json(&text, "a\"\\\n\xc2\x9b\xc3\xa9\xed\xa0\xe2\x82");
    assert_string_equal(pm_text_string(&text),
                        "\"a\\\"\\\\\\u000a\\u009b\xc3\xa9\\ufffd\\ufffd\\ufffd\\ufffd\"");
    pm_arena_release(&arena);
}

static void numbers_are_short_and_exact(void **state)
{
    (void)state;
    assert_string_equal(pm_float_text(1).text, "1.0");
    assert_string_equal(pm_float_text(-0.0f).text, "-0.0");
    assert_string_equal(pm_float_text(0.1f).text, "0.1");
    assert_string_equal(pm_float_text(1e20f).text, "1e+20");
    assert_string_equal(pm_float_text(16777216.0f).text, "16777216.0");
    assert_string_equal(pm_float_text(-INFINITY).text, "-inf");
    assert_string_equal(pm_double_text(0.1 + 0.2).text, "0.30000000000000004");
    assert_string_equal(pm_double_text(-0x1p-1022).text, "-2.2250738585072014e-308");
}

// Of the bytes 0, 1, 2... under a key of the same, from
// openssl mac -macopt hexkey:0001...0f -macopt c-rounds:1 -macopt d-rounds:3 SIPHASH
static void the_hash_is_siphash(void **state)
{
    (void)state;
    static const struct {
        size_t bytes;
        pm_key key;
    } cases[] = {
        {0, {0xbea58827b2bc7ee7, 0x013030dd6adb62fd}},
        {7, {0xc3e0aaf223b98410, 0x77ab4808c82e2fa6}},
        {8, {0xb4dae3d5e1fe12aa, 0x99c7f935ab164f72}},
        {15, {0x6c52bdb205557ec1, 0x09017e1eeccd2129}},
        {63, {0x6f42fe4ee300584c, 0xad6052a70a6b9f07}},
    };
    uint8_t counting[64];
    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    const pm_key seed = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    for (size_t i = 0; i < PM_COUNT(cases); i++)
        assert_true(pm_key_equal(pm_hash(seed, counting, cases[i].bytes), cases[i].key));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_holds_what_was_put_and_not_removed),
        cmocka_unit_test(keys_that_share_bits_do_not_crowd_together),
        cmocka_unit_test(the_hash_is_siphash),
        cmocka_unit_test(text_is_whole_or_has_failed),
        cmocka_unit_test(json_strings_are_escaped_and_valid),
        cmocka_unit_test(numbers_are_short_and_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
