/* Transaction barriers, TMA and wgmma, through kernels/pipeline.cu. */
#include "tests/simulator/rig.h"

typedef struct {
    const char *name;
    ck_dtype type;
    int columns;
    bool left_rows_are_k;
    bool right_rows_are_k;
    bool left_in_registers;
} variant;

/* Ragged every way, and with more tiles than cubes. */
enum {
    ROWS = 136,
    CUBES = 2,
    STEPS = 4,
    SHARED_BYTES = 96 << 10,
};

static ck_rig_tensor *add_operand(ck_rig *rig, ck_dtype type, int extent, bool rows_are_k, int box_rows)
{
    int depth = (STEPS * 128 - 48) / ck_dtypes[type].bytes;
    ck_rig_tensor *operand =
        ck_rig_tensor_add(rig, type, rows_are_k ? depth : extent, rows_are_k ? extent : depth);
    ck_rig_pass_map(rig, operand, rows_are_k ? 64 : box_rows);
    return operand;
}

static void prepare(ck_rig *rig, const variant *shape)
{
    ck_rig_open(rig, "sim:sm_90a", CUBES, 256, SHARED_BYTES);
    add_operand(rig, shape->type, ROWS, shape->left_rows_are_k, 64);
    add_operand(rig, shape->type, shape->columns, shape->right_rows_are_k, shape->columns);
    ck_rig_pass_map(
        rig, ck_rig_tensor_add(rig, ck_is_float(shape->type) ? CK_F32 : CK_I32, ROWS, shape->columns), 64);
    ck_rig_pass(rig, ROWS);
    ck_rig_pass(rig, STEPS);
}

static bool run(ck_rig *rig, const variant *shape, ck_edit edit)
{
    const char *definitions =
        ck_arena_format(&rig->arena,
                        "%s#define N %d\n#define LEFT_ROWS_ARE_K %d\n#define RIGHT_ROWS_ARE_K %d\n#define "
                        "LEFT_IN_REGISTERS %d",
                        ck_rig_define_type(rig, shape->type), shape->columns, shape->left_rows_are_k,
                        shape->right_rows_are_k, shape->left_in_registers);
    return ck_rig_run(rig, ck_rig_source(rig, "pipeline", definitions, edit));
}

static bool is_right(const ck_rig *rig, const variant *shape)
{
    return ck_rig_is_product(&rig->tensors[2], &rig->tensors[0], shape->left_rows_are_k, &rig->tensors[1],
                             shape->right_rows_are_k);
}

static const variant variants[] = {
    {"8 columns", CK_BF16, 8, false, false, false},
    {"256 columns", CK_F16, 256, false, false, false},
    {"left transposed", CK_BF16, 40, true, false, false},
    {"right transposed, in three panels", CK_BF16, 176, false, true, false},
    {"both transposed", CK_F16, 24, true, true, false},
    {"left in registers", CK_BF16, 72, false, true, true},
    {"i8", CK_I8, 48, false, false, false},
    {"u8, left in registers", CK_U8, 24, false, false, true},
};

static void test_pipeline(void **state)
{
    ck_rig *rig = *state;
    prepare(rig, rig->row);
    ck_rig_assert_ok(rig, run(rig, rig->row, (ck_edit){0}));
    assert_true(is_right(rig, rig->row));
}

/* ---- Mistakes in the kernel */

static const variant plain = {"", CK_BF16, 72, false, true, false};
static const variant from_registers = {"", CK_BF16, 72, false, true, true};

#define WAIT_FOR_LOADS "barrier_wait(full + turn % 2 * 8, turn / 2 % 2);"
#define WAIT_FOR_ROOM "barrier_wait(empty + turn % 2 * 8, turn / 2 % 2 ^ 1);"
#define WAIT_FOR_STEP "products_wait<LEFT_IN_REGISTERS ? 0 : 1>();"

static const ck_mistake mistakes[] = {
    {"a dropped wait for loads", {WAIT_FOR_LOADS, ""}, "race on shared byte"},
    {"a wait for loads by one plane",
     {WAIT_FOR_LOADS, "if (unit < 32) " WAIT_FOR_LOADS},
     "after the bulk load"},
    {"a wait for the wrong phase",
     {WAIT_FOR_LOADS, "barrier_wait(full + turn % 2 * 8, 0);"},
     "race on shared byte"},
    {"a dropped wait for room", {WAIT_FOR_ROOM, ""}, "arrivals of a phase that no wait has seen end"},
    {"a stage released while in use", {WAIT_FOR_STEP, ""}, "no wait orders this after the product"},
    {"a wait that leaves too much in flight", {WAIT_FOR_STEP, "products_wait<2>();"}, "after the product"},
    {"a dropped commit", {"products_commit();", ""}, "after the product"},
    {"a sum read in flight",
     {"products_wait<0>();", "Sum early = sum[0];\nproducts_wait<0>();\nsum[0] = early;"},
     NULL},
    {"a sum scaled in flight",
     {"products_begin();", "sum[3] *= 2;\nproducts_begin();"},
     "written before the wait"},
    {"a dropped products_begin", {"products_begin();", ""}, "no products_begin comes before it"},
    {"a product for half the group", {"products_begin();", "if (unit < 64) products_begin();"}, "divergence"},
    {"descriptors that differ",
     {"const u64 a = ", "const u64 a = unit / 64 * 2 + "},
     "disagree on its descriptors"},
    {"an operand inside a swizzle pattern",
     {"const u64 a = ", "const u64 a = 8 + "},
     "misaligned: an operand"},
    {"an operand past the end", {"const u64 a = ", "const u64 a = 8192 + "}, "out of bounds"},
    {"a wrong distance between panels", {"const u64 b =", "const u64 b = (u64)-(512 << 16) +"}, NULL},
    {"a dropped wait for a store", {"bulk_store_wait<0>();", ""}, "no wait orders this after the bulk store"},
    {"a store left in flight",
     {"bulk_store_wait<0>();", "if (column < 64 || top + gridDim.x * 64 < rows) bulk_store_wait<0>();"},
     "it ended with the bulk store of line"},
    {"loads left in flight",
     {"k < steps * STEP_ELEMENTS", "k < (steps + (top == 64)) * STEP_ELEMENTS"},
     "it ended with the bulk load of line"},
    {"a product left in flight",
     {"products_wait<0>();", "if (top + gridDim.x * 64 >= rows) return;\nproducts_wait<0>();"},
     "it ended with the product of line"},
    {"a dropped barrier before a store", {"sync_units(1, 128);", ""}, "race on shared byte"},
    {"a dropped barrier after a store", {"sync_units(2, 128);", ""}, "race on shared byte"},
    {"a dropped barrier after making barriers", {"sync_units(0, 256);", ""}, "shared byte"},
    {"a dropped fence before a store",
     {"fence_async(); // for the panel", ""},
     "no fence_async follows the store"},
    {"a dropped fence after making barriers",
     {"fence_async(); // for the barriers", ""},
     "no fence_async follows"},
    {"too many bytes expected",
     {"(barrier, STAGE_BYTES)", "(barrier, STAGE_BYTES + 16)"},
     "1 of 1 arrivals and 24576 of 24592 bytes"},
    {"too few bytes expected", {"(barrier, STAGE_BYTES)", "(barrier, PANEL_BYTES)"}, "expects 8192 bytes"},
    {"too many arrivals expected",
     {"barrier_init(empty + slot, 1)", "barrier_init(empty + slot, 3)"},
     "deadlock"},
    {"a barrier that was never made", {"barrier_init(empty + slot, 1);", ""}, "holds no barrier"},
    {"too many registers taken", {"registers_take<216>", "registers_take<224>"}, "wait at registers_take"},
    {"registers taken to fewer",
     {"registers_take<216>", "registers_take<64>"},
     "cannot bring its 128 registers"},
    {"a misaligned box", {"barrier, panel * 64, k", "barrier, panel * 64 + 4, k"}, "misaligned: a box"},
    {"a misaligned panel", {"&out, out_panel", "&out, out_panel + 64"}, "is not a multiple of 128"},
    {"a store at a negative coordinate", {"column, top);", "column, top - 1);"}, "negative coordinate"},
    {"too many coordinates", {"column, top);", "column, top, 0);"}, "3 coordinates for a map of 2"},
};

static const ck_mistake register_mistakes[] = {
    {"an operand loaded in flight",
     {WAIT_FOR_STEP, "products_wait<1>();"},
     "left operand of the product on line"},
    {"an operand written after products_begin",
     {"products_begin();", "products_begin();\nwords[5] ^= 1;"},
     "no products_begin follows the last write to its left operand"},
    {"a sum written after products_begin",
     {"products_begin();", "products_begin();\nsum[5] += 1;"},
     "no products_begin follows the last write to its sum"},
};

static void assert_caught(ck_rig *rig, const variant *shape)
{
    const ck_mistake *mistake = rig->row;
    prepare(rig, shape);
    bool ran = run(rig, shape, mistake->edit);
    ck_rig_assert_caught(rig, mistake, ran, ran && is_right(rig, shape));
}

static void test_mistake(void **state)
{
    assert_caught(*state, &plain);
}

static void test_register_mistake(void **state)
{
    assert_caught(*state, &from_registers);
}

static void test_integers_have_fewer_shapes(void **state)
{
    ck_rig *rig = *state;
    const variant shape = {"", CK_I8, 40, false, false, false};
    prepare(rig, &shape);
    assert_false(run(rig, &shape, (ck_edit){0}));
    ck_rig_assert_error(&rig->error, CK_ERROR_DEVICE_LOST, "no product of this type has 40 columns");
}

/* ---- Mistakes in the output's map */

typedef enum {
    ADDRESS,
    ROW_LENGTH,
    ROW_COUNT,
    STRIDE,
    BOX_ROWS
} map_field;

static const struct map_mistake {
    const char *name;
    map_field field;
    int change;
    ck_error_kind kind;
    const char *message;
} map_mistakes[] = {
    {"a misaligned address", ADDRESS, 8, CK_ERROR_INTERNAL, "address must be a multiple of 16"},
    {"a misaligned stride", STRIDE, 1, CK_ERROR_INTERNAL, "strides are multiples of 16 bytes"},
    {"a negative stride", STRIDE, -144, CK_ERROR_INTERNAL, "below 2^40, not -288"},
    {"a tall box", BOX_ROWS, 193, CK_ERROR_INTERNAL, "from 1 to 256, not 257"},
    {"a map larger than its tensor", ROW_COUNT, 1, CK_ERROR_DEVICE_LOST, "out of bounds: a global store"},
    {"rows that end inside 16 bytes", ROW_LENGTH, -1, CK_ERROR_DEVICE_LOST, "whole runs of 16 bytes"},
    {"an empty tensor", ROW_COUNT, -ROWS, CK_ERROR_DEVICE_LOST, "never encoded"},
};

static void test_map_mistake(void **state)
{
    ck_rig *rig = *state;
    const struct map_mistake *row = rig->row;
    prepare(rig, &plain);
    ck_map_plan *map = &rig->plan->passes[0].maps[2];
    const int words[] = {[ADDRESS] = map->address_word,
                         [ROW_LENGTH] = map->size_words[0],
                         [ROW_COUNT] = map->size_words[1],
                         [STRIDE] = map->stride_words[1]};
    if (row->field == BOX_ROWS)
        map->box[1] += row->change;
    else
        rig->words[words[row->field]] += (uint64_t)row->change;
    assert_false(run(rig, &plain, (ck_edit){0}));
    ck_rig_assert_error(&rig->error, row->kind, row->message);
}

static void test_a_dimension_of_one_may_have_any_stride(void **state)
{
    ck_rig *rig = *state;
    prepare(rig, &plain);
    ck_map_plan *map = &rig->plan->passes[0].maps[2];
    rig->tensors[2].rows = 1;
    rig->words[map->size_words[1]] = 1;
    rig->words[map->stride_words[1]] = (uint64_t)-3;
    ck_rig_assert_ok(rig, run(rig, &plain, (ck_edit){0}));
    assert_true(is_right(rig, &plain));
}

/* ---- stmatrix */

static bool run_transpose(ck_rig *rig, const char *device)
{
    ck_rig_open(rig, device, 1, 32, 1024);
    ck_rig_pass(rig, ck_rig_tensor_add(rig, CK_I16, 32, 8)->address);
    ck_rig_pass(rig, ck_rig_tensor_add(rig, CK_I16, 32, 8)->address);
    return ck_rig_run(rig, ck_rig_source(rig, "transpose", "", (ck_edit){0}));
}

static void test_stored_matrices(void **state)
{
    ck_rig *rig = *state;
    ck_rig_assert_ok(rig, run_transpose(rig, "sim:sm_90a"));
    for (int at = 0; at < 256; at++) {
        int mirrored = at / 64 * 64 + at % 8 * 8 + at / 8 % 8;
        assert_true(ck_rig_get(&rig->tensors[1], at) == ck_rig_get(&rig->tensors[0], mirrored));
    }
}

static void test_other_targets_lack_these_primitives(void **state)
{
    ck_rig *rig = *state;
    assert_false(run_transpose(rig, "sim:sm_80"));
    ck_rig_assert_error(&rig->error, CK_ERROR_INTERNAL, "store_matrices");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CK_RIG_TEST(test_integers_have_fewer_shapes),
        CK_RIG_TEST(test_a_dimension_of_one_may_have_any_stride),
        CK_RIG_TEST(test_stored_matrices),
        CK_RIG_TEST(test_other_targets_lack_these_primitives),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    failures += CK_RIG_RUN_ROWS(test_pipeline, variants);
    failures += CK_RIG_RUN_ROWS(test_mistake, mistakes);
    failures += CK_RIG_RUN_ROWS(test_register_mistake, register_mistakes);
    failures += CK_RIG_RUN_ROWS(test_map_mistake, map_mistakes);
    return failures;
}
