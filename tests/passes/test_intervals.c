/* `may` and `must` are always true to the tile, and for the usual masks they miss nothing. */
#include <stdlib.h>

#include "codegen/ir/build.h"
#include "tests/passes/support.h"

enum {
    ROWS = 21,
    COLUMNS = 27,
    TILE_ROWS = 4,
    TILE_COLUMNS = 6,
    RANDOM_CONDITIONS = 600
};

/* clang-format off */
static const char kernel_format[] = CK_JSON(
    {"kernel": {"inputs": {"dense": "bool[I, J]", "doc": "i32[J]", "time": "bf16[J]", "small": "i8[J]", "large": "u64[J]",
                           "offsets": "i64[2]", "window": "i32 = 7", "scale": "f32 = 0.25"},
                "outputs": {"y": "bool[I, J]"}, "axes": {"i": "I", "j": "J"}, "grid": ["i"], "tile": {"i": 4, "j": 6},
                "body": [{"for": "j", "where": "%s", "do": ["y[i, j] = true"]}]}});

static const char tensors[] =
    "dense=bool[21,27]:data(1,1,1,1,1,1,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1) "
    "doc=i32[27]:data(0,0,0,0,0,0,0,0,0,1,1,1,2,2,2,2,2,2,2,2,2,2,2,2,2,3,3) "
    "time=bf16[27]:data(0,1,2,3,4,5,6,7,nan,9,10,11,-inf,0,1,1,1,inf,18,19,20,21,22,23,24,25,26) "
    "small=i8[27]:data(-128,-128,-1,0,1,2,3,3,3,3,3,3,127,126,125,124,123,122) large=u64[27] "
    "offsets=i64[2]:data(5,9223372036854775000)";

static const struct condition_row {
    const char *name;
    bool is_tight;
} rows[] = {
    {"j <= i", true},
    {"j <= i + J - I", true},
    {"i - window < j and j <= i", true},
    {"abs(i - j) < window", true},
    {"j < 8 or j <= i", true},
    {"not (j > 2 * i - 3)", true},
    {"i // 8 == j // 8", true},
    {"i >> 3 != j >> 3", true},
    {"(i - 9) // -4 < j - 8", true},
    {"j % 16 < 7", true},
    {"j < doc[20] * 7", true},
    {"j <= i + offsets[0]", true},
    {"min(i, 12) >= max(j, 3)", true},
    {"j < (6 if i < 8 else 20)", true},
    {"doc[i] == doc[j]", true},
    {"dense[i, j]", true},
    {"f32(j) * scale > i - 10", true},
    {"first(j) > 6", true},
    {"time[j] < 7", false},
    {"time[j] * 0 <= 1", false},
    {"time[i] - time[j] <= inf", false},
    {"i32(time[j]) != 0", false},
    {"not isnan(time[j])", false},
    {"i8(j * 9) > 0", false},
    {"small[j] + i8(100) > 0", false},
    {"j * 40 + offsets[1] > 0", false},
    {"large[j] > u64(i) << 60", false},
    {"cumsum(j, over=j) > 20", false},
};
/* clang-format on */

static int shown_operand;

/* Makes the output show one of the WHERE's tests in place of its condition. */
static bool show_test(ck_pass *pass, ck_error *error)
{
    if (!run_and_narrow(pass, error))
        return false;
    ck_node *where = first_node(pass, CK_OP_WHERE);
    ck_builder builder = ck_builder_after(pass, where);
    first_node(pass, CK_OP_STORE)->mask = where->operands[shown_operand];
    while (where->body.first) {
        ck_node *moved = where->body.first;
        ck_node_remove(moved);
        ck_node_insert(&builder, moved);
    }
    return true;
}

static bool tile_has(const ck_trial *trial, int top, int left, bool value)
{
    for (int row = top; row < ck_min(top + TILE_ROWS, ROWS); row++) {
        for (int column = left; column < ck_min(left + TILE_COLUMNS, COLUMNS); column++) {
            if (ck_trial_get(trial, CK_TRIAL_EXPECTED, "y", row * COLUMNS + column) == value)
                return true;
        }
    }
    return false;
}

static void check_tight(ck_trial *trial, bool is_must)
{
    shown_operand = is_must ? 2 : 1;
    assert_true(ck_trial_run_rewritten(trial, show_test));
    for (int top = 0; top < ROWS; top += TILE_ROWS) {
        for (int left = 0; left < COLUMNS; left += TILE_COLUMNS) {
            bool expected = is_must ? !tile_has(trial, top, left, false) : tile_has(trial, top, left, true);
            if (ck_trial_get(trial, CK_TRIAL_ACTUAL, "y", top * COLUMNS + left) != expected)
                fail_msg("`%s` is not %d at [%d, %d]", is_must ? "must" : "may", expected, top, left);
        }
    }
}

static const ck_pass *check_sound(ck_trial *trial, const char *condition)
{
    const char *params = ck_arena_format(&trial->arena, kernel_format, condition);
    const ck_pass *pass = first_pass(trial, params, tensors, run_and_narrow);
    if (!keeps_meaning(trial))
        fail_msg("%s: %s", condition, trial->error.message);
    return pass;
}

static void test_row(void **state)
{
    const struct condition_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    const ck_pass *pass = check_sound(&trial, row->name);
    const ck_node *where = first_node(pass, CK_OP_WHERE);
    assert_true(ck_node_is_pure(pass, where->operands[1]) && ck_node_is_pure(pass, where->operands[2]));
    if (row->is_tight) {
        check_tight(&trial, false);
        check_tight(&trial, true);
    }
}

static void test_a_pinned_mask_is_seen_through(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    /* clang-format off */
    const char *params = CK_JSON(
        {"kernel": {"inputs": {"x": "f32[I, J]"}, "outputs": {"y": "bool[I, J]"}, "axes": {"i": "I", "j": "J"},
                    "grid": ["i", "j"], "tile": {"i": 4, "j": 6}, "layouts": {"kept": "unit"},
                    "body": ["kept: bool[i, j] = j <= i", {"where": "kept", "do": ["y[i, j] = true"]}]}});
    /* clang-format on */
    const ck_pass *pass = first_pass(&trial, params, "x=f32[21,27]", run_and_narrow);
    assert_int_equal(first_node(pass, CK_OP_WHERE)->operands[0]->op, CK_OP_READ);
    assert_true(keeps_meaning(&trial));
    check_tight(&trial, false);
    check_tight(&trial, true);
}

/* ---- Random conditions */

#define PICK(list) (list)[lrand48() % CK_LENGTH(list)]

static const char *random_condition(ck_arena *arena, int depth);

static const char *random_number(ck_arena *arena, const char *type, int depth)
{
    static const char *const types[] = {"i64", "i64", "i32", "i8", "u8", "u64", "f64"};
    static const char *const leaves[] = {"i",       "j",      "i",       "j",          "i - 9",
                                         "j - 13",  "doc[j]", "doc[i]",  "small[j]",   "large[i]",
                                         "time[j]", "window", "-window", "offsets[1]", "first(j)",
                                         "i64(0)",  "i64(1)", "i64(-1)", "i64(4)"};
    static const char *const operators[] = {"+", "-", "*", "+", "-", "//", "%", ">>", "<<", "&", "|", "^"};
    static const char *const functions[] = {"min", "max", "cdiv", "div_trunc", "rem_trunc", "saturating_add"};
    bool is_float = type[0] == 'f';
    if (depth == 0)
        return ck_arena_format(arena, "%s(%s)", type, PICK(leaves));

    const char *a = random_number(arena, type, depth - 1);
    const char *b = random_number(arena, type, lrand48() % depth);
    switch (lrand48() % 8) {
    case 0:
        return ck_arena_format(arena, "%s(%s)", type, random_number(arena, PICK(types), depth - 1));
    case 1:
        return ck_arena_format(arena, "%s(%s)", lrand48() % 2 ? "abs" : "-", a);
    case 2:
        return ck_arena_format(arena, "(%s if %s else %s)", a, random_condition(arena, depth - 1), b);
    case 3:
        return ck_arena_format(arena, "%s(%s, %s)", is_float ? functions[lrand48() % 2] : PICK(functions), a,
                               b);
    case 4:
        return is_float ? ck_arena_format(arena, "floor(%s / %s)", a, b) : ck_arena_format(arena, "(~%s)", a);
    default:
        return ck_arena_format(arena, "(%s %s %s)", a, is_float ? operators[lrand48() % 3] : PICK(operators),
                               b);
    }
}

static const char *random_condition(ck_arena *arena, int depth)
{
    static const char *const types[] = {"i64", "i64", "i64", "i32", "i8", "u8", "u64", "f64"};
    static const char *const comparisons[] = {"<", "<=", "==", "!=", ">"};
    static const char *const joins[] = {"and", "or", "and not", "!="};
    if (depth > 0 && lrand48() % 4 == 0) {
        const char *a = random_condition(arena, depth - 1);
        const char *b = random_condition(arena, depth - 1);
        return ck_arena_format(arena, "(%s %s %s)", a, PICK(joins), b);
    }
    const char *type = PICK(types);
    const char *a = random_number(arena, type, depth);
    const char *b = random_number(arena, type, depth / 2);
    return ck_arena_format(arena, "(%s %s %s)", a, PICK(comparisons), b);
}

static void test_random_conditions(void **state)
{
    (void)state;
    for (int seed = 1; seed <= RANDOM_CONDITIONS; seed++) {
        CK_AUTO(ck_trial) trial = {0};
        srand48(seed);
        check_sound(&trial, random_condition(&trial.arena, 1 + seed % 3));
    }
}

int main(void)
{
    struct CMUnitTest tests[CK_LENGTH(rows) + 2] = {cmocka_unit_test(test_a_pinned_mask_is_seen_through),
                                                    cmocka_unit_test(test_random_conditions)};
    size_t count = 2;
    ADD_ROWS(tests, count, rows, test_row);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
