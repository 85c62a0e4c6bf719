/* The primitives that every GPU has, and mma.sync. */
#include <math.h>
#include <string.h>

#include "tests/simulator/rig.h"

/* ---- Memory and barriers */

static bool run_reverse(ck_rig *rig, const char *device, ck_edit edit, bool *is_right)
{
    enum {
        CUBES = 5,
        TILE = 256
    };
    ck_rig_open(rig, device, CUBES, 64, TILE * 4);
    const ck_rig_tensor *from = ck_rig_tensor_add(rig, CK_F32, CUBES, TILE);
    const ck_rig_tensor *to = ck_rig_tensor_add(rig, CK_F32, CUBES, TILE);
    ck_rig_pass(rig, from->address);
    ck_rig_pass(rig, to->address);
    bool ran = ck_rig_run(rig, ck_rig_source(rig, "reverse", "", edit));
    *is_right = true;
    for (int at = 0; at < CUBES * TILE; at++)
        *is_right &= ck_rig_get(to, at) == ck_rig_get(from, at ^ (TILE - 1));
    return ran;
}

static const struct {
    const char *name;
} devices[] = {{"sim:sm_75"},  {"sim:sm_80"},  {"sim:sm_90"},  {"sim:sm_90a"},
               {"sim:sm_121"}, {"sim:gfx90a"}, {"sim:gfx1100"}};

static void test_reverse(void **state)
{
    ck_rig *rig = *state;
    const char *device = *(const char *const *)rig->row;
    bool is_right = false;
    ck_rig_assert_ok(rig, run_reverse(rig, device, (ck_edit){0}, &is_right));
    assert_true(is_right);
    assert_string_equal(rig->device->info.id, device);
}

static const ck_mistake reverse_mistakes[] = {
    {"a dropped barrier", {"sync_units(0, 64);", ""}, "race on shared byte"},
    {"a barrier for one plane only",
     {"sync_units(0, 64);", "sync_plane();"},
     "no barrier orders this after the"},
    {"a store over what others still load",
     {"(255 - i) * 4));", "(255 - i) * 4));\nstore_shared(tile + unit * 16, 0.5f);"},
     "race on shared byte"},
    {"two values stored in one place",
     {"tile + unit * 16", "tile + unit / 2 * 16"},
     "after the store by unit"},
    {"a load past the end",
     {"from + first + unit * 4", "from + first + unit * 4 + 4"},
     "cube 4: unit 63, load on line 9: out of bounds: a global load of 16 bytes at offset 5120"},
    {"a store before the start", {"to + first + i", "to + first + i - 1"}, "store of 4 bytes at offset -4"},
    {"a misaligned global vector",
     {"from + first + unit * 4", "from + first + unit"},
     "misaligned: a global load"},
    {"a shared load past the end",
     {"255 - i", "256 - i"},
     "out of bounds: 4 bytes at shared byte 1024, of 1024"},
    {"a forgotten shared base", {"shared_base()", "0"}, "out of bounds"},
    {"a misaligned shared load", {"(255 - i) * 4", "(255 - i) * 2"}, "misaligned: shared byte"},
    {"a barrier that one plane skips",
     {"sync_units(0, 64);", "if (unit >= 32) return;\nsync_units(0, 64);"},
     "deadlock: units 0 to 31 wait at sync_units on line 12; units 32 to 63 have ended"},
    {"planes at different barriers", {"sync_units(0, 64);", "sync_units(unit / 32, 64);"}, "deadlock"},
    {"a barrier for part of a plane", {"sync_units(0, 64);", "sync_units(0, 48);"}, "whole planes"},
    {"a barrier that no cube has", {"sync_units(0, 64);", "sync_units(16, 64);"}, "there is no barrier 16"},
};

static void test_reverse_mistake(void **state)
{
    ck_rig *rig = *state;
    const ck_mistake *mistake = rig->row;
    bool is_right = false;
    bool ran = run_reverse(rig, "sim:sm_80", mistake->edit, &is_right);
    ck_rig_assert_caught(rig, mistake, ran, is_right);
}

static const ck_mistake poisons[] = {
    {"registers that were never set", {"load_global_vector<4>(values, from + first + unit * 4);", ""}, NULL},
    {"shared memory that only another cube stored",
     {"store_shared_vector", "if (blockIdx.x) store_shared_vector"},
     NULL},
};

static void test_poison(void **state)
{
    ck_rig *rig = *state;
    bool is_right = false;
    ck_rig_assert_ok(rig, run_reverse(rig, "sim:sm_80", ((const ck_mistake *)rig->row)->edit, &is_right));
    assert_true(isnan(ck_rig_get(&rig->tensors[1], 0)));
}

static const ck_mistake liberties[] = {
    {"units store one value in one place",
     {"sync_units(0, 64);", "f32 same = load_global(from + first + 7);\nsync_units(0, 64);\n"
                            "store_shared(tile + 28, 0.5f);\nsync_units(0, 64);\n"
                            "store_shared(tile + 28, same);\nsync_units(0, 64);"},
     NULL},
    {"a unit holds many arrays of 16K elements",
     {"undefined(values);", "f64 large[8][16384];\nundefined(large);"},
     NULL},
};

static void test_liberty(void **state)
{
    ck_rig *rig = *state;
    bool is_right = false;
    ck_rig_assert_ok(rig, run_reverse(rig, "sim:sm_80", ((const ck_mistake *)rig->row)->edit, &is_right));
    assert_true(is_right);
}

/* ---- Shuffles, votes and atomics */

static bool run_planes(ck_rig *rig, const char *target, ck_edit edit)
{
    int units = 3 * ck_target_find(target)->plane_dim;
    ck_rig_open(rig, ck_arena_format(&rig->arena, "sim:%s", target), 2, units, units);
    ck_rig_pass(rig, ck_rig_tensor_add(rig, CK_I32, 2 * units, 1)->address);
    ck_rig_pass(rig, ck_rig_tensor_add(rig, CK_I64, 2 * units, 4)->address);
    ck_rig_tensor *totals = ck_rig_tensor_add(rig, CK_I32, 3, 1);
    memset(totals->host, 0, 3 * sizeof(int32_t));
    ck_rig_pass(rig, totals->address);
    return ck_rig_run(rig, ck_rig_source(rig, "planes", "", edit));
}

static const struct {
    const char *name;
} plane_targets[] = {{"sm_80"}, {"gfx942"}, {"gfx1100"}};

static void test_shuffles_votes_and_atomics(void **state)
{
    ck_rig *rig = *state;
    const char *target = *(const char *const *)rig->row;
    int lanes = ck_target_find(target)->plane_dim;
    ck_rig_assert_ok(rig, run_planes(rig, target, (ck_edit){0}));
    int64_t totals[3] = {0};
    for (int index = 0; index < rig->tensors[0].rows; index++) {
        int first = index / lanes * lanes;
        int64_t neighbour = (int64_t)ck_rig_get(&rig->tensors[0], first + (index + 1) % lanes);
        int64_t expected[4] = {0, 0, neighbour, neighbour};
        for (int lane = 0; lane < lanes; lane++) {
            int64_t value = (int64_t)ck_rig_get(&rig->tensors[0], first + lane);
            expected[0] += value;
            expected[1] |= (int64_t)((uint64_t)(value & 1) << lane);
        }
        assert_memory_equal(rig->tensors[1].host + index * sizeof expected, expected, sizeof expected);
        totals[0] += neighbour;
        totals[1] = ck_min(totals[1], neighbour);
        totals[2] = ck_max(totals[2], neighbour);
    }
    for (int at = 0; at < 3; at++)
        assert_int_equal((int64_t)ck_rig_get(&rig->tensors[2], at), totals[at]);
}

static const ck_mistake plane_mistakes[] = {
    {"a dropped sync_plane", {"sync_plane();", ""}, "race on shared byte"},
    {"a shuffle for a sync_plane", {"sync_plane();", "shuffle(value, 0);"}, "race on shared byte"},
    {"a value that is not uniform",
     {"threadIdx.x / PLANE_LANES", "threadIdx.x / 16"},
     "the lanes disagree on the value"},
    {"a shuffle that some lanes skip", {"sum += shuffle_xor", "if (lane) sum += shuffle_xor"}, "divergence"},
    {"lanes that end before a vote",
     {"const Lanes odd", "if (lane > 20) return;\nconst Lanes odd"},
     "wait at ballot"},
    {"an atomic past the end", {"totals + 2", "totals + 3"}, "out of bounds: a global atomic"},
};

static void test_plane_mistake(void **state)
{
    ck_rig *rig = *state;
    const ck_mistake *mistake = rig->row;
    ck_rig_assert_caught(rig, mistake, run_planes(rig, "sm_80", mistake->edit), true);
}

/* ---- Arithmetic */

static void test_approximations_use_much_of_their_allowance(void **state)
{
    enum {
        COUNT = 128
    };
    ck_rig *rig = *state;
    ck_rig_open(rig, "sim:sm_80", 1, COUNT, 0);
    ck_rig_tensor *from = ck_rig_tensor_add(rig, CK_F32, COUNT, 1);
    const ck_rig_tensor *to = ck_rig_tensor_add(rig, CK_F32, COUNT, 3);
    for (int at = 0; at < COUNT; at++)
        ck_rig_set(from, at, (at - 63.5) / 19);
    ck_rig_pass(rig, from->address);
    ck_rig_pass(rig, to->address);
    ck_rig_assert_ok(rig, ck_rig_run(rig, ck_rig_source(rig, "approximate", "", (ck_edit){0})));

    const double allowed[] = {0x3p-23, 0x3p-24, 0x1p-11};
    for (int function = 0; function < 3; function++) {
        double worst = 0;
        for (int at = 0; at < COUNT; at++) {
            double value = ck_rig_get(from, at);
            double exact[] = {exp2(value), 1 / value, tanh(value)};
            worst = fmax(worst, fabs(ck_rig_get(to, at * 3 + function) / exact[function] - 1));
        }
        assert_true(worst <= allowed[function] && worst > allowed[function] / 3);
    }
}

static const struct product {
    const char *name;
    ck_dtype type;
    bool right_rows_are_k;
} products[] = {
    {"f16", CK_F16, false}, {"bf16", CK_BF16, false}, {"bf16, transposed", CK_BF16, true},
    {"i8", CK_I8, false},   {"u8", CK_U8, false},
};

static void test_plane_product(void **state)
{
    ck_rig *rig = *state;
    const struct product *row = rig->row;
    ck_rig_open(rig, "sim:sm_80", 1, 32, 1024);
    int depth = 32 / ck_dtypes[row->type].bytes;
    const ck_rig_tensor *left = ck_rig_tensor_add(rig, row->type, 16, depth);
    const ck_rig_tensor *right = ck_rig_tensor_add(rig, row->type, 16, depth);
    const ck_rig_tensor *sum = ck_rig_tensor_add(rig, ck_is_float(row->type) ? CK_F32 : CK_I32, 16, 16);
    for (int at = 0; at < rig->tensor_count; at++)
        ck_rig_pass(rig, rig->tensors[at].address);
    const char *definitions = ck_arena_format(&rig->arena, "%s#define RIGHT_ROWS_ARE_K %d",
                                              ck_rig_define_type(rig, row->type), row->right_rows_are_k);
    ck_rig_assert_ok(rig, ck_rig_run(rig, ck_rig_source(rig, "plane_product", definitions, (ck_edit){0})));
    assert_true(ck_rig_is_product(sum, left, false, right, row->right_rows_are_k));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CK_RIG_TEST(test_approximations_use_much_of_their_allowance),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    failures += CK_RIG_RUN_ROWS(test_reverse, devices);
    failures += CK_RIG_RUN_ROWS(test_reverse_mistake, reverse_mistakes);
    failures += CK_RIG_RUN_ROWS(test_poison, poisons);
    failures += CK_RIG_RUN_ROWS(test_liberty, liberties);
    failures += CK_RIG_RUN_ROWS(test_shuffles_votes_and_atomics, plane_targets);
    failures += CK_RIG_RUN_ROWS(test_plane_mistake, plane_mistakes);
    failures += CK_RIG_RUN_ROWS(test_plane_product, products);
    return failures;
}
