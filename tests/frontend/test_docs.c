/* Holds docs/tutorial.md, language.md and gradients.md to what they say. The examples run on the reference
 * evaluator and on the CPU, or on the device that CUBEK_TEST_DEVICE names. */
#include <stdlib.h>

#include "codegen/bind/facts.h"
#include "tests/frontend/support.h"
#include "tests/support/page.h"

static ck_arena arena;
static const ck_page *tutorial;
static const ck_page *reference;

static void test_refusal(void **state)
{
    const ck_known_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    assert_false(ck_trial_bind_shapes(&trial, "cpu", row->params, row->tensors) && check_all(&trial));
    cJSON *shown = parse_json(row->answer);
    const cJSON *data = ck_json_get(shown, "data");
    assert_string_equal(trial.error.message, ck_json_get(shown, "message")->valuestring);
    assert_string_equal(ck_error_kind_name(trial.error.kind), ck_json_get(data, "kind")->valuestring);
    assert_string_equal(trial.error.pointer, ck_json_get(data, "pointer")->valuestring);
    assert_int_equal(trial.error.column, ck_json_get(data, "column")->valueint);
    cJSON_Delete(shown);
}

static void test_example_compiles_for_a_gpu(void **state)
{
    const ck_known_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "sm_90a", row->params, row->tensors) &&
                                ck_trial_compile(&trial));
}

static const char *fused_attention(void)
{
    for (size_t at = 0; at < tutorial->example_count; at++) {
        if (strstr(tutorial->examples[at].params, "\"name\": \"fused\""))
            return tutorial->examples[at].params;
    }
    fail_msg("the tutorial has no kernel named fused");
    return NULL;
}

/* With several tiles each way, and with first queries that see no key. */
static void test_the_tutorial_arrives_at_the_librarys_attention(void **state)
{
    (void)state;
    const char *tensors = "q=f32[2,2,75,8] k=f32[2,2,70,8] v=f32[2,2,70,4]";
    const char *causal = CK_JSON({"kernel": {"use": "attention", "recipes": {"mask": "j <= i + J - I"}}});
    CK_AUTO(ck_trial) own = {0};
    CK_AUTO(ck_trial) library = {0};
    ck_trial_assert(&own,
                    ck_trial_bind(&own, "cpu", fused_attention(), tensors) && ck_trial_run_reference(&own));
    ck_trial_assert(&library,
                    ck_trial_bind(&library, "cpu", causal, tensors) && ck_trial_run_reference(&library));
    for (int64_t at = 0; at < ck_view_elements(&ck_trial_tensor_find(&own, "o")->view); at++) {
        double difference = ck_trial_get(&own, CK_TRIAL_EXPECTED, "o", at) -
                            ck_trial_get(&library, CK_TRIAL_EXPECTED, "o", at);
        assert_true(difference > -1e-6 && difference < 1e-6);
    }
}

static void test_the_tutorials_attention_gets_hoppers_instructions(void **state)
{
    (void)state;
    const char *tensors = "q=bf16[2,8,4096,128] k=bf16[2,8,4096,128] v=bf16[2,8,4096,128]";
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "sm_90a", fused_attention(), tensors) &&
                                ck_trial_compile(&trial));
    cJSON *report = parse_json(trial.program.report);
    CK_AUTO(ck_text) instructions = {0};
    ck_json_write(&instructions, ck_json_get(ck_json_get(report, "passes")->child, "instructions"));
    cJSON_Delete(report);
    assert_holds(instructions.data, "wgmma");
    assert_holds(instructions.data, "tma load");
}

static void test_the_reference_names_every_builtin_and_type(void **state)
{
    (void)state;
    for (const ck_builtin *builtin = ck_builtins; builtin->name; builtin++) {
        if (!strstr(reference->text, ck_arena_format(&arena, "`%s`", builtin->name)) &&
            !strstr(reference->text, ck_arena_format(&arena, "`%s(", builtin->name)))
            fail_msg("the reference lacks %s", builtin->name);
    }
    for (int type = 0; type < CK_DTYPE_COUNT; type++) {
        if (!strstr(reference->text, ck_arena_format(&arena, "`%s`", ck_dtypes[type].name)))
            fail_msg("the reference lacks %s", ck_dtypes[type].name);
    }
}

static void test_the_reference_states_the_limits(void **state)
{
    (void)state;
    /* In the order of the table. */
    static const int limits[] = {CK_MAX_DESCRIPTION_BYTES,
                                 CK_MAX_STRING_BYTES,
                                 CK_MAX_NAME_BYTES,
                                 CK_MAX_SYMBOLS,
                                 CK_MAX_LOCALS,
                                 CK_MAX_TENSORS,
                                 CK_MAX_RANK,
                                 CK_MAX_DECLARED_AXES,
                                 CK_MAX_REQUIREMENTS,
                                 CK_MAX_PARAMETER_NAMES,
                                 CK_MAX_PASSES,
                                 CK_MAX_ALTERNATIVES,
                                 CK_MAX_PINS,
                                 CK_MAX_STATEMENTS,
                                 CK_MAX_BLOCK_DEPTH,
                                 CK_MAX_NESTING,
                                 CK_MAX_EXPRESSION_DEPTH,
                                 CK_MAX_ITEMS,
                                 CK_MAX_TERMS,
                                 CK_MAX_EVALUATION_DEPTH,
                                 CK_MAX_HOST_STEPS,
                                 CK_MAX_KERNEL_STEPS,
                                 CK_MAX_NODES,
                                 CK_MAX_TILE};
    const char *rest = strstr(reference->text, "## Limits");
    for (size_t at = 0; rest && at < CK_LENGTH(limits); at++) {
        rest = strstr(rest + 1, ck_arena_format(&arena, "| %d |\n", limits[at]));
        if (!rest)
            fail_msg("row %zu of the limits should say %d", at + 1, limits[at]);
    }
    assert_non_null(rest);
}

static int run_examples(const ck_page *page)
{
    const char *device = getenv("CUBEK_TEST_DEVICE");
    size_t row_bytes = sizeof(ck_known_row);
    return ck_trial_run_known(device ? device : "cpu", page->examples, page->example_count) +
           ck_run_table("gpu", test_example_compiles_for_a_gpu, page->examples, row_bytes,
                        page->example_count) +
           ck_run_table("refusals", test_refusal, page->refusals, row_bytes, page->refusal_count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_tutorial_arrives_at_the_librarys_attention),
        cmocka_unit_test(test_the_tutorials_attention_gets_hoppers_instructions),
        cmocka_unit_test(test_the_reference_names_every_builtin_and_type),
        cmocka_unit_test(test_the_reference_states_the_limits),
    };
    tutorial = ck_page_read(&arena, "tutorial.md");
    reference = ck_page_read(&arena, "language.md");
    int failed = run_examples(tutorial) + run_examples(reference) +
                 run_examples(ck_page_read(&arena, "gradients.md")) +
                 cmocka_run_group_tests(tests, NULL, NULL);
    ck_arena_release(&arena);
    return failed;
}
