/* Scopes, named layouts and plane operations change the generated code as promised, and never the results. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#define ATTENTION(scope, rows, columns, layout)                                                     \
    "{\"kernel\": {\"use\": \"attention\", \"recipes\": {\"mask\": \"j <= i + J - I\"}}, "          \
    "\"schedule\": {\"scope\": \"" #scope "\", \"tile\": {\"i\": " #rows ", \"j\": " #columns "}, " \
    "\"layouts\": {\"kept\": \"" #layout "\"}}}",                                                   \
        "q=f16[1,2,19,16] k=f16[1,1,45,16] v=f16[1,1,45,16] keep=bool[1,1,19,45]"
#define MATMUL(...) "{\"kernel\": \"matmul\", \"schedule\": " #__VA_ARGS__ "}", "a=bf16[21,40] b=bf16[40,24]"

/* Each unit holds 4 elements, and the last plane is partly filled. */
#define ACROSS(type, result, expression)                                                                    \
    "{\"kernel\": {\"inputs\": {\"x\": \"" #type "[L, 4]\"}, \"outputs\": {\"y\": \"" #result "[L, 4]\"}, " \
    "\"axes\": {\"l\": \"L\", \"v\": 4}, \"grid\": [\"l\"], \"tile\": {\"l\": \"PLANE_DIM\"}, "             \
    "\"scope\": \"plane\", \"body\": [\"y[l, v] = " expression "\"]}}",                                     \
        "x=" #type "[75,4]"

#define NVIDIA "sim:sm_90a"
#define AMD "sim:gfx942"
#define NO_SHARED_MEMORY "\"shared_bytes\":0"

/* clang-format off */
static const struct row {
    const char *name;
    const char *device;
    const char *params;
    const char *tensors;
    const char *expected[3]; /* in the report or the source */
} rows[] = {
    {"a unit's dot is a register product", NVIDIA, MATMUL({"scope": "unit", "tile": {"m": 2, "n": 4, "k": 4}}),
     {"\"scope\":\"unit\"", NO_SHARED_MEMORY}},
    {"a plane's dot", NVIDIA, MATMUL({"scope": "plane", "tile": {"m": 16, "n": 16, "k": 16}}),
     {"\"scope\":\"plane\"", "\"mma.sync\""}},
    {"a cube's dot", NVIDIA, MATMUL({"scope": "cube", "planes": 4}), {"\"scope\":\"cube\"", "\"wgmma\""}},

    {"attention by units", NVIDIA, ATTENTION(unit, 2, 4, unit), {"\"scope\":\"unit\"", NO_SHARED_MEMORY}},
    {"attention with contiguous masks", NVIDIA, ATTENTION(plane, 16, 16, contiguous), {"\"mma.sync\""}},
    {"attention with split rows", NVIDIA, ATTENTION(plane, 16, 32, split_rows), {"\"mma.sync\""}},
    {"attention with split rows of 64 units", AMD, ATTENTION(plane, 16, 16, split_rows), {"\"scope\":\"plane\""}},

    {"a sum of bytes travels packed", NVIDIA, ACROSS(u8, u8, "sum(x[l, v], over=l)"),
     {"shuffle_xor(word", NO_SHARED_MEMORY}},
    {"a signed maximum", AMD, ACROSS(i16, i16, "max(x[l, v], over=l)"),
     {"shuffle_xor(word", NO_SHARED_MEMORY}},
    {"an exclusive scan", NVIDIA, ACROSS(i64, i64, "cumprod(x[l, v], over=l, exclusive=true)"),
     {"\"shuffle\"", NO_SHARED_MEMORY}},
    {"an exchange of halves travels packed", NVIDIA, ACROSS(f16, f16, "shuffle_down(x[l, v], 3, over=l)"),
     {"shuffle(word", NO_SHARED_MEMORY}},
    {"a ballot", AMD, ACROSS(i8, u64, "ballot(x[l, v] > 0, over=l)"), {"\"vote\"", NO_SHARED_MEMORY}},
    {"all, any and elect", NVIDIA,
     ACROSS(u8, bool, "all(x[l, v] > 4, over=l) ^ any(x[l, v] < 9, over=l) ^ elect(over=l)"),
     {"\"vote\"", NO_SHARED_MEMORY}},
};
/* clang-format on */

static void test_row(void **state)
{
    const struct row *row = *state;
    ck_trial_require(row->device);
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial,
                    ck_trial_bind(&trial, row->device, row->params, row->tensors) && ck_trial_check(&trial));
    for (size_t at = 0; at < CK_LENGTH(row->expected) && row->expected[at]; at++) {
        const char *words = row->expected[at];
        ck_trial_assert(
            &trial, strstr(trial.program.report, words) || strstr(trial.program.source, words) ||
                        ck_fail(&trial.error, CK_ERROR_INTERNAL, "no %s in %s", words, trial.program.report));
    }
}

int main(void)
{
    return CK_RUN_TABLE(test_row, rows);
}
