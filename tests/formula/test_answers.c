/* Formulas are cut up as their reports say, and give what the reference evaluator makes of them as written.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/formula/formulas.h"

typedef struct {
    const char *name;
    const char *params;
    const char *tensors;
    const char *expected[3]; /* in the report; or not in it, after a "!" */
    bool is_for_gpus_too;
} row;

// clang-format off
#define SPREAD(axes) "\"spread\":[" #axes
#define STREAMED(axes) "\"streamed\":[" #axes
#define SPLIT(axis) "\"split\":[" #axis
#define SMALL_TILES KEYS("tile": {"m": 2, "n": 32})
#define IN_PARTS KEYS("tile": {"m": 2, "n": 32}, "split": {"n": 3})
#define HEADS "q=bf16[2,70,32] k=bf16[2,300,32] v=bf16[2,300,32]"
#define IN_PLACE(...) FORMULA(OF_ROWS("f32", TO_ROWS("f32"), __VA_ARGS__), IN_PARTS), "x=f32[3,200] y=f32[3,200]:same(x)"

#define NORMALISED(keys) \
    FORMULA(OF_ROWS("f32", TO_ROWS("f32"), "c = x[m, n] - mean(x[m, n], over=n)", "y[m, n] = c * rsqrt(mean(c ** 2, over=n))"), keys)
#define AND_SUMS TO_ROWS("f32") ", \"z\": \"f32[N]\""
#define RIDDEN(keys, ...) FORMULA(OF_ROWS("f32", AND_SUMS, "r = x[m, n] / sum(x[m, n], over=n)", __VA_ARGS__), keys)
/* Row 0 keeps nothing. */
#define OUT_OF_A_WHERE(keys) FORMULA(OF_ROWS("f32", TO_COLUMN("f32"), "kept: bool[m, n] = n < 40 * m", "best: f32[m] = 7", \
    {"where": "kept", "do": ["best = max(x[m, n], over=n)", "best += 1"]}, "y[m] = best"), keys KEYS("grid": ["m"]))

/* `then` composes the maps v -> a v + b, so it shows any change of order. */
#define COMPOSED(keys, ...) FORMULA(OF_ROWS("i32", TO_ROWS("i32") ", \"z\": \"i32[M]\"", __VA_ARGS__), keys \
    KEYS("recipes": {"then(a1, b1, a2, b2)": ["return a1 * a2, b1 * a2 + b2"], "offset(u, v)": "u + v - x[m, 0]"})), "x=i32[3,201]"

static const row rows[] = {
    {"a product", PRODUCT(""), "a=bf16[130,600] b=bf16[600,136]", {SPREAD("m"), STREAMED("k"), "once for each tile of n"}, true},
    {"a long product is split", PRODUCT(""), "a=f32[5,2100] b=f32[2100,24]", {SPLIT("k")}, true},
    {"a count of 1 forbids that", PRODUCT(KEYS("split": {"k": 1})), "a=f32[5,2100] b=f32[2100,24]", {STREAMED("k"), "!\"split\""}, false},
    {"attention", ATTENTION("j <= i + 200", ""), HEADS, {STREAMED("j"), "\"k\":\"once"}, true},
    {"attention in parts", ATTENTION("j <= i + 200", KEYS("split": {"j": 3})), HEADS, {SPLIT("j")}, true},
    {"attention in parts, with heads of two tiles", ATTENTION("j <= i + 50", KEYS("tile": {"e": 16}, "split": {"j": 2})),
     "q=bf16[1,20,32] k=bf16[1,150,32] v=bf16[1,150,32]", {SPLIT("j")}, true},
    {"rows that keep nothing", ATTENTION("j < i - 20", ""), HEADS " o=bf16[2,70,32]", {STREAMED("j")}, false},
    {"a length ends the loop", ATTENTION("j <= i + 200 and j < lengths[b]", ""), HEADS " lengths=i32[2]:data(141,0)",
     {STREAMED("j"), "!it is computed or masked"}, true},
    {"a wide hidden layer is stored", PERCEPTRON(""), "x=bf16[40,64] up=bf16[64,136] down=bf16[136,1100]", {"\"stored\":[\"hidden\"]"}, true},
    {"a narrow one is fused", PERCEPTRON(""), "x=bf16[40,64] up=bf16[64,600] down=bf16[600,32]", {"!\"stored\""}, false},
    {"a product that three loops read is stored",
     FORMULA(CK_JSON("inputs": {"x": "f32[M, K]", "w": "f32[N, K]"}, "outputs": {"y": "f32[M, N]"}, "axes": {"m": "M", "n": "N", "k": "K"},
                     "body": ["z = dot(x[m, k], w[n, k], over=k)", "c = z - mean(z, over=n)", "y[m, n] = c / mean(abs(c), over=n)"]), ""),
     "x=f32[20,16] w=f32[600,16]", {"\"stored\":[\"z\"]"}, false},
    {"a softmax inside a product",
     FORMULA(CK_JSON("inputs": {"s": "f32[I, J]", "v": "f32[J, E]"}, "outputs": {"o": "f32[I, E]"}, "axes": {"i": "I", "j": "J", "e": "E"},
                     "body": ["o[i, e] = dot(softmax(s[i, j], over=j), v[j, e], over=j)"]), ""),
     "s=f32[20,600] v=f32[600,16]", {"\"s\":\"once\""}, false},
    {"a softmax reads twice", SOFTMAX(SMALL_TILES), "x=f32[3,200]:range(-60,60)", {"\"x\":\"twice\""}, true},
    {"so does a normalisation", NORMALISED(SMALL_TILES), "x=f32[3,200]:range(90,110)", {"\"x\":\"twice\""}, true},
    {"a variance in parts", NORMALISED(IN_PARTS), "x=f32[3,201]:range(90,110)", {SPLIT("n"), "!reduce_kept_4"}, true},
    {"a variance with an empty part", NORMALISED(IN_PARTS), "x=f32[3,64]:range(90,110)", {SPLIT("n")}, false},
    {"a variance of infinities and NaNs", NORMALISED(IN_PARTS), "x=f32[40,70]:special", {SPLIT("n")}, false},
    {"a mean whose square overflows",
     FORMULA(OF_ROWS("f32", TO_COLUMN("f32"), "y[m] = sum((x[m, n] - mean(x[m, n], over=n)) ** 2, over=n)"), IN_PARTS),
     "x=f32[2,128]:data(1180591620717411303424)", {SPLIT("n")}, false},
    {"distances from another point than the mean",
     FORMULA(OF_ROWS("f32", TO_COLUMN("f32"), "y[m] = sum((x[m, n] - sum(x[m, n], over=n) / M) ** 2, over=n)"), SMALL_TILES),
     "x=f32[3,200]", {"\"x\":\"twice\""}, false},
    {"a variable that leaves a where", OUT_OF_A_WHERE(IN_PARTS), "x=f32[7,200]", {SPLIT("n")}, true},
    {"a variable with a layout", OUT_OF_A_WHERE(KEYS("tile": {"m": 8, "n": 16}, "layouts": {"kept": "split_rows"})),
     "x=f32[7,200]", {STREAMED("n")}, true},
    {"infinities and NaNs", SOFTMAX(IN_PARTS), "x=f32[40,70]:special", {SPLIT("n")}, false},
    {"a row of -inf is NaN", FORMULA(OF_ROWS("f32", TO_COLUMN("f32"), "y[m] = logsumexp(x[m, n], over=n)"), IN_PARTS),
     "x=f32[2,100]:data(-inf)", {SPLIT("n")}, false},
    {"a short row is held", SOFTMAX(""), "x=f32[70,1000]", {SPREAD("m"), "!\"streamed\""}, false},
    {"a long sum", FORMULA(OF_ROWS("f32", "\"y\": \"f32[]\"", "y[()] = sum(x[m, n], over=(m, n))"), ""), "x=f32[3,70000]", {SPLIT("n")}, true},
    {"columns", FORMULA(OF_ROWS("i32", "\"y\": \"i32[N]\"", "y[n] = max(x[m, n], over=m)"), ""), "x=i32[700,90]", {STREAMED("m")}, false},
    {"an argmin under a mask", FORMULA(OF_ROWS("f32", TO_COLUMN("i64"), {"where": "n > 40 * m", "do": ["y[m] = argmin(x[m, n], over=n)"]}), IN_PARTS),
     "x=f32[7,200]:grain(0.5):special", {SPLIT("n")}, true},
    {"a reversed scan in parts", FORMULA(OF_ROWS("i32", TO_ROWS("i32"), "y[m, n] = cumsum(x[m, n], over=n, reverse=true, exclusive=true)"), IN_PARTS),
     "x=i32[3,201]", {SPLIT("n")}, true},
    {"a recurrence", COMPOSED(SMALL_TILES, "_, y[m, n] = scan(then, (x[m, n] | 1, n), (1, 0), over=n)"), {STREAMED("n")}, true},
    {"a reversed recurrence in parts",
     COMPOSED(IN_PARTS, "a, b = scan(then, (x[m, n] | 1, n), (1, 0), over=n, reverse=true, exclusive=true)", "y[m, n] = a ^ b"),
     {SPLIT("n")}, true},
    {"a masked reduce in parts",
     COMPOSED(IN_PARTS, {"where": "n < 70 * m + 9", "do": ["_, z[m] = reduce(then, (x[m, n] | 1, n), (1, 0), over=n)"]}), {SPLIT("n")}, false},
    {"a join whose identity is a row's own", COMPOSED(IN_PARTS, "y[m, n] = scan(offset, x[m, n], x[m, 0], over=n)"), {SPLIT("n")}, false},
    {"a reduce beside a reversed scan is held",
     COMPOSED(SMALL_TILES, "_, z[m] = reduce(then, (3, x[m, n]), (1, 0), over=n)", "y[m, n] = cumsum(x[m, n], over=n, reverse=true)"),
     {"!" STREAMED("n")}, false},
    {"a sort is held", COMPOSED(SMALL_TILES, "y[m, n] = argsort(x[m, n], over=n)"), {"!" STREAMED("n")}, false},
    {"in place", IN_PLACE("y[m, n] = softmax(x[m, n], over=n)"), {SPLIT("n")}, false},
    {"in place, less the first", IN_PLACE("y[m, n] = x[m, n] - x[m, 0] - sum(x[m, n], over=n)"),
     {SPLIT("n"), "\"stored\""}, false},
    {"in place, reversed", IN_PLACE("y[m, n] = x[m, N - 1 - n]"), {SPREAD("m"), "!\"streamed\""}, false},
    {"a shifted view of the input",
     FORMULA(CK_JSON("inputs": {"x": "f32[N]"}, "outputs": {"y": "f32[N]"}, "axes": {"n": "N"}, "body": ["y[n] = x[n] + 1"]), KEYS("tile": {"n": 8})),
     "x=f32[100]:offset(1) y=f32[100]:same(x)", {"!\"spread\"", "!\"streamed\""}, false},
    {"an old value that outlives its store",
     FORMULA(OF_ROWS("f32", TO_ROWS("f32") ", \"z\": \"f32[M]\"", "old = y[m, n]", "y[m, n] = x[m, n]", "z[m] = sum(old * y[m, n], over=n)"), SMALL_TILES),
     "x=f32[3,200] y=f32[3,200]", {"!\"streamed\""}, false},
    {"a store that is read back",
     FORMULA(OF_ROWS("f32", TO_ROWS("f32") ", \"z\": \"f32[M]\"", "y[m, n] = x[m, n] * 2", "z[m] = sum(y[m, n], over=n)"), SMALL_TILES),
     "x=f32[3,200]", {STREAMED("n")}, false},
    {"rows and columns", FORMULA(OF_ROWS("f32", TO_ROWS("f32"), "r = x[m, n] / sum(x[m, n], over=n)", "y[m, n] = r / sum(r, over=m)"), SMALL_TILES),
     "x=f32[9,100]:range(1,2)", {"\"stored\""}, false},
    {"rows and columns that one cube could hold", FORMULA(OF_ROWS("f32", TO_ROWS("f32"), "r = x[m, n] / sum(x[m, n], over=n)", "y[m, n] = r / sum(r, over=m)"), ""),
     "x=f32[600,700]:range(1,2)", {"\"stored\":[\"", "\"spread\":[\"m\"]"}, false},
    {"rows and columns, with no pass to store in",
     FORMULA(OF_ROWS("f32", TO_ROWS("f32"), "unused: f32 = 1", "unused += 1", "r = x[m, n] / sum(x[m, n], over=n)", "y[m, n] = r / sum(r, over=m) * unused",
                     {"if": "x[0, 0] > 5", "then": ["unused = 0"]}), SMALL_TILES),
     "x=f32[9,100]:range(1,2)", {"_again"}, true},
    {"a store rides on the sums of columns", RIDDEN("", "y[m, n] = r", "z[n] = sum(r, over=m)"), "x=f32[700,100]:range(1,2)",
     {SPLIT("m"), "\"x\":\"once\"", "!\"stored\""}, true},
    {"and on the first of their layers, in parts that are asked for",
     RIDDEN(KEYS("tile": {"m": 2}, "split": {"m": 3}), "z[n] = max(abs(r - mean(r, over=m)), over=m)", "y[m, n] = r"), "x=f32[21,100]:range(1,2)",
     {SPLIT("m")}, true},
    {"and with no split", RIDDEN(KEYS("split": {"m": 1}), "z[n] = sum(r, over=m)", "y[m, n] = r"), "x=f32[300,100]:range(1,2)",
     {"\"x\":\"once\"", "!\"split\""}, false},
    {"and along columns that are spread", FORMULA(OF_ROWS("f32", AND_SUMS, "y[m, n] = 2 * x[m, n]", "z[n] = sum(x[m, n], over=m)"), ""),
     "x=f32[40,4500]",
     {SPREAD("n"), "\"x\":\"once\""}, false},
    {"a rider stores the rows that a mask keeps from the sums",
     RIDDEN("", {"where": "m < 70", "do": ["z[n] = sum(r, over=m)"]}, "y[m, n] = r"), "x=f32[600,100]:range(1,2)", {SPLIT("m")}, false},
    {"a store over the input does not ride", RIDDEN("", "z[n] = max(abs(r - mean(r, over=m)), over=m)", "y[m, n] = r"),
     "x=f32[600,100]:range(1,2) y=f32[600,100]:same(x)", {0}, false},
    {"a while is spread in small tiles",
     FORMULA(OF_ROWS("i32", TO_ROWS("i32"), "v: i32[m, n] = x[m, n]", {"while": "v > 10", "do": ["v = v // 3"]}, "y[m, n] = v"), ""),
     "x=i32[30,700]", {SPREAD("m"), "\"m\":4,\"n\":32"}, true},
    {"a loop of the user's, with no grid",
     FORMULA(CK_JSON("inputs": {"x": "f32[M, N]"}, "outputs": {"y": "f32[M]"}, "axes": {"m": "M", "n": "N"},
                     "body": ["total: f32[m] = 0", {"for": "n", "do": ["total += sum(x[m, n], over=n)"]}, "y[m] = total"]), ""),
     "x=f32[300,70]", {SPREAD("m")}, false},
    {"a spread axis and a held one have the same size",
     FORMULA(CK_JSON("inputs": {"x": "f32[N]"}, "outputs": {"y": "f32[N]"}, "axes": {"i": "N", "j": "N"},
                     "body": ["y[i] = sum(abs(x[i] - x[j]), over=j)"]), ""),
     "x=f32[70]", {SPREAD("i")}, true},
    {"rows share what they read, beside a short axis that is read again",
     FORMULA(CK_JSON("inputs": {"x": "f32[N, C]"}, "outputs": {"y": "f32[N, C]"}, "axes": {"i": "N", "j": "N", "c": "C"},
                     "body": ["gap = x[j, c] - x[i, c]", "y[i, c] = sum(gap / (1 + sum(gap * gap, over=c)), over=j)"]), ""),
     "x=f32[600,3]", {"\"i\":16", "\"x\":\"once, plus once for each tile of i\""}, true},
    {"parts that have no names are told apart",
     FORMULA(OF_ROWS("f32", TO_COLUMN("f32"), "y[m] = max(x[m, n], over=n) - min(x[m, n], over=n)"), IN_PARTS),
     "x=f32[3,200]", {"\"reduce_kept\"", "\"reduce_kept_"}, false},
    {"distances, with a grid",
     FORMULA(CK_JSON("inputs": {"x": "f32[I, D]", "z": "f32[J, D]"}, "outputs": {"y": "f32[I, J]"}, "axes": {"i": "I", "j": "J", "d": "D"},
                     "grid": ["i", "j"], "body": ["y[i, j] = sqrt(sum((x[i, d] - z[j, d]) ** 2, over=d))"]), ""),
     "x=f32[20,768] z=f32[37,768]", {STREAMED("d"), "\"i\":16,\"j\":16"}, true},
};
// clang-format on

static void check_on(const row *test, const char *device)
{
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial,
                    ck_trial_bind(&trial, device, test->params, test->tensors) && ck_trial_check(&trial));
    for (size_t at = 0; at < CK_LENGTH(test->expected) && test->expected[at]; at++)
        ck_trial_assert_reported(&trial, test->expected[at]);
}

static void is_cut_and_right(void **state)
{
    const row *test = *state;
    const char *device = getenv("CUBEK_TEST_DEVICE");
    check_on(test, device ? device : "cpu");
    if (test->is_for_gpus_too && !device) {
        ck_trial_require("sim:sm_90a");
        check_on(test, "sim:sm_90a");
    }
}

int main(void)
{
    return CK_RUN_TABLE(is_cut_and_right, rows);
}
