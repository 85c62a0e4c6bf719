/* Masks that load, whose tiles a prepass bounds. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tests/gpu/kernels.h"

typedef struct {
    const char *name;
    const char *device;
    const char *params;
    const char *tensors;
    int tables;
    const char *said; /* in the report */
} row;

// clang-format off
#define DOCUMENTS_IN_PARTS CK_JSON({"kernel": {"use": "attention", "inputs": {"doc": "i32[J]"}, "recipes": {"mask": "doc[i] == doc[j]"}}, \
    "schedule": {"tile": {"i": 64, "j": 64}, "split": {"j": 3}}})
#define HEADS(batch, length) \
    "q=bf16[" #batch ",2," #length ",16] k=bf16[" #batch ",1," #length ",16] v=bf16[" #batch ",1," #length ",16] "
#define MASKED_PRODUCT(...)                                                                                     \
    "{\"kernel\": {" CK_JSON("inputs": {"a": "f16[M, K]", "b": "f16[K, N]", "doc": "f32[K]"}, "outputs": {"c": "f32[M, N]"}, \
                             "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["m", "n"], "tile": {"m": 64, "n": 64, "k": 64},) \
    "\"body\": [\"acc: f32[m, n] = 0\", {\"for\": \"k\", " CK_JSON(__VA_ARGS__)                                 \
    ", \"do\": [\"acc += dot(a[m, k], b[k, n], over=k)\"]}, \"c[m, n] = acc\"]}}"
#define FACTORS "a=f16[70,328] b=f16[328,24] doc=f32[328]"
#define TABLES "\"tile-bounds\""

static const row rows[] = {
    {"documents", "sim:sm_90a", DOCUMENTS, HEADS(1, 400) "doc=i32[400]", 2, TABLES},
    {"documents for each sequence", "sim:sm_80",
     ATTENTION_WITH("inputs": {"doc": "i32[B, J]"}, "recipes": {"mask": "doc[b, i] == doc[b, j]"}),
     HEADS(2, 300) "doc=i32[2,300] lengths=i32[2]:data(300,170)", 2, TABLES},
    {"a dense mask that the heads share", "sim:gfx942", CK_JSON({"kernel": "attention"}),
     HEADS(1, 200) "keep=bool[1,1,200,200]", 1, TABLES},
    {"padding that the queries share", "sim:sm_90a", CK_JSON({"kernel": "attention"}),
     HEADS(2, 300) "keep=bool[2,1,1,300]", 1, TABLES},
    {"floats, with a NaN", "sim:sm_80", MASKED_PRODUCT("where": "not doc[k] < 1"), FACTORS, 1, TABLES},
    {"a loop that starts inside a tile", "sim:sm_80", MASKED_PRODUCT("from": 8, "where": "doc[k] == 1"), FACTORS, 0,
     "tile-bounds for doc: its loop may start inside a tile"},
    {"keys that are split", "sim:sm_80", DOCUMENTS_IN_PARTS, HEADS(1, 400) "doc=i32[400]:range(0,1)", 6, "tile-bounds"},
    {"blocks", "sim:sm_80", MASKED_PRODUCT("where": "doc[k // 2] == 1"), FACTORS, 0, "\"tile-skipping\""},
};
// clang-format on

/* Runs of 150 give tiles that are kept whole, cut and ruled out. */
static void fill_in_runs(ck_trial *trial, const char *name)
{
    const ck_trial_tensor *tensor = ck_trial_tensor_find(trial, name);
    ck_dtype type = tensor->view.dtype;
    int64_t length = tensor->view.shape[tensor->view.rank - 1];
    for (int64_t at = 0; at < (int64_t)tensor->bytes / ck_dtypes[type].bytes; at++) {
        int64_t run = type == CK_BOOL && length == 200 ? at % length <= at / length : at / 150 % 3;
        ck_trial_set(trial, name, at, (double)(type == CK_BOOL ? run != 0 : run));
    }
    if (ck_is_float(type))
        ck_trial_set(trial, name, 5, NAN);
}

static void is_right_with_its_tables(void **state)
{
    const row *test = *state;
    ck_trial_require(test->device);
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind(&trial, test->device, test->params, test->tensors));
    fill_in_runs(&trial, strstr(test->tensors, "doc=") ? "doc" : "keep");
    ck_trial_assert(&trial, ck_trial_check(&trial));
    int tables = trial.program.scratch ? trial.program.scratch->tensor_count : 0;
    ck_trial_assert(&trial, (tables == test->tables && strstr(trial.program.report, test->said)) ||
                                ck_fail(&trial.error, CK_ERROR_INTERNAL, "%s", trial.program.report));
}

/* The source of the attention itself, which follows the two prepasses. */
static const char *served_pass(ck_trial *trial)
{
    const char *start = strstr(trial->program.source, " pass2(");
    const char *end = strstr(trial->program.source, " pass3(");
    assert_true(start && end);
    return ck_arena_format(&trial->arena, "%.*s", (int)(end - start), start);
}

static void a_cube_tests_the_formula_and_then_reads_the_table(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial,
                    ck_trial_bind_shapes(&trial, "sm_90a", DOCUMENTS, HEADS(2, 8192) "doc=i32[8192]") &&
                        ck_trial_compile(&trial));
    const char *source = served_pass(&trial);
    assert_null(strstr(source, "for (i32 place"));
    const char *tests = strstr(source, "bool must");
    assert_non_null(tests);
    const char *is_a_tile = strstr(tests, "if (");
    const char *formula = strstr(is_a_tile + 1, "if (");
    const char *table = strstr(tests, "doc_bounds");
    assert_true(formula && table && formula < table && table < strstr(tests, "ballot("));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_cube_tests_the_formula_and_then_reads_the_table)};
    return cmocka_run_group_tests(tests, NULL, NULL) + CK_RUN_TABLE(is_right_with_its_tables, rows);
}
