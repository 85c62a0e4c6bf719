/* Which schedules a pass is offered, in which order. */
#include "tests/frontend/support.h"

typedef struct {
    const char *name;
    const char *changes;
    const char *tensors;
    const char *offered; /* a scalar axis is shown without a size */
} schedule_row;

#define LISTED                                                                              \
    "\"kernel\": {\"grid\": [\"m\", \"n\"], \"tile\": {\"m\": 2, \"n\": 3}, \"stages\": 2," \
    "\"schedules\": [{\"when\": \"TARGET == 'cpu'\", \"tile\": {\"m\": 4}},"                \
    "{\"when\": \"M > 1\", \"tile\": {\"n\": 1}, \"scope\": \"cube\", \"planes\": 4}, {\"stages\": 3}]}"

/* clang-format off */
#define BY_STRIDE KERNEL("schedules": [{"when": "is_contiguous(x, 1)", "tile": {"m": 4}}, {"when": "is_contiguous(x, 0)", "tile": {"m": 8}}])

static const schedule_row rows[] = {
    {"a whole axis's tile is its extent", KERNEL("tile": {"m": 7}), NULL, "m=7 n=3;"},
    {"a long one's is rounded up", "{}", "x=f32[2,700]", "m=2 n=768;"},
    {"left out is a scalar", KERNEL("tile": {}), NULL, "m n=3;"},
    {"a comptime expression", KERNEL("comptime": {"K": 3}, "tile": {"m": "K * PLANE_DIM"}), NULL, "m=96 n=3;"},
    {"those that apply, then the top level", "{" LISTED "}", NULL,
     "m=2 n=1 cube planes=4 stages=2;m=2 n=3 stages=3;m=2 n=3 stages=2;"},
    {"one for rows that are contiguous", BY_STRIDE, "x=f32[2,3]", "m=4 n=3;m=2 n=3;"},
    {"one for columns that are", BY_STRIDE, "x=f32[2,3]:T", "m=8 n=3;m=2 n=3;"},
    {"neither", BY_STRIDE, "x=f32[2,3]:strides(8,2)", "m=2 n=3;"},
    {"a request's replaces the list", "{" LISTED ", \"schedule\": {\"tile\": {\"n\": 8}}}", NULL, "m=2 n=8 stages=2;"},
    {"another scope drops the planes",
     REQUEST("kernel": {"scope": "cube", "planes": 8}, "schedule": {"scope": "unit"}), NULL, "m=2 n=3 unit;"},
    {"a layout implies its scope",
     REQUEST("kernel": {"scope": "cube", "planes": 8, "body": ["s: f32[m, n] = 0"]}, "schedule": {"layouts": {"s": "unit"}}),
     NULL, "m=2 n=3 unit;"},
    {"each pass gives the axes their roles",
     KERNEL("passes": [{"grid": ["m"], "body": ["y[m, n] = 1"]}, {"grid": ["n"], "tile": {"n": 8}, "body": ["y[m, n] = 2"]}]),
     "x=f32[5,3]", "m=2 n=3;m=5 n=8;"},
    {"a request's tile passes over a pass where the axis is a scalar",
     REQUEST("kernel": {"passes": [{"grid": ["m"], "body": ["y[m, n] = 1"]}, {"grid": ["m"], "tile": {"m": 1}, "body": ["y[m, n] = 2"]}]},
             "schedule": {"tile": {"m": 4}}), NULL, "m=4 n=3;m n=3;"},
    {"a request's tile passes over facts for which the axis is a scalar",
     REQUEST("kernel": {"tile": {"m": "8 if TARGET == 'sm_80' else 1"}}, "schedule": {"tile": {"m": 4}}), NULL, "m n=3;"},
    {"picks favour the contiguous axis, and shrink", KERNEL("grid": ["m", "n"], "tile": null), "x=f32[99,99]",
     "m=16 n=128;m=8 n=64;m=4 n=32;m=2 n=16;"},
    {"picks are square for a transpose", KERNEL("grid": ["m", "n"], "tile": null), "x=f32[99,99]:T",
     "m=64 n=32;m=32 n=16;m=16 n=8;m=8 n=4;"},
    {"picks leave room for a whole axis", KERNEL("tile": null), "x=f32[99,256]", "m=8 n=256;m=2 n=256;m n=256;m n=256;"},
    {"picks for a product",
     KERNEL("axes": {"m": "M", "n": "N", "k": "N"}, "grid": ["m", "n"], "tile": null,
            "body": ["s: f32[m, n] = 0", {"for": "k", "do": ["s += dot(x[m, k], x[k, n], over=k)"]}, "y[m, n] = s"]), NULL,
     "k=32 m=64 n=64;k=16 m=32 n=32;k=8 m=16 n=16;k=4 m=8 n=8;"},
};
/* clang-format on */

static void describe(const ck_pass *pass, ck_text *text)
{
    static const char *const scopes[] = {"", " unit", " plane", " cube"};
    for (int axis = 0; axis < pass->axis_count; axis++) {
        ck_text_format(text, "%s%s", axis ? " " : "", pass->axes[axis].name);
        if (!pass->axes[axis].is_scalar)
            ck_text_format(text, "=%d", (int)pass->axes[axis].tile);
    }
    ck_text_add(text, scopes[pass->scope]);
    if (pass->planes)
        ck_text_format(text, " planes=%d", pass->planes);
    if (pass->stages)
        ck_text_format(text, " stages=%d", pass->stages);
    ck_text_add(text, ";");
}

static void test_offered(void **state)
{
    const schedule_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    CK_AUTO(ck_text) offered = {0};
    ck_trial_assert(&trial, bind_row(&trial, "sm_90a", row->changes, row->tensors) && check_all(&trial));
    for (int pass = 0; pass < ck_instance_pass_count(&trial.instance); pass++) {
        for (int schedule = 0; schedule < ck_instance_schedule_count(&trial.instance, pass); schedule++)
            describe(ck_check(&trial.arena, &trial.instance, pass, schedule, &trial.error), &offered);
    }
    assert_string_equal(ck_text_string(&offered), row->offered);
}

int main(void)
{
    return CK_RUN_TABLE(test_offered, rows);
}
