/* What signatures, statements and masks mean, by answers worked out from the language's rules. */
#include "tests/frontend/support.h"

#define SIX(...) "y=f32[2,3]:data(" #__VA_ARGS__ ")"

/* clang-format off */
static const ck_known_row signatures[] = {
    {"a slot from the request",
     REQUEST("kernel": {"types": {"O": "numeric = f32"}, "outputs": {"y": "O[M, N]"}}, "types": {"O": "int8"}), NULL,
     "y=i8[2,3]:data(1,2,3,4,5,6)"},
    {"a slot from an output's buffer", KERNEL("types": {"O": "numeric = f32"}, "outputs": {"y": "O[M, N]"}),
     USUAL_TENSORS " y=u16[2,3]", "y=u16[2,3]:data(1,2,3,4,5,6)"},
    {"a slot from its default",
     KERNEL("types": {"T": "any", "O": "any = T if T.is_float else i32"}, "inputs": {"x": "T[M, N]"},
            "outputs": {"y": "O[M, N]"}), "x=u8[1,1]:data(7)", "y=i32[1,1]:data(7)"},
    {"lets and defaults read each other",
     KERNEL("inputs": {"x": "f32[M, N]", "a": "f32 = b + 1"}, "let": {"b": "c * 2", "c": "N", "d": "a * 10"},
            "body": ["y[m, n] = d"]), NULL, SIX(70)},
    {"a comptime integer beyond 2^53",
     KERNEL("comptime": {"K": "9007199254740993"}, "body": ["y[m, n] = K % 10"]), NULL, SIX(3)},
    {"a comptime infinity",
     REQUEST("kernel": {"comptime": {"p": 2}, "body": ["y[m, n] = p if p == 'inf' else 0"]}, "comptime": {"p": "inf"}),
     NULL, SIX(inf)},
    {"a cast comptime value sizes a tile",
     KERNEL("comptime": {"S": 0.4}, "let": {"R": "i32(ceil(3 * S))"}, "tile": {"m": "R"}, "body": ["y[m, n] = tile(m)"]),
     NULL, SIX(2)},
    {"a size or 1", KERNEL("inputs": {"a": "f32[M|1, N]", "x": "f32[M, N]"}, "body": ["y[m, n] = a[m, n]"]),
     USUAL_TENSORS " a=f32[1,3]:data(7,8,9)", SIX(7,8,9,7,8,9)},
    {"stars broadcast",
     KERNEL("inputs": {"a": "f32[*B]", "b": "f32[*B]"}, "outputs": {"y": "f32[*B]"}, "axes": {"m": "B"},
            "body": ["y[m] = a[m] + b[m]"]), "a=f32[2,1]:data(10,20) b=f32[3]:data(1,2,3)", SIX(11,12,13,21,22,23)},
    {"a star of no dimensions",
     KERNEL("inputs": {"x": "f32[*M, N]"}, "outputs": {"y": "f32[*M]"}, "body": ["y[m] = sum(x[m, n], over=n)"]),
     "x=f32[3]:data(1,2,3)", "y=f32[]:data(6)"},
    {"an axis between stars, kept as 1",
     KERNEL("comptime": {"axis": -2}, "inputs": {"x": "f32[*A, N, *C]"}, "outputs": {"y": "f32[*A, 1, *C]"},
            "axes": {"a": "A", "n": "N", "m": "C"}, "body": ["y[a, 0, m] = sum(x[a, n, m], over=n)"]), NULL,
     "y=f32[1,3]:data(5,7,9)"},
    {"all axes of a transposed view",
     KERNEL("comptime": {"axis": "all"}, "inputs": {"x": "f32[*A, N, *C]"}, "outputs": {"y": "f32[N]"},
            "axes": {"m": "N"}, "body": ["y[m] = x[0, m, 0]"]), USUAL_TENSORS ":T", "y=f32[6]:data(1,2,3,4,5,6)"},
    {"a size from an output's buffer, which keeps the rest", KERNEL("outputs": {"y": "f32[M, W]"}),
     USUAL_TENSORS " y=f32[2,4]:data(9)", "y=f32[2,4]:data(1,2,3,9,4,5,6,9)"},
    {"a store to an output that nobody asked for",
     KERNEL("outputs": {"y": "f32[M, N]", "z": "f32[M]?"}, "body": ["z[m] = 1", "y[m, n] = has(z)"]), NULL, SIX(0)},
    {"a declared name hides a built-in one", KERNEL("let": {"exp": 4}, "body": ["sum = exp", "y[m, n] = sum"]), NULL,
     SIX(4)},
    {"a parameter shadows", KERNEL("recipes": {"f(x, n)": "x * n"}, "body": ["y[m, n] = f(n, 2)"]), NULL, SIX(0,2,4)},
    {"a recipe reads an axis", KERNEL("recipes": {"total()": "sum(x[m, n], over=n)"}, "body": ["y[m, 0] = total()"]),
     NULL, SIX(6,0,0,15,0,0)},
    {"a recipe takes an axis and a tensor",
     KERNEL("recipes": {"top(t, k)": "max(t[m, k], over=k)"}, "body": ["y[m, n] = top(x, n)"]), NULL, SIX(3,3,3,6,6,6)},
    {"added names do not meet a used kernel's own",
     KERNEL("use": "matmul", "inputs": {"acc": "f32[N]", "batch": "f32 = 2"}, "recipes": {"epilogue": "x * batch + acc[n]"}),
     "a=f32[1,1]:data(3) b=f32[1,2]:data(1,2) acc=f32[2]:data(10,20)", "c=f32[1,2]:data(16,32)"},
    {"use changes a comptime default", KERNEL("use": "reduce", "comptime": {"op": "max"}), NULL, "y=f32[2]:data(3,6)"},
};

static const ck_known_row statements[] = {
    {"remarks", BODY("# nothing", "", "y[m, n] = 1  # one"), NULL, SIX(1)},
    {"a name keeps the value that a variable had", BODY("v: f32 = 1", "old = v", "v += 5", "y[m, n] = old * 10 + v"),
     NULL, SIX(16)},
    {"an update is cast", BODY("v: i32[n] = 3", "v *= 1.5", "v -= n", "y[m, n] = v"), NULL, SIX(4,3,2)},
    {"a name is free after its block",
     BODY({"if": "M > 0", "then": ["s = 1", "y[m, n] = s"]}, "s = 2", "y[m, 0] = s"), NULL, SIX(2,1,1)},
    {"a dead branch", BODY({"if": "TARGET == 'cpu'", "then": ["y[m, n] = 1"], "else": ["y[m] = z", "z += 1"]}), NULL,
     SIX(1)},
    {"bounds are kept within the extent", BODY({"for": "n", "from": -4, "to": "u64.max + u64(0)", "do": ["y[m, n] = 1"]}),
     NULL, SIX(1)},
    {"tiles start at from",
     KERNEL("tile": {"m": 2, "n": 2}, "body": [{"for": "n", "from": 1, "do": ["y[m, n] = first(n)"]}]), NULL, SIX(0,1,1)},
    {"a grid axis reaches the index through a bound",
     KERNEL("tile": {}, "body": [{"for": "n", "from": "m", "to": "m + 1", "do": ["y[0, n] = 1"]}]), NULL, SIX(1,1,0,0,0,0)},
    {"or through a variable", KERNEL("tile": {}, "body": ["v: i32 = 0", {"if": "m > 0", "then": ["v = 1"]}, "y[v, n] = v"]),
     NULL, SIX(0,0,0,1,1,1)},
    {"or through variables that hand it back over a loop's steps",
     KERNEL("tile": {}, "body": ["u: i32 = 0", "v: i32 = 0", {"for": "n", "do": ["u = v", "v = m"]}, "y[u, 0] = u + 1"]),
     NULL, SIX(1,0,0,2,0,0)},
    {"or a condition", BODY({"if": "first(m) == 0", "then": ["y[0, 0] = 5"]}), NULL, SIX(5,0,0,0,0,0)},
    {"an atomic broadcasts its index", BODY("y[0, 0] += x[m, n]", "y[1, 0] -= x[m, n]"), NULL, SIX(21,0,0,-21,0,0)},
    {"an atomic maximum either way round", BODY("y[0, n] = max(x[m, n], y[0, n])"), NULL, SIX(4,5,6,0,0,0)},
    {"a pass runs only if it should",
     KERNEL("scratch": {"s": "f32[M]"}, "passes": [{"grid": ["m"], "body": ["s[m] = 7"]},
            {"if": "N > 3", "grid": ["m"], "body": ["s[m] = 8"]}, {"body": ["y[m, n] = s[m]"]}]), NULL, SIX(7)},
};

static const ck_known_row masks[] = {
    {"a reduction gains the condition's axes", BODY({"where": "n <= m", "do": ["y[m, 0] = sum(1, over=n)"]}), NULL,
     SIX(1,0,0,2,0,0)},
    {"one kept element is enough", BODY("v: f32[m] = 0", {"where": "x[m, n] == 5", "do": ["v = 1"]}, "y[m, n] = v"),
     NULL, SIX(0,0,0,1,1,1)},
    {"a variable of the block itself is not masked",
     BODY({"where": "n == 0", "do": ["v: f32[n] = 0", "v += n", "y[m, n] = shuffle(v, 2, over=n)"]}), NULL, SIX(2,0,0)},
    {"nested conditions both mask",
     BODY({"where": "n > 0", "do": [{"where": "x[m, n] < 6", "do": ["y[m, 0] = sum(x[m, n], over=n)"]}]}), NULL,
     SIX(5,0,0,5,0,0)},
    {"an outer condition lends no axis to a reduction that it does not read",
     BODY("v: f32 = 0", {"where": "m > 0", "do": [{"where": "n > 0", "do": ["v = sum(n, over=n)"]}]}, "y[m, n] = v"),
     NULL, SIX(3)},
    {"a dot zeroes the operand that has the condition's axes",
     BODY({"where": "n <= m", "do": ["y[m, 0] = dot(x[m, n], x[0, n], over=n)"]}), NULL, SIX(1,0,0,14,0,0)},
};

/* With no `tile`, each of these would change its meaning if its axis were cut into tiles. */
static const ck_known_row picks[] = {
    {"a branch on an axis", KERNEL("tile": null, "body": [{"if": "m == 1", "then": ["y[m, n] = 1"]}]), NULL,
     SIX(0,0,0,1,1,1)},
    {"a running value", KERNEL("tile": null, "body": ["v: f32[m] = 0", {"for": "n", "do": ["v += x[m, n]", "y[m, n] = v"]}]),
     NULL, SIX(1,3,6,4,9,15)},
    {"a count of steps", KERNEL("tile": null, "body": ["v: f32 = 0", {"for": "n", "do": ["v += 1"]}, "y[m, 0] = v"]), NULL,
     SIX(3,0,0)},
    {"a count of grid points", KERNEL("tile": null, "body": ["y[0, 0] += 1"]), NULL, SIX(2,0,0,0,0,0)},
    {"a step reads the one before", KERNEL("tile": null, "body": [{"for": "n", "do": ["y[m, n] = y[m, n - 1] + 1"]}]), NULL,
     SIX(1,2,3)},
    {"through a shared buffer", KERNEL("tile": null, "body": [{"for": "n", "do": ["y[m, n] = x[m, n - 1] + 1"]}]),
     USUAL_TENSORS " y=f32[2,3]:same(x)", SIX(1,2,3)},
};
/* clang-format on */

static void test_meaning(void **state)
{
    const ck_known_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    const char *params = whole_request(&trial.arena, row->params);
    ck_trial_assert(&trial,
                    ck_trial_bind(&trial, "cpu", params, row->tensors ? row->tensors : USUAL_TENSORS) &&
                        check_all(&trial) && ck_trial_run_reference(&trial) &&
                        ck_trial_compare_known(&trial, CK_TRIAL_EXPECTED, row->answer));
}

int main(void)
{
    return CK_RUN_TABLE(test_meaning, signatures) + CK_RUN_TABLE(test_meaning, statements) +
           CK_RUN_TABLE(test_meaning, masks) + CK_RUN_TABLE(test_meaning, picks);
}
