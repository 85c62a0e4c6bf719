/* The library leaves loops and splits to the compiler, and asks a target what it can do. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#include "codegen/parse/include.h"
#include "kernels/embedded.h"
#include "protocol/json.h"

enum {
    RELEASED_KERNELS = 15,
    MOST_PASSES = 25
};

static cJSON *parsed(const char *text)
{
    assert_non_null(text);
    cJSON *json = ck_json_parse(text, strlen(text), NULL, &(ck_error){0});
    assert_non_null(json);
    return json;
}

/* Shared text counts for each kernel that includes it. */
static int passes_of(const char *name)
{
    CK_AUTO(ck_arena) arena = {0};
    cJSON *description = parsed(ck_embedded_text(ck_arena_format(&arena, "%s.json", name)));
    assert_true(ck_expand_include(description, &(ck_error){0}));
    const cJSON *passes = ck_json_get(description, "passes");
    int count = passes ? cJSON_GetArraySize(passes) : 1;
    cJSON_Delete(description);
    return count;
}

static void the_released_kernels_have_few_passes(void **state)
{
    (void)state;
    cJSON *released = parsed(ck_released_library);
    assert_int_equal(cJSON_GetArraySize(released), RELEASED_KERNELS);
    int passes = 0;
    for (const cJSON *kernel = released->child; kernel; kernel = kernel->next)
        passes += passes_of(kernel->string);
    cJSON_Delete(released);
    assert_in_range(passes, RELEASED_KERNELS, MOST_PASSES);
}

static void no_description_names_a_gpu(void **state)
{
    (void)state;
    for (const ck_embedded_file *file = ck_embedded_files; file->path; file++) {
        for (const ck_target *target = ck_targets; strstr(file->path, ".json") && target->name; target++) {
            if (target->family != CK_FAMILY_CPU && strstr(file->text, target->name))
                fail_msg("%s names %s", file->path, target->name);
        }
    }
}

typedef struct {
    const char *name;
    const char *target;
    const char *arguments;
    int rows;
    int depth;
    int bits;
} question;

static const question questions[] = {
    {"none on the CPU", "cpu", "f16", 0, 0, 0},
    {"a T4 is shallow", "sm_75", "f16", 16, 8, 16},
    {"also for bytes", "sm_75", "i8", 16, 16, 8},
    {"an A100", "sm_80", "bf16", 16, 16, 16},
    {"f32 in full", "sm_80", "f32", 0, 0, 0},
    {"tf32", "sm_80", "f32, precision='tf32'", 16, 8, 32},
    {"fp8 on Ada", "sm_89", "e4m3", 16, 32, 8},
    {"wgmma", "sm_90a", "bf16", 64, 16, 16},
    {"wgmma of bytes", "sm_90a", "i8", 64, 32, 8},
    {"a B200 widens fp8", "sm_100", "e5m2", 16, 32, 16},
    {"MFMA", "gfx942", "i8", 16, 32, 8},
    {"WMMA holds each element twice", "gfx1100", "f16", 16, 16, 32},
};

static void a_target_describes_its_instruction(void **state)
{
    const question *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    const char *params = ck_arena_format(
        &trial.arena,
        CK_JSON({"kernel" : {"outputs" : {"y" : "i32[3]"}, "body" : ["y[0], y[1], y[2] = matrix_rows(%s), matrix_depth(%s), matrix_bits(%s)"]}}),
                 row->arguments, row->arguments, row->arguments);
    const char *answer =
        ck_arena_format(&trial.arena, "y=i32[3]:data(%d,%d,%d)", row->rows, row->depth, row->bits);
    ck_trial_assert(&trial, ck_trial_bind(&trial, row->target, params, "") &&
                                ck_trial_run_reference(&trial) &&
                                ck_trial_compare_known(&trial, CK_TRIAL_EXPECTED, answer));
}

// clang-format off
/* The branch that is not taken would be refused. */
#define BY_A_FACT CK_JSON({"kernel": {"inputs": {"x": "f32[N]"}, "outputs": {"y": "f32[]"}, "let": {"is_short": "fact(N < 3)"}, \
    "axes": {"n": "N"}, "body": ["y[()] = sum(x[n], over=n) if is_short else x[n]"]}})
#define IN_A_BODY CK_JSON({"kernel": {"inputs": {"x": "f32[N]"}, "outputs": {"y": "f32[]"}, "body": ["y[()] = x[0] if fact(N < 3) else 0"]}})
// clang-format on

static void a_fact_is_comptime(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind(&trial, "cpu", BY_A_FACT, "x=f32[2]:data(1,2)") &&
                                ck_trial_run_reference(&trial) &&
                                ck_trial_compare_known(&trial, CK_TRIAL_EXPECTED, "y=f32[]:data(3)"));
    CK_AUTO(ck_trial) longer = {0};
    assert_false(ck_trial_bind(&longer, "cpu", BY_A_FACT, "x=f32[3]") && ck_trial_compile(&longer));
    assert_int_equal(longer.error.kind, CK_ERROR_INVALID_KERNEL);
    CK_AUTO(ck_trial) misplaced = {0};
    assert_false(ck_trial_bind(&misplaced, "cpu", IN_A_BODY, "x=f32[3]") && ck_trial_compile(&misplaced));
    assert_non_null(strstr(misplaced.error.message, "name it under 'let'"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_released_kernels_have_few_passes),
                                       cmocka_unit_test(no_description_names_a_gpu),
                                       cmocka_unit_test(a_fact_is_comptime)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           CK_RUN_TABLE(a_target_describes_its_instruction, questions);
}
