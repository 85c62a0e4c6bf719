/* Each fast path is reported where it is used, and the same call is right without it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tests/gpu/kernels.h"

typedef struct {
    const char *name; /* of the fast path */
    const char *device;
    const char *params;
    const char *tensors;
} row;

// clang-format off
#define SMALL_PRODUCT MATMUL, "a=bf16[70,136] b=bf16[136,72]"
#define TWO_GROUPS CK_JSON({"kernel": "matmul", "schedule": {"tile": {"m": 128, "n": 64, "k": 64}, "planes": 8}}), \
    "a=bf16[130,136] b=bf16[136,72]"
#define HEADS CAUSAL, "q=bf16[1,2,140,16] k=bf16[1,1,140,16] v=bf16[1,1,140,16]"
#define CODES CK_JSON({"kernel": "quantized_matmul", "comptime": {"format": "i4", "block": 128}}), \
    "a=bf16[3,256] q=u8[70,128] scales=f32[70,2]"
#define ROWS CK_JSON({"kernel": "softmax"}), "x=bf16[5,256]"
#define LONG_ROW CK_JSON({"kernel": "rms_norm"}), "x=bf16[1,9000] weight=bf16[9000]"

static const row rows[] = {
    {"wgmma", "sim:sm_90a", SMALL_PRODUCT},
    {"mma", "sim:sm_80", SMALL_PRODUCT},
    {"mfma", "sim:gfx942", SMALL_PRODUCT},
    {"wmma", "sim:gfx1100", SMALL_PRODUCT},
    {"tma-load", "sim:sm_90a", SMALL_PRODUCT},
    {"tma-store", "sim:sm_90a", SMALL_PRODUCT},
    {"loader-walk", "sim:sm_90a", HEADS},
    {"loader-copy", "sim:sm_90a", CK_JSON({"kernel": "paged_attention"}),
     "q=bf16[1,1,20,16] k=bf16[3,32,1,16] v=bf16[3,32,1,16] pages=i32[1,3]:data(2,0,1) lengths=i32[1]:data(70)"},
    {"overlap", "sim:sm_90a", SMALL_PRODUCT},
    {"persistent", "sim:sm_90a", TWO_GROUPS},
    {"persistent", "cpu", CK_JSON({"kernel": "conv2d"}), "x=f32[3,8,20,9] w=f32[16,8,3,3]"},
    {"cp-async", "sim:sm_80", SMALL_PRODUCT},
    {"prefetch", "sim:gfx942", SMALL_PRODUCT},
    {"prefetch", "cpu", ROWS},
    {"repack", "sim:sm_80", MATMUL, "a=bf16[1100,31] b=bf16[31,9]"},
    {"bands", "sim:sm_80", SMALL_PRODUCT},
    {"store-panels", "sim:sm_80", LONG_ROW},
    {"packed-rows", "sim:sm_80", LONG_ROW},
    {"partial-results", "sim:sm_80", CK_JSON({"kernel": "reduce", "comptime": {"axis": 0}}), "x=i32[200,72]"},
    {"mask-once", "sim:sm_80", HEADS},
    {"approximate-math", "sim:sm_80", ROWS},
    {"fused-scale", "sim:gfx942", HEADS},
    {"fast-division", "sim:sm_80", HEADS},
    {"wide-access", "sim:sm_80", ROWS},
    {"wide-access", "cpu", ROWS},
    {"packed-codes", "sim:sm_90a", CODES},
    {"packed-codes", "cpu", CODES},
    {"near-shuffle", "sim:sm_80", CK_JSON({"kernel": {"inputs": {"x": "f32[N]"}, "outputs": {"y": "f32[N]"},
        "axes": {"n": "N"}, "body": ["y[n] = shuffle_up(x[n], 3, over=n)"]}}), "x=f32[200]"},
    {"tile-skipping", "sim:sm_90a", HEADS},
    {"tile-skipping", "cpu", HEADS},
    {"whole-tiles", "sim:sm_90a", HEADS},
    {"whole-tiles", "cpu", HEADS},
    {"tile-bounds", "sim:sm_80", DOCUMENTS,
     "q=bf16[1,1,140,16] k=bf16[1,1,140,16] v=bf16[1,1,140,16] doc=i32[140]:range(0,1)"},
    {"blocked-dot", "cpu", SMALL_PRODUCT},
    {"transpose", "cpu", HEADS},
    {"gather", "cpu", CK_JSON({"kernel": "softmax"}), "x=f32[5,100]:strides(200,2)"},
    {"streaming-store", "cpu", ROWS},
};
// clang-format on

static bool is_listed(const ck_trial *trial, const char *list, const char *line)
{
    cJSON *report = cJSON_Parse(trial->program.report);
    const cJSON *pass = NULL;
    bool is_found = false;
    cJSON_ArrayForEach (pass, cJSON_GetObjectItem(report, "passes")) {
        const cJSON *item = NULL;
        cJSON_ArrayForEach (item, cJSON_GetObjectItem(pass, list))
            is_found |= strcmp(item->valuestring, line) == 0;
    }
    cJSON_Delete(report);
    return is_found;
}

static void expect(ck_trial *trial, bool holds)
{
    ck_trial_assert(trial, holds || ck_fail(&trial->error, CK_ERROR_INTERNAL, "%s", trial->program.report));
}

static void can_be_turned_off(void **state)
{
    const row *test = *state;
    ck_trial_require(test->device);
    CK_AUTO(ck_trial) with = {0};
    ck_trial_assert(&with, ck_trial_bind_shapes(&with, test->device, test->params, test->tensors) &&
                               ck_trial_compile(&with));
    expect(&with, is_listed(&with, "fast_paths", test->name));

    CK_AUTO(ck_trial) without = {0};
    ck_trial_assert(&without, ck_fast_paths_parse(test->name, &without.without, &without.error) &&
                                  ck_trial_bind(&without, test->device, test->params, test->tensors) &&
                                  ck_trial_check(&without));
    const char *line = ck_arena_format(&without.arena, "%s: it is turned off", test->name);
    expect(&without, !is_listed(&without, "fast_paths", test->name) && is_listed(&without, "declined", line));
    assert_string_not_equal(with.program.source, without.program.source);
}

static void every_path_has_a_row(void **state)
{
    (void)state;
    uint32_t tested = 0;
    ck_error error;
    for (size_t at = 0; at < CK_LENGTH(rows); at++)
        assert_true(ck_fast_paths_parse(rows[at].name, &tested, &error));
    assert_int_equal(tested, CK_ALL_FAST_PATHS);
}

static void none_is_needed(void **state)
{
    (void)state;
    static const char *const devices[] = {"cpu", "sim:sm_90a"};
    for (size_t at = 0; at < CK_LENGTH(devices); at++) {
        CK_AUTO(ck_trial) trial = {.without = CK_ALL_FAST_PATHS};
        ck_trial_assert(&trial, ck_trial_bind(&trial, devices[at], HEADS) && ck_trial_check(&trial));
        expect(&trial, strstr(trial.program.report, "\"fast_paths\":[]"));
    }
}

static void lists_are_read_as_typed(void **state)
{
    (void)state;
    uint32_t set = CK_FAST_BIT(CK_FAST_BANDS);
    ck_error error;
    assert_true(ck_fast_paths_parse(" TMA_load, cp.async,", &set, &error));
    uint32_t three =
        CK_FAST_BIT(CK_FAST_BANDS) | CK_FAST_BIT(CK_FAST_TMA_LOAD) | CK_FAST_BIT(CK_FAST_CP_ASYNC);
    assert_int_equal(set, three);
    assert_false(ck_fast_paths_parse("wgmma,tma", &set, &error));
    assert_non_null(strstr(error.message, "no fast path is called 'tma'; the choices are wgmma, mma,"));
    assert_int_equal(set, three);
    assert_true(ck_fast_paths_parse("all", &set, &error));
    assert_int_equal(set, CK_ALL_FAST_PATHS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_path_has_a_row),
                                       cmocka_unit_test(none_is_needed),
                                       cmocka_unit_test(lists_are_read_as_typed)};
    return cmocka_run_group_tests(tests, NULL, NULL) + CK_RUN_TABLE(can_be_turned_off, rows);
}
