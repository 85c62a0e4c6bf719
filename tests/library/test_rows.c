/* What the compiler makes of the library's formulas along rows and columns: their passes, their compiles, and
 * the schedules that released callers give them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tests/support/harness.h"

#define CALL(...) #__VA_ARGS__
#define PLAIN(kernel) "{\"kernel\": \"" #kernel "\"}"
#define COLUMNS(kernel) "{\"kernel\": \"" #kernel "\", \"comptime\": {\"axis\": 0}}"

typedef struct {
    const char *name;
    const char *params;
    const char *tensors;
    int passes;
    const char *tile; /* in the report */
} plan_row;

typedef struct {
    const char *name;
    const char *params;
    const char *tensors[2];
} pair_row;

// clang-format off
static const plan_row plans[] = {
    {"many rows are not split", PLAIN(reduce), "x=bf16[300,40000]", 1, "\"n\":4096"},
    {"few rows are", PLAIN(reduce), "x=bf16[3,40000]", 2, "\"n_part\":1"},
    {"short rows share a cube", PLAIN(reduce), "x=bf16[3000,1024]", 1, "\"n\":1024"},
    {"as many columns are split", COLUMNS(reduce), "x=bf16[40000,300]", 2, "\"c\":64"},
    {"a scan of many rows reads them once", PLAIN(scan), "x=f32[128,40000]", 1, "\"n\":4096"},
    {"a scan of one row is split", PLAIN(scan), "x=f32[33000]", 2, "\"n_part\":1"},
    {"a softmax is split in place", PLAIN(softmax), "x=f32[33000] y=f32[33000]:same(x)", 2, "\"n_part\":1"},
    {"a row of f64 that would spill is streamed", PLAIN(softmax), "x=f64[300,32768]", 1, "\"n\":4096"},
    {"held columns read whole lines", COLUMNS(softmax), "x=bf16[200,5000]", 1, "\"c\":32"},
};

static const pair_row pairs[] = {
    {"two batch sizes", PLAIN(rms_norm), {"x=bf16[3,4096]", "x=bf16[700,4096]"}},
    {"two batch sizes in place", PLAIN(layer_norm),
     {"x=bf16[3,4096] y=bf16[3,4096]:same(x)", "x=bf16[70,4096] y=bf16[70,4096]:same(x)"}},
    {"two lengths in place", PLAIN(softmax),
     {"x=f32[2,40000] y=f32[2,40000]:same(x)", "x=f32[2,90000] y=f32[2,90000]:same(x)"}},
};

static const ck_trial_row answers[] = {
    {"a released schedule of reduce",
     CALL({"kernel": "reduce", "schedule": {"tile": {"a": 1, "n": 4096, "c": 1, "part": 1, "done": 512}}}), "x=f32[2,70001]"},
    {"a released schedule of softmax",
     CALL({"kernel": "softmax", "schedule": {"tile": {"a": 4, "n": 32, "c": 1, "done": 64}}}), "x=f32[7,100]"},
    {"a released schedule of scan",
     CALL({"kernel": "scan", "schedule": {"tile": {"c": 1, "part": 1024}}}), "x=i32[2,5000]:range(-9,9)"},
    {"a released schedule of a grouped conv2d",
     CALL({"kernel": "conv2d", "schedule": {"tile": {"f": 2, "row": 4, "column": 8, "group": 4, "tap": 9}}}), "x=f32[2,4,9,9] w=f32[4,2,3,3]"},
    {"a released schedule of a dense conv2d",
     CALL({"kernel": "conv2d", "schedule": {"tile": {"b": 2, "member": 16, "pixel": 32, "term": 16, "tap": 9}}}), "x=f32[2,3,20,20] w=f32[8,3,3,3]"},
    {"a split rms_norm in place", PLAIN(rms_norm), "x=f32[1,33000] y=f32[1,33000]:same(x)"},
    {"a split scan in place", CALL({"kernel": "scan", "comptime": {"reverse": true, "exclusive": true}}),
     "x=i32[33000]:range(-9,9) y=i32[33000]:same(x)"},
};
// clang-format on

static void test_plan(void **state)
{
    const plan_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "sm_90a", row->params, row->tensors) &&
                                ck_trial_compile(&trial));
    assert_int_equal(trial.program.plan->pass_count, row->passes);
    assert_non_null(strstr(trial.program.report, row->tile));
}

static void test_one_compile(void **state)
{
    const pair_row *row = *state;
    CK_AUTO(ck_trial) one = {0};
    CK_AUTO(ck_trial) other = {0};
    ck_trial_assert(&one, ck_trial_bind(&one, "sm_90a", row->params, row->tensors[0]));
    ck_trial_assert(&other, ck_trial_bind(&other, "sm_90a", row->params, row->tensors[1]));
    assert_int_equal(one.binding.facts.bytes, other.binding.facts.bytes);
    assert_memory_equal(one.binding.facts.data, other.binding.facts.data, one.binding.facts.bytes);
}

int main(void)
{
    return CK_RUN_TABLE(test_plan, plans) + CK_RUN_TABLE(test_one_compile, pairs) +
           ck_trial_run_rows("cpu", answers, CK_LENGTH(answers));
}
