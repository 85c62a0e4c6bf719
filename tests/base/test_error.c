#include <setjmp.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

#include <cmocka.h>

static void test_a_failure_fills_every_field(void **state)
{
    (void)state;
    ck_error error;
    ck_location location = {"/kernel/body/1", 17};
    assert_false(ck_fail_at(&error, CK_ERROR_INVALID_KERNEL, location, "unknown name '%s'", "kk"));
    assert_string_equal(ck_error_kind_name(error.kind), "invalid_kernel");
    assert_int_equal(ck_error_kind_code(error.kind), -32602);
    assert_string_equal(error.pointer, "/kernel/body/1");
    assert_int_equal(error.column, 17);
    assert_string_equal(error.message, "unknown name 'kk'");

    assert_false(ck_fail(&error, CK_ERROR_LIMIT, "too large"));
    assert_string_equal(error.pointer, "");
    assert_int_equal(error.column, 0);
}

static void test_an_error_may_wrap_itself(void **state)
{
    (void)state;
    ck_error error;
    ck_error_set(&error, CK_ERROR_INTERNAL, (ck_location){"/args/x", 2}, "cause");
    ck_error_set(&error, error.kind, (ck_location){error.pointer, error.column}, "pass 1: %s", error.message);
    assert_string_equal(error.message, "pass 1: cause");
    assert_string_equal(error.pointer, "/args/x");
}

static void test_long_text_is_cut_between_characters(void **state)
{
    (void)state;
    for (int padding = 0; padding < 3; padding++) {
        CK_AUTO(ck_text) text = {0};
        ck_text_append(&text, "ab", (size_t)padding);
        for (int count = 0; count < 1000; count++)
            ck_text_add(&text, "€");
        ck_error error;
        ck_error_set(&error, CK_ERROR_INTERNAL, (ck_location){text.data, 0}, "%s", text.data);
        assert_int_equal(strlen(error.message), padding + (sizeof error.message - 1 - padding) / 3 * 3);
        assert_int_equal(strlen(error.pointer), padding + (sizeof error.pointer - 1 - padding) / 3 * 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_failure_fills_every_field),
        cmocka_unit_test(test_an_error_may_wrap_itself),
        cmocka_unit_test(test_long_text_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
