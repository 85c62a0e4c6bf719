/* What a formula's sizes cost: compiles, scratch, and the refusal of an axis that can be neither held nor
 * cut. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "codegen/bind/facts.h"
#include "tests/formula/formulas.h"

enum {
    LENGTHS = 100,
    MOST_COMPILES = 4
};

typedef struct {
    const char *name;
    const char *params;
    const char *tensors; /* with # for the length */
    int first;
    int step;
} lengths_row;

// clang-format off
static const lengths_row lengths_rows[] = {
    {"a product", PRODUCT(""), "a=bf16[64,#] b=bf16[#,64]", 600, 997},
    {"a sum", ROW_SUMS(""), "x=f32[8,#]", 600, 997},
    {"attention", ATTENTION("j <= i", ""), "q=bf16[1,#,64] k=bf16[1,#,64] v=bf16[1,#,64]", 600, 997},
    {"a long softmax", SOFTMAX(""), "x=f32[8,#]", 40000, 9973},
    {"few rows of a softmax", SOFTMAX(""), "x=f32[#,64]", 1, 5},
    {"the library's attention", CK_JSON({"kernel": "attention"}), "q=bf16[1,8,2048,64] k=bf16[1,8,#,64] v=bf16[1,8,#,64]", 17, 31},
    {"a softmax with a tile", SOFTMAX(KEYS("tile": {"n": 32})), "x=f32[8,#]", 2, 3},
};

typedef struct {
    const char *name;
    const char *params;
    const char *words; /* in the error, which points at the last statement; NULL if it compiles */
} long_row;

#define OF_A_LONG_ROW(...) FORMULA(OF_ROWS("f32", TO_ROWS("f32"), "v = x[m, n]", __VA_ARGS__), "")
static const long_row long_rows[] = {
    {"a softmax is streamed", OF_A_LONG_ROW("y[m, n] = softmax(v, over=n)"), NULL},
    {"a shuffle", OF_A_LONG_ROW("y[m, n] = shuffle_up(v, 1, over=n)"), "'n' is held whole, since this needs all of it at once; loop over it"},
    {"a load of what is stored", OF_A_LONG_ROW("y[m, n] = v + y[m, N - 1 - n]"), "store to another tensor"},
    {"scans both ways", OF_A_LONG_ROW("y[m, n] = cumsum(v, over=n) + cumsum(v, over=n, reverse=true)"), "in this one's order"},
};
// clang-format on

static const char *with_length(ck_arena *arena, const char *tensors, int length)
{
    const char *mark = strchr(tensors, '#');
    if (!mark)
        return tensors;
    return ck_arena_format(arena, "%.*s%d%s", (int)(mark - tensors), tensors, length,
                           with_length(arena, mark + 1, length));
}

static int count_compiles(const lengths_row *row, const char *target)
{
    CK_AUTO(ck_arena) arena = {0};
    ck_facts seen[LENGTHS];
    int count = 0;
    for (int at = 0; at < LENGTHS; at++) {
        CK_AUTO(ck_trial) trial = {0};
        const char *tensors = with_length(&arena, row->tensors, row->first + at * row->step);
        ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, target, row->params, tensors));
        ck_facts facts = trial.binding.facts;
        int same = 0;
        while (same < count &&
               (seen[same].bytes != facts.bytes || memcmp(seen[same].data, facts.data, facts.bytes) != 0))
            same++;
        if (same == count)
            seen[count++] = (ck_facts){ck_arena_copy(&arena, facts.data, facts.bytes), facts.bytes};
    }
    return count;
}

static void a_hundred_lengths_share_a_few_compiles(void **state)
{
    assert_in_range(count_compiles(*state, "cpu"), 1, MOST_COMPILES);
    assert_in_range(count_compiles(*state, "sm_90a"), 1, MOST_COMPILES);
}

static void a_long_row_is_cut_or_refused(void **state)
{
    const long_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "sm_90a", row->params, "x=f32[2,40000000]"));
    ck_trial_assert(&trial, ck_trial_compile(&trial) == !row->words);
    if (!row->words)
        return;
    ck_trial_assert(&trial, strstr(trial.error.message, row->words));
    assert_int_equal(trial.error.kind, CK_ERROR_LIMIT);
    assert_string_equal(trial.error.pointer, "/kernel/body/1");
}

static int64_t scratch_of_attention(int length)
{
    CK_AUTO(ck_trial) trial = {0};
    const char *tensors = with_length(&trial.arena, "q=bf16[1,#,64] k=bf16[1,#,64] v=bf16[1,#,64]", length);
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "sm_90a", ATTENTION("j <= i", ""), tensors) &&
                                ck_trial_compile(&trial));
    if (!trial.program.scratch)
        return 0;
    uint64_t *words = CK_NEW_ARRAY(&trial.arena, uint64_t, trial.binding.word_count + CK_SCRATCH_WORDS);
    memcpy(words, trial.binding.words, (size_t)trial.binding.word_count * sizeof *words);
    return ck_scratch_plan_evaluate(trial.program.scratch, words).bytes;
}

static void attention_needs_no_memory_for_its_scores(void **state)
{
    (void)state;
    int64_t of_short = scratch_of_attention(4000);
    assert_in_range(of_short, 1, 4000 * 4000);
    assert_in_range(scratch_of_attention(40000), 0, 10 * of_short);
}

static void a_launch_with_no_memory_to_spare_is_fused(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind(&trial, "cpu",
                                          PERCEPTRON(KEYS("split"
                                                          : {"h" : 2})),
                                          "x=f32[9,16] up=f32[16,70] down=f32[70,1100]"));
    trial.instance.facts =
        ck_facts_without_scratch(&trial.arena, trial.instance.description, trial.instance.facts);
    ck_trial_assert(&trial, ck_trial_check(&trial));
    assert_int_equal(trial.program.plan->pass_count, 1);
    assert_non_null(strstr(trial.program.report, "no memory to spare"));
}

static void a_length_hides_both_operands(void **state)
{
    (void)state;
    /* The keys are alike, so each row is the mean of the values that it keeps. */
    static const char *const formulas[] = {ATTENTION("j <= i and j < lengths[b]", ""),
                                           ATTENTION("j <= i and j < lengths[b]", KEYS("tile"
                                                                                       : {"j" : 16}))};
    for (size_t at = 0; at < CK_LENGTH(formulas); at++) {
        CK_AUTO(ck_trial) trial = {0};
        ck_trial_assert(
            &trial,
            ck_trial_bind(
                &trial, "cpu", formulas[at],
                "q=f32[1,3,1] k=f32[1,3,1]:data(1) v=f32[1,3,1]:data(2,4,nan) lengths=i32[1]:data(2)") &&
                ck_trial_check(&trial) &&
                ck_trial_compare_known(&trial, CK_TRIAL_ACTUAL, "o=f32[1,3,1]:data(2,3,3)"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(attention_needs_no_memory_for_its_scores),
                                       cmocka_unit_test(a_launch_with_no_memory_to_spare_is_fused),
                                       cmocka_unit_test(a_length_hides_both_operands)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           CK_RUN_TABLE(a_hundred_lengths_share_a_few_compiles, lengths_rows) +
           CK_RUN_TABLE(a_long_row_is_cut_or_refused, long_rows);
}
