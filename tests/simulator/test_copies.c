/* cp.async. */
#include "tests/simulator/rig.h"

enum {
    ROW = 256,
    COUNT = 4 * ROW + 7
};

static bool run_copies(ck_rig *rig, const char *device, ck_edit edit)
{
    ck_rig_open(rig, device, 1, 64, 2 * ROW * 4);
    ck_rig_pass(rig, ck_rig_tensor_add(rig, CK_F32, COUNT, 1)->address);
    ck_rig_pass(rig, ck_rig_tensor_add(rig, CK_F32, ROW, 1)->address);
    ck_rig_pass(rig, COUNT);
    return ck_rig_run(rig, ck_rig_source(rig, "copies", "", edit));
}

static void test_a_ring_of_copies_fills_its_tail_with_zeros(void **state)
{
    ck_rig *rig = *state;
    ck_rig_assert_ok(rig, run_copies(rig, "sim:sm_80", (ck_edit){0}));
    for (int column = 0; column < ROW; column++) {
        double sum = 0;
        for (int at = column; at < COUNT; at += ROW)
            sum += ck_rig_get(&rig->tensors[0], at);
        assert_true(ck_rig_get(&rig->tensors[1], ROW - 1 - column) == sum);
    }
}

static void test_a_target_without_them_refuses_copies(void **state)
{
    ck_rig *rig = *state;
    assert_false(run_copies(rig, "sim:sm_75", (ck_edit){0}));
    ck_rig_assert_error(&rig->error, CK_ERROR_INTERNAL, "copy_async");
}

static const ck_mistake mistakes[] = {
    {"a dropped wait", {"copies_wait<0>();\n", "\n"}, "no wait orders this after the copy"},
    {"a wait that leaves too much", {"copies_wait<0>();\n", "copies_wait<1>();\n"}, "after the copy"},
    {"a dropped commit", {"copies_commit();", ""}, "after the copy"},
    {"a dropped barrier", {"sync_units(0, 64);", ""}, "race on shared byte"},
    {"a copy over what others still load",
     {"sync_units(0, 64);\n        fetch(from, count, row + 1);",
      "fetch(from, count, row + 1);sync_units(0, 64);"},
     "race on shared byte"},
    {"a copy in flight at the end", {"copies_wait<0>(); //", "//"}, "ended with this copy in flight"},
    {"a copy past the end", {"first, bytes);", "first, 16);"}, "out of bounds: a global load"},
    {"a misaligned copy", {"from + first", "from + first + 1"}, "misaligned"},
};

static void test_mistake(void **state)
{
    ck_rig *rig = *state;
    const ck_mistake *mistake = rig->row;
    ck_rig_assert_caught(rig, mistake, run_copies(rig, "sim:sm_80", mistake->edit), true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CK_RIG_TEST(test_a_ring_of_copies_fills_its_tail_with_zeros),
        CK_RIG_TEST(test_a_target_without_them_refuses_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + CK_RIG_RUN_ROWS(test_mistake, mistakes);
}
