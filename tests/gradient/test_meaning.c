/* What a gradient is where finite differences cannot say, and what is refused. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/text.h"
#include "tests/gradient/rows.h"

// clang-format off
#define TEXT(...) #__VA_ARGS__
#define ROW(...) "{\"types\": {\"T\": \"float\"}, \"inputs\": {\"x\": \"T[N]\"}, \"outputs\": {\"y\": \"T[N]\"}, \"axes\": {\"n\": \"N\", \"step\": 3}, " #__VA_ARGS__ "}"
#define OF(kernel, ...) "{\"kernel\": {\"gradient\": " kernel #__VA_ARGS__ "}}"
#define WITH(kernel, of, ...) "{\"kernel\": {\"gradient\": " kernel ", \"of\": " of "}, " #__VA_ARGS__ "}"
#define ONES "d_y=f32[4]:data(1)"
#define SCALED TEXT({"inputs": {"x": "f32[N]", "heat": "f32", "gain": "f32 = heat"}, "outputs": {"y": "f32[N]"}, "let": {"twice": "2 * heat"}, \
                     "axes": {"n": "N"}, "body": ["y[n] = x[n] * twice * heat + gain"]})
#define STRAIGHT_THROUGH TEXT({"inputs": {"x": "f32[N]", "z": "f32[N]"}, "outputs": {"y": "f32[N]"}, "axes": {"n": "N"}, "body": ["y[n] = round(x[n] + z[n])"], \
    "backward": {"inputs": {"x": "f32[N]", "z": "f32[N]", "d_y": "f32[N]"}, "outputs": {"d_x": "f32[N]", "d_z": "f32[N]"}, "axes": {"n": "N"}, \
                 "body": ["d_x[n], d_z[n] = d_y[n], 2 * d_y[n]"]}})

static const ck_known_row answers[] = {
    {"ties of a maximum share", OF(ROW("body": ["y[0] = max(x[n], over=n)"])), "x=f32[4]:data(3,1,3,3) d_y=f32[4]:data(6)", "d_x=f32[4]:data(2,0,2,2)"},
    {"so do three operands", OF(ROW("body": ["y[n] = max(x[n], 2, 2)"])), "x=f32[4]:data(1,2,3,nan) d_y=f32[4]:data(6)", "d_x=f32[4]:data(0,2,6,6)"},
    {"and running minima", OF(ROW("body": ["y[n] = cummin(x[n], over=n)"])), "x=f32[4]:data(2,2,1,5) d_y=f32[4]:data(2)", "d_x=f32[4]:data(3,1,4,0)"},
    {"clamp and abs have none at a corner", OF(ROW("body": ["y[n] = clamp(x[n], -1, 1) + 10 * abs(x[n])"])), "x=f32[4]:data(-1,0,1,0.5) " ONES, "d_x=f32[4]:data(-10,1,10,11)"},
    {"nor have steps, integers and detach", OF(ROW("body": ["y[n] = floor(x[n]) + i32(x[n]) + (x[n] > 0) + sign(x[n]) + f32(bf16(detach(x[n]))) + bf16(x[n])"])),
     "x=f32[4]:data(-1,0,1,0.5) " ONES, "d_x=f32[4]:data(1)"},
    {"a masked NaN gives 0", OF(ROW("body": [{"where": "x[n] > 0", "do": ["y[0] = sum(sqrt(x[n]), over=n)"]}])), "x=f32[4]:data(-1,0,nan,4) " ONES, "d_x=f32[4]:data(0,0,0,0.25)"},
    {"also behind a sum that keeps nothing of it", OF(ROW("body": ["y[n] = sum(log(x[n]) * step if n + step > 4 else 0, over=step)"])), "x=f32[4]:data(0,-1,0,2) " ONES,
     "d_x=f32[4]:data(0,0,0,1)"},
    {"and where a store falls outside", OF(ROW("body": ["y[n - 1] = log(x[n])"])), "x=f32[4]:data(0,1,2,4) " ONES, "d_x=f32[4]:data(0,1,0.5,0.25)"},
    {"rows that are not taken do not spoil a product", WITH(TEXT({"use": "matmul", "recipes": {"epilogue": "x if m > 0 else 0"}}), "[\"b\"]", "args": {}),
     "a=f32[2,2]:data(nan,inf,1,2) b=f32[2,2] d_c=f32[2,2]:data(1)", "d_b=f32[2,2]:data(1,1,2,2)"},
    {"nor do keys past a length", WITH("\"attention\"", "[\"q\", \"v\"]", "args": {}),
     "q=f32[1,1,2,2] k=f32[1,1,2,2]:data(1,2,nan,inf) v=f32[1,1,2,2]:data(1,2,nan,nan) lengths=i32[1]:data(1) d_o=f32[1,1,2,2]:data(1)",
     "d_q=f32[1,1,2,2]:data(0) d_v=f32[1,1,2,2]:data(2,2,0,0)"},
    {"a d_NAME that is left out is zeros", OF(ROW("body": ["y[n] = exp(x[n])"])), "x=f32[4]:data(inf) d_x=f32[4]:data(7)", "d_x=f32[4]:data(0)"},
    {"a given buffer is not added to", OF(ROW("body": ["y[n] = x[n * n]"])), "x=f32[4] d_x=f32[4]:data(7) " ONES, "d_x=f32[4]:data(1,1,0,0)"},
    {"the result may take the place of d_y", OF(ROW("body": ["y[n] = x[N - 1 - n]"])), "x=f32[4] d_y=f32[4]:data(1,2,3,4) d_x=f32[4]:same(d_y)", "d_x=f32[4]:data(4,3,2,1)"},
    {"an empty batch leaves zeros", WITH("\"matmul\"", "[\"b\"]", "args": {}), "a=f32[0,3,2] b=f32[2,2] d_c=f32[0,3,2]", "d_b=f32[2,2]:data(0)"},
    {"a scalar, through a let", WITH(SCALED, "[\"heat\"]", "args": {"heat": 3, "gain": 1}), "x=f32[4]:data(1,2,3,4) " ONES, "d_heat=f32[]:data(120)"},
    {"a size may be called d_x", OF(TEXT({"inputs": {"x": "f32[d_x]"}, "outputs": {"y": "f32[d_x]"}, "axes": {"n": "d_x"}, "body": ["y[n] = x[n] * d_x"]})),
     "x=f32[4] " ONES, "d_x=f32[4]:data(4)"},
    {"a loop that is not on the way", WITH(TEXT({"inputs": {"x": "f32[N]", "z": "f32[N]"}, "outputs": {"y": "f32[N]"}, "axes": {"n": "N", "step": 3},
         "body": ["v: f32[n] = z[n]", {"for": "step", "do": ["v *= v"]}, "y[n] = 2 * x[n] + v"]}), "[\"x\"]", "args": {}), "x=f32[4] z=f32[4] " ONES, "d_x=f32[4]:data(2)"},
    {"a kernel's own backward", WITH(STRAIGHT_THROUGH, "[\"z\"]", "args": {}), "x=f32[4] z=f32[4] " ONES, "d_z=f32[4]:data(2)"},
};

#define REFUSED(name, kernel, words) {name, OF(kernel), "x=f32[4] " ONES, "!" words}

static const ck_known_row refusals[] = {
    REFUSED("a loop that multiplies", ROW("body": ["v: T[n] = x[n]", {"for": "step", "do": ["v *= x[n]"]}, "y[n] = v"]), "does more to 'v' than add"),
    REFUSED("a loop that reads its sum", ROW("body": ["v: T[n] = 0", {"for": "step", "do": ["v += x[n] * v + 1"]}, "y[n] = v"]), "reads 'v' while it changes it"),
    REFUSED("one that gets there a step late", ROW("body": ["u: T[n] = 1", "v: T[n] = 1", {"for": "step", "do": ["v *= u", "u *= x[n]"]}, "y[n] = v"]), "does more to 'v'"),
    REFUSED("a stale sum", ROW("body": ["v: T[n] = 0", {"for": "step", "do": ["old = v", "v += x[n]", "v = old + x[n]"]}, "y[n] = v"]), "does more to 'v'"),
    REFUSED("a while", ROW("body": ["v: T[n] = x[n]", {"while": "v < 9", "do": ["v += 1"]}, "y[n] = v"]), "a 'while'"),
    REFUSED("a recipe's scan", ROW("recipes": {"plus(a, b)": "a + b"}, "body": ["y[n] = scan(plus, x[n], 0, over=n)"]), "by a recipe"),
    REFUSED("an output that is read", ROW("body": ["y[n] = y[n] * x[n]"]), "what an output was given"),
    REFUSED("an atomic maximum", ROW("body": ["y[0] = max(y[0], x[n])"]), "atomic min or max"),
    REFUSED("stores that collide", ROW("body": ["y[n // 2] = x[n]"]), "several elements"),
    REFUSED("a store in each step", ROW("body": [{"for": "step", "do": ["y[n] = x[n] * step"]}]), "several elements"),
    REFUSED("a tile's maximum", ROW("grid": ["n"], "tile": {"n": 2}, "body": ["y[n] = max(x[n], over=n)"]), "where the tiles of 'n' are cut"),
    REFUSED("a function of a tile's sum", ROW("tile": {"n": 2}, "body": ["v: T = 0", {"for": "n", "do": ["v += sin(sum(x[n], over=n))"]}, "y[0] = v"]), "tiles of 'n'"),
    REFUSED("a float made of bits", ROW("body": ["y[n] = bitcast(bitcast(x[n], u32) & 0x7FFFFFFF, f32)"]), "another's bits"),
    REFUSED("a second derivative", "{\"gradient\": \"softmax\"}", "cannot be extended or differentiated"),
    REFUSED("a clash of names", TEXT({"inputs": {"x": "f32[N]", "d_x": "f32 = 1"}, "outputs": {"y": "f32[N]"}, "body": ["y[0] = x[0]"]}), "needs the name 'd_x'"),
    REFUSED("more beside a backward", "{\"use\": " STRAIGHT_THROUGH ", \"let\": {\"one\": 1}}", "give one here too"),
    {"an unknown input", WITH("\"softmax\"", "[\"xx\"]", "args": {}), "x=f32[4]", "!did you mean 'x'"},
    {"an input that is not given", WITH("\"layer_norm\"", "[\"bias\"]", "args": {}), "x=f32[4]", "!'bias' is not given"},
    {"integers", WITH("\"reduce\"", "[\"x\"]", "args": {}), "x=i32[4]", "!only floats have gradients"},
    {"nothing to differentiate", OF("\"reduce\""), "x=i32[4]", "!there is no gradient"},
    {"a d_y of another shape", OF("\"softmax\""), "x=f32[3,4] d_y=f32[1,4]", "!the input d_y must have the shape [3, 4]"},
    {"a default that reads the scalar", WITH(SCALED, "[\"heat\"]", "args": {"heat": 3}), "x=f32[4]", "!the default of 'gain'"},
    {"a made-up entry of saved", OF("\"softmax\"", , "saved": ["f32[a]"]), "x=f32[4]", "!compile report"},
};

#define TABLE(...) "{\"types\": {\"T\": \"float\"}, \"inputs\": {\"x\": \"T[M, N]\"}, \"outputs\": {\"y\": \"T[M, N]\"}, " \
    "\"axes\": {\"m\": \"M\", \"n\": \"N\", \"half\": \"N // 2\", \"other\": \"M\"}, " #__VA_ARGS__ "}", "x=@[6,10]"

static const ck_gradient_row slopes[] = {
    {"a maximum that counts", {.kernel = TABLE("body": ["y[m, n] = exp(x[m, n] - max(x[m, n], over=n))"])}, "", {0}},
    {"one that counts in part", {.kernel = TABLE("body": ["top = max(x[m, n], over=n)", "p = exp(x[m, n] - top)", "y[m, n] = p / sum(p, over=m)"])}, "", {0}},
    {"one under another scale", {.kernel = TABLE("body": ["top = max(x[m, n], over=n)", "y[m, n] = exp2(x[m, n] - top) / sum(exp(x[m, n] - top), over=n)"])}, "", {0}},
    {"a maximum of products is found among the same bits", {.kernel = TABLE("body": ["s = dot(x[m, n], sin(x[other, n]), over=n)", "y[m, n] = x[m, n] * max(s, over=other)"])},
     "cpu/f32 sim:sm_90a/f32", {"\"stored\":[\"s\"", "!f32[m] @"}},
    {"so is one of running products", {.kernel = TABLE("body": ["s = cumprod(cos(x[m, n]), over=n, reverse=true)", "y[m, n] = x[0, n] * tanh(min(s, over=n))"])},
     "cpu/f64", {"\"stored\":[\"s\""}},
    {"two halves of an output", {.kernel = TABLE("body": ["y[m, half] = x[m, 2 * half] * x[m, 2 * half + 1]", "y[m, half + N // 2] = sin(x[m, half])"])}, "", {0}},
    {"a later store wins", {.kernel = TABLE("body": ["y[m, n] = sin(x[m, n])", {"where": "n < m", "do": ["y[m, n + 1] = x[m, n] * y[m, n]"]}])}, "", {0}},
    {"one tensor on both sides", {.kernel = TABLE("body": ["y[m, other] = dot(x[m, n], x[other, n], over=n) * x[other, m]"])}, "cpu/f32", {"\"atomic\":[]"}},
    {"a scale for each tile", {.kernel = TABLE("tile": {"n": 4}, "body": ["v: T[m, other] = 1",
        {"for": "n", "from": 1, "do": ["v += dot(x[m, n], x[other, n], over=n) * x[m, first(n)] + x[0, 0]"]}, "y[m, other] = sin(v)"])}, "cpu/f64", {0}},
    {"a grid's sums, added atomically", {.kernel = TABLE("grid": ["n"], "body": ["y[m, 0] += sum(x[m, n] ** 2, over=n) / N"])}, "", {0}},
    {"branches", {.kernel = TABLE("grid": ["m"], "body": ["v: T[n] = x[m, n]", {"if": "m % 2 == 0", "then": ["v = v * v"], "else": ["v -= sin(v)"]}, "y[m, n] = v"])}, "", {0}},
    {"a scatter that is read back", {.kernel = TABLE("scratch": {"sums": "T[3, N]"}, "passes": [{"body": ["sums[m * m % 3, n] += x[m, n]"]},
        {"body": ["y[m, n] = sin(sums[m % 3, n]) * x[m, n]"]}])}, "cpu/f64", {0}},
    {"a separable filter", {.kernel = TABLE("body": ["y[m, n] = dot(separable(x[0, half], x[other, 0]), x[m + other - 2, n - half], over=(half, other))"])}, "", {0}},
    {"remainders and signs", {.kernel = TABLE("body": ["y[m, n] = x[m, n] % (0.3 + x[0, n] ** 2) + copysign(x[m, n], x[m, 0])"])}, "", {0}},
};

#define LONG_CHAIN OF(ROW("body": ["v: T[n] = x[n]", %s "y[n] = v"]))
// clang-format on

static void a_refusal_points_at_its_statement(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    assert_false(ck_trial_bind(&trial, "cpu", refusals[0].params, refusals[0].tensors) &&
                 ck_trial_compile(&trial));
    assert_int_equal(trial.error.kind, CK_ERROR_INVALID_KERNEL);
    assert_string_equal(trial.error.pointer, "/kernel/gradient/body/1/do/0");
}

static void a_softmax_is_printed_without_its_maximum_s_share(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind(&trial, "cpu", OF("\"softmax\""), "x=f32[4] " ONES) &&
                                ck_trial_compile(&trial));
    assert_non_null(strstr(trial.program.ir, "    total = sum("));
    assert_non_null(strstr(trial.program.ir, "    d_x[a, n, c] = "));
    assert_null(strstr(trial.program.ir, "isnan"));
}

static void a_long_chain_is_refused_and_does_not_crash(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    CK_AUTO(ck_text) lines = {0};
    for (int line = 0; line < 1900; line++)
        ck_text_add(&lines, "\"v = sin(sin(v * x[n + 1]))\", ");
    const char *params = ck_arena_format(&trial.arena, LONG_CHAIN, lines.data);
    assert_false(ck_trial_bind(&trial, "cpu", params, "x=f32[4] " ONES) && ck_trial_compile(&trial));
    assert_non_null(strstr(trial.error.message, "operations in a chain"));
}

static int64_t scratch_bytes(const char *length)
{
    CK_AUTO(ck_trial) trial = {0};
    const char *tensors = "";
    for (const char *const *name = (const char *const[]){"q", "k", "v", "d_o", NULL}; *name; name++)
        tensors = ck_arena_format(&trial.arena, "%s %s=bf16[1,4,%s,64]", tensors, *name, length);
    ck_trial_assert(&trial, ck_trial_bind_shapes(
                                &trial, "sm_90a",
                                OF(TEXT({"use" : "attention", "recipes" : {"mask" : "j <= i"}})), tensors) &&
                                ck_trial_compile(&trial));
    uint64_t words[CK_MAX_WORDS] = {0};
    memcpy(words, trial.binding.words, (size_t)trial.binding.word_count * sizeof *words);
    return ck_scratch_plan_evaluate(trial.program.scratch, words).bytes;
}

static void attention_takes_memory_by_its_length(void **state)
{
    (void)state;
    int64_t bytes = scratch_bytes("4000");
    assert_in_range(scratch_bytes("40000"), bytes, 10 * bytes + bytes / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_refusal_points_at_its_statement),
                                       cmocka_unit_test(a_softmax_is_printed_without_its_maximum_s_share),
                                       cmocka_unit_test(a_long_chain_is_refused_and_does_not_crash),
                                       cmocka_unit_test(attention_takes_memory_by_its_length)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           ck_trial_run_known("cpu", answers, CK_LENGTH(answers)) +
           ck_trial_run_known(NULL, refusals, CK_LENGTH(refusals)) +
           CK_RUN_TABLE(ck_gradient_is_right, slopes);
}
