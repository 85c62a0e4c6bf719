/* The questions that back ends ask of the IR, the validator and the printer. */
#include <string.h>

#include "codegen/ir/build.h"
#include "codegen/ir/print.h"
#include "tests/passes/support.h"

#define UNEVEN INT64_MIN

/* clang-format off */
static const char index_format[] = CK_JSON(
    {"kernel": {"inputs": {"x": "f32[N]", "shift": "i32 = 3", "far": "i64 = 4611686018427387904"}, "outputs": {"y": "f32[N]"},
                "axes": {"n": "N"}, "grid": [], "tile": {"n": 8},
                "body": [{"for": "n", "to": "shift + 20", "do": ["y[n] = x[%s]"]}]}});

static const struct index_row {
    const char *name;
    int64_t step;
    bool is_axis;
    bool is_within;
} index_rows[] = {
    {"n", 1, true, true},
    {"i32(n)", 1, true, true},
    {"first(n)", 0, false, true},
    {"n + 1", 1, false, false},
    {"n - 1", 1, false, false},
    {"shift - 3 * n", -3, false, false},
    {"(n << 2) + n", 5, false, false},
    {"n // 2", UNEVEN, false, true},
    {"min(n, 5)", UNEVEN, false, true},
    {"max(n, 5)", UNEVEN, false, false},
    {"n * shift", UNEVEN, false, false},
    {"i8(n)", UNEVEN, false, false},
    {"n + far", UNEVEN, false, false},
};

static const char store_format[] = CK_JSON(
    {"kernel": {"inputs": {"x": "f32[M, N]", "h": "f16[M, N]"}, "outputs": {"y": "%s"},
                "axes": {"m": "M", "n": "N"}, "grid": ["m"], "tile": {"m": 4, "n": 8}, "body": [%s]}});

#define LOOP(statement) CK_JSON({"for": "n", "do": [statement]})

static const struct store_row {
    const char *name;
    const char *output;
    const char *body;
    bool is_covered;
    bool may_approximate;
} store_rows[] = {
    {"a plain store", "f32[M, N]", LOOP("y[m, n] = exp(x[m, n])"), true, false},
    {"a transposed narrow store", "f16[N, M]", LOOP("y[n, m] = exp(x[m, n])"), true, true},
    {"a dimension of one", "f32[M, 1]", CK_JSON("y[m, 0] = sum(exp(h[m, n]), over=n)"), true, false},
    {"a larger output", "f32[M, N + 1]", LOOP("y[m, n] = x[m, n]"), false, false},
    {"a diagonal", "f32[M, M]", CK_JSON("y[m, m] = 1"), false, false},
    {"a shifted store", "f32[M, N]", LOOP("y[m, n + 1] = x[m, n]"), false, false},
    {"a store that reads", "f32[M, N]", LOOP("y[m, n] = y[m, n] * x[m, n]"), false, false},
    {"an atomic", "f32[M, N]", LOOP("y[m, n] += x[m, n]"), false, false},
    {"a masked store", "f32[M, N]", CK_JSON({"for": "n", "where": "n < m", "do": ["y[m, n] = 1"]}), false, false},
    {"a late start", "f32[M, N]", CK_JSON({"for": "n", "from": 1, "do": ["y[m, n] = 1"]}), false, false},
    {"an early end", "f32[M, N]", CK_JSON({"for": "n", "to": "M", "do": ["y[m, n] = 1"]}), false, false},
    {"a loop that may not run", "f32[M]", LOOP("y[m] = 1"), false, false},
    {"a narrow dot through a variable", "f32[M]",
     CK_JSON("acc: f32[m] = 0", {"for": "n", "do": ["acc += dot(h[m, n], h[m, n], over=n)"]}, "y[m] = exp(acc)"), true, true},
    {"a wide dot", "f32[M]", CK_JSON("y[m] = exp(dot(x[m, n], x[m, n], over=n))"), true, false},
    {"integers from floats", "i8[M, N]", LOOP("y[m, n] = h[m, n] / x[m, n]"), true, false},
};

static const char small_product[] = CK_JSON(
    {"kernel": {"inputs": {"a": "f16[4, K]"}, "outputs": {"c": "f32[4]"}, "axes": {"m": 4, "k": "K"}, "grid": [], "tile": {"k": 8},
                "body": ["acc: f32[m] = 0", {"for": "k", "do": ["acc += dot(a[m, k], a[0, k], over=k)"]}, "c[m] = acc"]}});
/* clang-format on */

static void test_index(void **state)
{
    const struct index_row *row = *state;
    for (int is_narrow = 0; is_narrow < 2; is_narrow++) {
        CK_AUTO(ck_trial) trial = {0};
        const char *params = ck_arena_format(&trial.arena, index_format, row->name);
        const ck_pass *pass =
            first_pass(&trial, params, "x=f32[40]", is_narrow ? run_and_narrow : ck_passes_run);
        const ck_node *load = first_node(pass, CK_OP_LOAD);
        int64_t step;
        int axis;
        assert_int_equal(ck_index_step(load->operands[0], 0, &step) ? step : UNEVEN, row->step);
        assert_int_equal(ck_index_is_axis(pass, load->operands[0], &axis), row->is_axis);
        assert_int_equal(ck_access_is_within(pass, load, 0), row->is_within);
    }
}

static void test_store(void **state)
{
    const struct store_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    const char *params = ck_arena_format(&trial.arena, store_format, row->output, row->body);
    const ck_pass *pass = first_pass(&trial, params, "x=f32[6,9] h=f16[6,9]", ck_passes_run);
    assert_int_equal(ck_pass_covered_tensors(pass), row->is_covered ? 1 << 2 : 0);
    assert_int_equal(ck_pass_allows_approximation(pass), row->may_approximate);
}

static void test_purity(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    const ck_pass *pass = first_pass(&trial, small_product, "a=f16[4,20]", NULL);
    assert_true(ck_node_is_pure(pass, first_node(pass, CK_OP_LOAD)));
    assert_false(ck_node_is_pure(pass, first_node(pass, CK_OP_DOT)));
    assert_false(ck_node_is_pure(pass, first_node(pass, CK_OP_READ)));
    first_node(pass, CK_OP_LOAD)->tensor->is_aliased = true;
    assert_false(ck_node_is_pure(pass, first_node(pass, CK_OP_LOAD)));
}

static void test_printing(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    CK_AUTO(ck_text) text = {0};
    ck_pass_print(first_pass(&trial, small_product, "a=f16[4,20]", ck_passes_run), &text);
    assert_string_equal(text.data, "pass 0\n"
                                   "    loop axis k to $K, tile 8\n"
                                   "    whole axis m to 4, tile 4\n"
                                   "    declare @acc: f32[m] = 0\n"
                                   "    %1: i64[m] = coordinate m\n"
                                   "    for k 0, $K\n"
                                   "        %2: i64[k] = coordinate k\n"
                                   "        %3: f16[k, m] = load a[%1, %2]\n"
                                   "        %4: f16[k] = load a[0, %2]\n"
                                   "        accumulate @acc %3, %4 over [k]\n"
                                   "    %5: i64[m] = coordinate m\n"
                                   "    acc%6: f32[m] = read @acc\n"
                                   "    store c[%5] acc%6 each [m]\n");
}

/* ---- The validator */

static void read_from_a_closed_block(ck_pass *pass)
{
    first_node(pass, CK_OP_STORE)->operands[1] = first_node(pass, CK_OP_DOT);
}

static void read_too_early(ck_pass *pass)
{
    first_node(pass, CK_OP_DOT)->operands[0] = first_node(pass, CK_OP_ADD);
}

static void drop_the_declaration(ck_pass *pass)
{
    ck_node_remove(first_node(pass, CK_OP_DECLARE));
}

static void change_a_type(ck_pass *pass)
{
    first_node(pass, CK_OP_DOT)->type = CK_F64;
}

static void drop_an_axis(ck_pass *pass)
{
    first_node(pass, CK_OP_LOAD)->axes = 0;
}

static void use_an_axis_outside_its_loop(ck_pass *pass)
{
    ck_builder builder = ck_builder_before(pass, pass->body.first);
    ck_build_first(&builder, first_node(pass, CK_OP_FOR)->axis);
}

static const struct damage_row {
    const char *name;
    void (*damage)(ck_pass *pass);
    const char *message;
} damage_rows[] = {
    {"a value from a closed block", read_from_a_closed_block,
     "`store` node reads a value that is out of scope"},
    {"a value from later on", read_too_early,
     "`dot` node reads a value that is out of scope or not yet made"},
    {"an undeclared variable", drop_the_declaration, "`read` node uses a variable that is not in scope"},
    {"a wrong type", change_a_type, "`add` node needs operands of its type"},
    {"a lost axis", drop_an_axis, "`load` node lacks an axis"},
    {"an axis outside its loop", use_an_axis_outside_its_loop, "`first` node is outside its axis's loop"},
};

static void test_damage(void **state)
{
    const struct damage_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    ck_pass *pass = first_pass(&trial, small_product, "a=f16[4,20]", NULL);
    row->damage(pass);
    assert_false(ck_pass_validate(pass, "the damage", &trial.error));
    assert_int_equal(trial.error.kind, CK_ERROR_INTERNAL);
    assert_non_null(strstr(trial.error.message, "after the damage"));
    assert_non_null(strstr(trial.error.message, row->message));
}

int main(void)
{
    struct CMUnitTest tests[2 + CK_LENGTH(index_rows) + CK_LENGTH(store_rows) + CK_LENGTH(damage_rows)] = {
        cmocka_unit_test(test_purity), cmocka_unit_test(test_printing)};
    size_t count = 2;
    ADD_ROWS(tests, count, index_rows, test_index);
    ADD_ROWS(tests, count, store_rows, test_store);
    ADD_ROWS(tests, count, damage_rows, test_damage);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
