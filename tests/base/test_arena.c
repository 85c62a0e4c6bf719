#include <setjmp.h>
#include <stdalign.h>
#include <string.h>

#include "base/arena.h"

#include <cmocka.h>

static void test_blocks_are_zeroed_aligned_and_apart(void **state)
{
    (void)state;
    /* The sizes fill a chunk exactly, pass one, and follow an oversized block. */
    static const size_t sizes[] = {0, 1, 3, 16, 17, 16384, 1, 100000, 5, 16383, 0, 2};
    CK_AUTO(ck_arena) arena = {0};
    unsigned char *blocks[CK_LENGTH(sizes)];
    size_t total_bytes = 0;
    for (size_t block = 0; block < CK_LENGTH(sizes); block++) {
        blocks[block] = ck_arena_allocate(&arena, sizes[block]);
        assert_int_equal((uintptr_t)blocks[block] % alignof(max_align_t), 0);
        for (size_t byte = 0; byte < sizes[block]; byte++)
            assert_int_equal(blocks[block][byte], 0);
        memset(blocks[block], (int)block + 1, sizes[block]);
        total_bytes += sizes[block];
    }
    for (size_t block = 0; block < CK_LENGTH(sizes); block++)
        for (size_t byte = 0; byte < sizes[block]; byte++)
            assert_int_equal(blocks[block][byte], block + 1);
    assert_int_equal(arena.total_bytes, total_bytes);
}

static void test_a_copy_ends_with_zero(void **state)
{
    (void)state;
    CK_AUTO(ck_arena) arena = {0};
    assert_string_equal(ck_arena_copy(&arena, "plane", 4), "plan");
    assert_string_equal(ck_arena_copy(&arena, NULL, 0), "");
}

static void test_formatting_has_no_length_limit(void **state)
{
    (void)state;
    CK_AUTO(ck_arena) arena = {0};
    assert_string_equal(ck_arena_format(&arena, "%s[%d]", "x", -3), "x[-3]");
    assert_int_equal(strlen(ck_arena_format(&arena, "%50000d", 1)), 50000);
}

static void test_a_released_arena_is_ready(void **state)
{
    (void)state;
    CK_AUTO(ck_arena) arena = {0};
    *CK_NEW(&arena, int64_t) = -1;
    ck_arena_release(&arena);
    assert_int_equal(arena.total_bytes, 0);
    assert_int_equal(*CK_NEW(&arena, int64_t), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_blocks_are_zeroed_aligned_and_apart),
        cmocka_unit_test(test_a_copy_ends_with_zero),
        cmocka_unit_test(test_formatting_has_no_length_limit),
        cmocka_unit_test(test_a_released_arena_is_ready),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
