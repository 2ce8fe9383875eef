#include "ops/operator.h"
#include "support/testing.h"

static void no_row_hides_another(void **state)
{
    (void)state;
    for (size_t f = 0; pm_family_at(f); f++) {
        const pm_family *family = pm_family_at(f);
        for (const pm_operator *row = family->operators; row < family->operators + family->count;
             row++)
            if (pm_find_operator(family->domain, row->name, row->since) != row)
                fail_msg("%s has two rows for opset %d", row->name, row->since);
    }
}

static void the_newest_row_that_the_opset_allows_is_found(void **state)
{
    (void)state;
    assert_int_equal(pm_find_operator("", "Slice", 9)->since, 1);
    assert_int_equal(pm_find_operator("", "Slice", 21)->since, 10);
    assert_null(pm_find_operator("", "Add", 6));
    assert_null(pm_find_operator("com.example", "Add", 21));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_row_hides_another),
        cmocka_unit_test(the_newest_row_that_the_opset_allows_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
