#include <setjmp.h>
#include <string.h>

#include "base/text.h"

#include <cmocka.h>

static void test_a_zeroed_text_is_empty(void **state)
{
    (void)state;
    CK_AUTO(ck_text) text = {0};
    assert_string_equal(ck_text_string(&text), "");
    ck_text_append(&text, NULL, 0);
    assert_string_equal(ck_text_string(&text), "");
    assert_int_equal(text.length, 0);
}

static void test_growth_keeps_the_bytes_and_the_zero(void **state)
{
    (void)state;
    CK_AUTO(ck_text) text = {0};
    for (size_t length = 0; length < 5000; length++) {
        unsigned char byte = length % 251;
        ck_text_append(&text, &byte, 1);
        assert_int_equal(text.length, length + 1);
        assert_int_equal(text.data[text.length], 0);
    }
    for (size_t index = 0; index < text.length; index++)
        assert_int_equal((unsigned char)text.data[index], index % 251);
}

static void test_formatting_may_read_the_text_itself(void **state)
{
    (void)state;
    CK_AUTO(ck_text) text = {0};
    ck_text_add(&text, "100%");
    ck_text_format(&text, " %-300s|", text.data);
    assert_int_equal(text.length, 306);
    assert_memory_equal(text.data, "100% 100% ", 10);
}

static void test_reserved_room_is_not_counted(void **state)
{
    (void)state;
    CK_AUTO(ck_text) text = {0};
    ck_text_add(&text, "ab");
    char *room = ck_text_reserve(&text, 1000);
    assert_ptr_equal(room, text.data + 2);
    assert_true(text.capacity > 1002);
    assert_string_equal(ck_text_string(&text), "ab");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_zeroed_text_is_empty),
        cmocka_unit_test(test_growth_keeps_the_bytes_and_the_zero),
        cmocka_unit_test(test_formatting_may_read_the_text_itself),
        cmocka_unit_test(test_reserved_room_is_not_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
