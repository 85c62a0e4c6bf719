/* Passes that are long enough to be cut into parts, with everything that can cross from one part to the next.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tests/support/harness.h"

typedef struct {
    const char *name;
    const char *head; /* the description up to its repeated statements */
    const char *step; /* in which # is the number of the repeat, and $ the next */
    int repeats;
    const char *tail;
    const char *tensors;
} row;

// clang-format off
#define ROWS "{\"kernel\": {" CK_JSON("inputs": {"x": "f32[M, N]"}, "outputs": {"y": "f32[M, N]"}, \
    "axes": {"m": "M", "n": "N"}, "tile": {"m": 2, "n": 256}, "scope": "plane",)

static const row rows[] = {
    {"variables, values and scalars in a loop",
     ROWS "\"grid\": [\"m\"], \"body\": [\"r: f32[m] = 0\", \"count: f32[] = 0\", {\"for\": \"n\", \"do\": ["
          "\"v: f32[m, n] = x[m, n]\", \"top = max(v, over=n)\", \"corner = x[0, 0] + count\",",
     CK_JSON({"where": "n <= m + 9 * #", "do": ["r += sum(v, over=n) / 64", "v = v / 2 + x[m, n + #]"]}, "count += 1",),
     12, "\"y[m, n] = v + top + r + corner + count\"]}]}}", "x=f32[3,300]:range(0,1)"},
    {"one heavy expression",
     ROWS "\"grid\": [\"m\", \"n\"], \"body\": [\"t0 = x[m, n]\",", "\"t$ = tanh(t#) + x[m, n + #]\",",
     100, "\"y[m, n] = t100 + t50\"]}}", "x=f32[3,300]:range(0,1)"},
    {"more dots than have buffers",
     "{\"kernel\": {" CK_JSON("inputs": {"a": "bf16[S, M, K]", "b": "bf16[S, K, N]"}, "outputs": {"y": "f32[M, N]"},
         "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["m", "n"], "tile": {"m": 64, "n": 64, "k": 64},)
     "\"body\": [\"v: f32[m, n] = 0\",",
     CK_JSON({"for": "k", "do": ["v += dot(a[#, m, k], b[#, k, n], over=k)"]},),
     32, "\"y[m, n] = v\"]}}", "a=bf16[32,9,72] b=bf16[32,72,16]"},
};
// clang-format on

static const char *params_of(ck_arena *arena, const row *test)
{
    CK_AUTO(ck_text) text = {0};
    ck_text_add(&text, test->head);
    for (int number = 0; number < test->repeats; number++) {
        for (const char *at = test->step; *at; at++) {
            if (*at == '#' || *at == '$')
                ck_text_format(&text, "%d", number + (*at == '$'));
            else
                ck_text_append(&text, at, 1);
        }
    }
    ck_text_add(&text, test->tail);
    return ck_arena_copy(arena, text.data, text.length);
}

static void check_on(const char *device, const row *test)
{
    ck_trial_require(device);
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind(&trial, device, params_of(&trial.arena, test), test->tensors) &&
                                ck_trial_check(&trial));
    ck_trial_assert(&trial, strstr(trial.program.report, "\"parts\"") ||
                                ck_fail(&trial.error, CK_ERROR_INTERNAL, "%s", trial.program.report));
}

static void on_the_cpu(void **state)
{
    check_on("cpu", *state);
}

static void on_a_simulator(void **state)
{
    check_on("sim:sm_90a", *state);
}

static void the_vendors_compilers_take_parts(void **state)
{
    const char *target = *state;
    ck_trial_require(target);
    CK_AUTO(ck_trial) trial = {0};
    row shorter = rows[1];
    shorter.repeats = 48;
    shorter.tail = "\"y[m, n] = t48\"]}}";
    ck_trial_assert(
        &trial, ck_trial_bind_shapes(&trial, target, params_of(&trial.arena, &shorter), shorter.tensors) &&
                    ck_trial_build(&trial));
    assert_true(trial.program.has_calls);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(the_vendors_compilers_take_parts, "sm_90a"),
                                       cmocka_unit_test_prestate(the_vendors_compilers_take_parts, "gfx90a")};
    return CK_RUN_TABLE(on_the_cpu, rows) + CK_RUN_TABLE(on_a_simulator, rows) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
