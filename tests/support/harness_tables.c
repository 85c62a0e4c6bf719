/* Tables as cmocka tests. */
#include "tests/support/harness.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

void ck_trial_assert(ck_trial *trial, bool has_succeeded)
{
    if (has_succeeded)
        return;
    ck_error error = trial->error;
    ck_trial_release(trial);
    fail_msg("%s: %s (%s, column %d)", ck_error_kind_name(error.kind), error.message, error.pointer,
             error.column);
}

int ck_run_table(const char *group, void (*test)(void **state), const void *rows, size_t row_bytes,
                 size_t count)
{
    CK_AUTO(ck_arena) arena = {0};
    struct CMUnitTest *tests = CK_NEW_ARRAY(&arena, struct CMUnitTest, count);
    for (size_t at = 0; at < count; at++) {
        void *row = (char *)rows + at * row_bytes;
        tests[at] = (struct CMUnitTest){.name = *(const char **)row, .test_func = test, .initial_state = row};
    }
    cmocka_set_test_filter(getenv("CUBEK_TEST_FILTER"));
    return _cmocka_run_group_tests(group, tests, count, NULL, NULL);
}
