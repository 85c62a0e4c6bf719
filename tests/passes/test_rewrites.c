/* Each row runs all the passes on a description, counts what is left, and checks that it means the same. */
#include <stdlib.h>
#include <string.h>

#include "codegen/ir/print.h"
#include "tests/passes/support.h"

/* `counts` are words such as "load=2": the nodes of that operation. A prefix of "for:" counts those inside a
 * loop, "masked:" those with a mask and "i64:" those of that type, after narrowing. */
typedef struct {
    const char *name;
    const char *counts;
    const char *params;
    const char *tensors;
} rewrite_row;

/* clang-format off */
#define PRODUCT(...) \
    CK_JSON({"kernel": {"inputs": {"a": "f16[M, K]", "b": "f16[K, N]", "w": "f16[K, N]"}, "outputs": {"c": "f32[M, N]"}, \
             "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["m", "n"], "tile": {"m": 8, "n": 4, "k": 6}, \
             "body": ["acc: f32[m, n] = 0", __VA_ARGS__]}}), "a=f16[11,15] b=f16[15,7] w=f16[15,7]"

#define ROWS(type, values, ...) \
    "{\"kernel\": {\"inputs\": {\"x\": \"" type "[R, C]\"}, \"outputs\": {\"y\": \"f64[R, C]\"}," \
    CK_JSON("axes": {"r": "R", "c": "C"}, "grid": ["r", "c"], "tile": {"r": 3, "c": 5}, "body": [__VA_ARGS__]}}), \
    "x=" type "[7,13]" values

#define IMAGE(data, factors) \
    CK_JSON({"kernel": {"inputs": {"image": "f32[H, W]", "f": "f32[5]", "g": "f32[4]"}, "outputs": {"out": "f32[H, W]"}, \
             "axes": {"y": "H", "x": "W", "r": 5, "s": 4}, "grid": ["y", "x"], "tile": {"y": 4, "x": 16},) \
    "\"body\": [\"out[y, x] = dot(separable(" factors "), " data ", over=(r, s))\"]}}", "image=f32[9,37] f=f32[5] g=f32[4]"

#define ATTENTION(mask) \
    CK_JSON({"kernel": {"inputs": {"q": "bf16[I, D]", "k": "bf16[J, D]", "v": "bf16[J, E]"}, "outputs": {"o": "bf16[I, E]"}, \
        "axes": {"i": "I", "j": "J", "d": "D", "e": "E"}, "recipes": {"keeps(i, j)": mask}, "grid": ["i"], "tile": {"i": 64, "j": 64}, \
        "body": ["top: f32[i] = -inf", "total: f32[i] = 0", "acc: f32[i, e] = 0", \
            {"for": "j", "do": ["kept: bool[i, j] = keeps(i, j)", {"where": "kept", "do": [ \
                "s = dot(q[i, d], k[j, d], over=d)", "now = max(top, max(s, over=j))", "base = 0 if now == -inf else now", \
                "top, p, shrink = now, exp(s - base), exp(top - base)", "total = total * shrink + sum(p, over=j)", \
                "acc = acc * shrink + dot(bf16(p), v[j, e], over=j)"]}]}, \
            "o[i, e] = acc * (0 if total == 0 else 1 / total)"]}}), \
    "q=bf16[70,8] k=bf16[90,8] v=bf16[90,12]"

#define SPECIAL ":data(1,nan,-0.0,inf,2,2,-inf,0,-3,2,0.5)"

static const rewrite_row rows[] = {
    /* Simplify */
    {"constants fold", "if=0 multiply=0 select=0",
     ROWS("f32", "", "two: i32[] = 2", {"if": "two * 3 == 6", "then": ["y[r, c] = x[r, c] if two > 0 else 1"], "else": ["y[r, c] = 2"]})},
    {"integer identities go", "add=0 multiply=0 floor_divide=0 shift_left=0",
     ROWS("i32", "", "y[r, c] = ((x[r, c] + 0) * 1 // 1) << 0")},
    {"float identities that are not exact stay", "add=1 multiply=1 subtract=1",
     ROWS("f32", SPECIAL, "v = x[r, c]", "y[r, c] = 1 / (v + 0) if r == 0 else (v * 0 if r == 1 else v - v)")},
    {"a square and a halving are products", "power=0 divide=0 multiply=2", ROWS("f32", SPECIAL, "y[r, c] = x[r, c] ** 2 / 2")},
    {"a narrow float comes back from f32 as it was", "cast=1", ROWS("bf16", SPECIAL, "y[r, c] = bf16(f32(x[r, c]))")},
    {"but an e5m2 infinity saturates", "cast=3", ROWS("e5m2", "", "y[r, c] = e5m2(f32(x[r, c]))")},
    {"a cast that wraps stays", "cast=2", ROWS("i32", "", "y[r, c] = i32(i8(x[r, c]))")},
    {"ranges decide comparisons", "where=0 masked:store=0", ROWS("u8", "", {"where": "c >= 0 and i32(x[r, c]) < 256", "do": ["y[r, c] = 1"]})},
    {"a false where goes", "where=0 store=0 load=0", ROWS("f32", "", {"where": "c < 0", "do": ["y[r, c] = x[r, c]"]})},
    {"equal values merge", "load=1 exp=1", ROWS("f32", "", "y[r, c] = exp(x[r, c]) + exp(x[r, c])")},
    {"values in sibling blocks do not merge", "exp=2",
     ROWS("f32", "", {"if": "first(r) == 0", "then": ["y[r, c] = exp(x[r, c])"], "else": ["y[r, c] = -exp(x[r, c])"]})},
    {"a store parts two loads", "load=3", ROWS("f32", "", "y[r, c] = y[r, c] + x[r, c]", "y[r, c] = y[r, c] * y[r, c]")},
    {"an assignment parts two reads", "read=2", ROWS("f32", "", "v: f32[r, c] = x[r, c]", "old = v * v", "v = 2", "y[r, c] = v + old")},
    {"a loop parts two reads", "read=3 for:read=1",
     PRODUCT("old = acc + 1", {"for": "k", "do": ["acc = acc * 2 + 1"]}, "c[m, n] = acc + old")},
    {"a variable that feeds only itself goes", "for=0 declare=0",
     PRODUCT({"for": "k", "do": ["acc += dot(a[m, k], b[k, n], over=k)"]}, "c[m, n] = 1")},
    {"a forwarded value is still repeated by a sum", "declare=0 reduce=1", ROWS("f32", "", "v: f32[r, c] = r", "y[r, c] = sum(v, over=c)")},
    {"and by a scan and an atomic", "scan=1 atomic=2",
     ROWS("f32", "", "v: f32[r, c] = r", "y[r, 0] += v", "y[r, c] += cumsum(v, over=c)")},
    {"but a maximum of it is itself", "reduce=0", ROWS("f32", "", "v: f32[r, c] = r", "y[r, c] = max(v, over=c)")},
    {"unless the axis is empty", "reduce=1",
     CK_JSON({"kernel": {"inputs": {"x": "f32[R, C]"}, "outputs": {"y": "f32[R]"}, "axes": {"r": "R", "c": "C"}, "grid": ["r"],
                         "body": ["v: f32[r, c] = r", "y[r] = max(v, over=c)"]}}), "x=f32[3,0]"},

    /* Expand */
    {"argmax with ties and NaNs", "arg=0", ROWS("f32", SPECIAL, "y[r, c] = argmax(x[r, c], over=c)")},
    {"argmin under where", "arg=0",
     ROWS("u8", ":data(255,255,3,255,0,0,255)", {"where": "(r + c) % 3 == 0", "do": ["y[r, c] = argmin(x[r, c], over=c)"]})},
    {"elect", "elect=0", ROWS("f32", "", "y[r, c] = elect(over=c)", {"where": "x[r, c] > 0.5", "do": ["y[r, c] = 2 + elect(over=c)"]})},
    {"relative shuffles", "shuffle_by=0 shuffle=3",
     ROWS("f32", "", "v = x[r, c]", "y[r, c] = shuffle_xor(v, 3, over=c) + 2 * shuffle_up(v, r - 2, over=c) + 4 * shuffle_down(v, 2, over=c)")},
    {"a window gets a halo", "separable=0 dot=2 shuffle=1", IMAGE("image[y + r - 2, x + s - 1]", "f[r], g[s]")},
    {"so does one that is clamped and mapped", "shuffle=1", IMAGE("exp(image[y + r, clamp(x + s - 1, 0, W - 1)])", "f[r], g[s] * x")},
    {"strided and flipped", "shuffle=1", IMAGE("image[y + r, 4 * x - 2 * s + y]", "f[r], g[s]")},
    {"mirrored", "shuffle=1", IMAGE("image[y, W - x - s] * image[r, 2 * (x + s)]", "f[r], g[s]")},
    {"no halo where an earlier factor reads the position", "dot=2 shuffle=0", IMAGE("image[y + r, x + s]", "f[r] * x, g[s]")},
    {"no halo where the data reads the tap alone", "shuffle=0", IMAGE("image[y + r, x + s] + s", "f[r], g[s]")},
    {"no halo for two different windows", "shuffle=0", IMAGE("image[y + r, x + s] + image[y, x - s]", "f[r], g[s]")},
    {"no halo where windows do not overlap", "shuffle=0", IMAGE("image[y + r, 4 * x + s]", "f[r], g[s]")},
    {"two halos in three dimensions", "dot=3 shuffle=2",
     CK_JSON({"kernel": {"inputs": {"v": "f16[Z, Y, X]", "f": "f16[3]"}, "outputs": {"out": "f32[Z, Y, X]"},
                         "axes": {"z": "Z", "y": "Y", "x": "X", "q": 3, "r": 3, "s": 3}, "grid": ["z", "y", "x"], "tile": {"z": 2, "y": 4, "x": 4},
                         "body": ["out[z, y, x] = dot(separable(f[q], f[r], f[s]), v[z + q, y + r - 1, x + s], over=(q, r, s))"]}}),
     "v=f16[3,6,7] f=f16[3]"},

    /* Accumulate */
    {"a product accumulates in place", "accumulate=1 assign=0 for:read=0 dot=0",
     PRODUCT({"for": "k", "do": ["acc += dot(a[m, k], b[k, n], over=k)"]}, "c[m, n] = acc")},
    {"two accumulators share a load", "accumulate=2 load=3 for:read=0",
     PRODUCT("up: f32[m, n] = 0", {"for": "k", "do": ["acc += dot(a[m, k], b[k, n], over=k)", "up += dot(a[m, k], w[k, n], over=k)"]},
             "c[m, n] = acc * up")},
    {"two dots in one sum", "accumulate=2 assign=0",
     PRODUCT({"for": "k", "do": ["acc = acc + dot(a[m, k], b[k, n], over=k) + dot(a[m, k], w[k, n], over=k)"]}, "c[m, n] = acc")},
    {"a stale read is assigned again", "accumulate=1 assign=1",
     PRODUCT("old = acc", {"for": "k", "do": ["acc = old + dot(a[m, k], b[k, n], over=k)"]}, "c[m, n] = acc")},
    {"a dot with another reader stays", "accumulate=0",
     PRODUCT({"for": "k", "do": ["d = dot(a[m, k], b[k, n], over=k)", "acc += d", "c[m, n] = d"]}, "c[m, n] = c[m, n] + acc")},
    {"a dot with fewer axes stays", "accumulate=0", PRODUCT({"for": "k", "do": ["acc += dot(a[m, k], b[k, 0], over=k)"]}, "c[m, n] = acc")},
    {"a mask that zeroes an operand is dropped", "accumulate=1 assign=0",
     PRODUCT({"for": "k", "where": "k <= m", "do": ["acc += dot(a[m, k], b[k, n], over=k)"]}, "c[m, n] = acc")},
    {"a mask that zeroes none is kept", "accumulate=0 masked:assign=1",
     PRODUCT({"for": "k", "where": "n <= m", "do": ["acc += dot(a[m, k], b[k, n], over=k)"]}, "c[m, n] = acc")},
    {"what is added to keeps its mask", "accumulate=1 masked:assign=1",
     PRODUCT({"for": "k", "where": "k <= m", "do": ["acc = acc + 1 + dot(a[m, k], b[k, n], over=k)"]}, "c[m, n] = acc")},

    /* Hoist */
    {"invariants leave the loop and its where", "load=2 for:load=1 for:exp=0",
     PRODUCT({"for": "k", "where": "k < 9", "do": ["acc += sum(a[m, k] * exp(b[0, n]), over=k)"]}, "c[m, n] = acc")},
    {"a sum over the loop's axis stays", "for:reduce=1", PRODUCT({"for": "k", "do": ["acc += sum(b[0, n], over=k)"]}, "c[m, n] = acc")},
    {"a load of what the loop stores stays", "for:load=1", PRODUCT({"for": "k", "do": ["c[m, n] = c[m, n] + acc + 1"]})},

    /* Narrow */
    {"arithmetic that may not fit stays wide", "i64:multiply=1 i64:modulo=1 i64:coordinate=0",
     ROWS("f32", "", "y[r, c] = x[r, (c * 4000000001) % 13]")},
    {"bit counts keep their width", "i64:leading_zeros=1", ROWS("f32", "", "y[r, c] = leading_zeros(c) + count_ones(r - c) + (c << 3 >> 40)")},

    /* Together */
    {"attention with no mask", "where=0 declare=3 masked:assign=0 accumulate=1 for:load=2", ATTENTION("true")},
    {"causal attention", "where=1 declare=3 masked:assign=2 accumulate=1 for:load=2 for:read=3 for:less_equal=3 "
                         "i64:add=0 i64:subtract=0 i64:min=0 i64:floor_divide=0 i64:cast=0", ATTENTION("j <= i + J - I")},
    {"attention with a key mask", "where=1 masked:assign=2 accumulate=1", ATTENTION("j % 7 != 0")},
    {"attention with a query mask", "where=1 masked:assign=2 accumulate=1", ATTENTION("i % 7 != 0")},
};
/* clang-format on */

static bool is_in_loop(const ck_node *node)
{
    while (node->owner && node->owner->op != CK_OP_FOR)
        node = node->owner;
    return node->owner != NULL;
}

static int count_nodes(const ck_pass *pass, const char *word)
{
    const char *colon = strchr(word, ':');
    const char *name = colon ? colon + 1 : word;
    ck_op op = 0;
    while (strcmp(ck_ops[op].name, name) != 0)
        assert_true(++op < CK_OP_COUNT);

    int count = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        bool is_wanted = !colon || (strncmp(word, "for:", 4) == 0 && is_in_loop(node)) ||
                         (strncmp(word, "masked:", 7) == 0 && node->mask) ||
                         (strncmp(word, "i64:", 4) == 0 && node->type == CK_I64);
        count += node->op == op && is_wanted;
    }
    return count;
}

static void test_row(void **state)
{
    const rewrite_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    const ck_pass *pass = first_pass(&trial, row->params, row->tensors, run_and_narrow);
    CK_AUTO(ck_text) ir = {0};
    ck_pass_print(pass, &ir);

    char *rest = ck_arena_copy(&trial.arena, row->counts, strlen(row->counts));
    while (rest) {
        const char *word = strsep(&rest, "=");
        long expected = strtol(strsep(&rest, " "), NULL, 10);
        if (count_nodes(pass, word) != expected)
            fail_msg("%s is %d, not %ld, in %s", word, count_nodes(pass, word), expected, ir.data);
    }
    if (!keeps_meaning(&trial))
        fail_msg("%s, in %s", trial.error.message, ir.data);
}

/* Back ends recognise masking by this. */
static void test_a_mask_is_one_node(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) trial = {0};
    const ck_pass *pass = first_pass(&trial, ATTENTION("j <= i"), run_and_narrow);
    const ck_node *condition = first_node(pass, CK_OP_WHERE)->operands[0];
    assert_int_equal(condition->op, CK_OP_LESS_EQUAL);

    const ck_node *accumulate = first_node(pass, CK_OP_ACCUMULATE);
    assert_int_equal(accumulate->operands[0]->op, CK_OP_SELECT);
    assert_ptr_equal(accumulate->operands[0]->operands[0], condition);

    const ck_node *rescale = accumulate->previous;
    assert_int_equal(rescale->op, CK_OP_ASSIGN);
    assert_null(rescale->mask);
    const ck_node *factor = rescale->operands[0]->operands[1];
    assert_int_equal(factor->op, CK_OP_SELECT);
    assert_ptr_equal(factor->operands[0]->operands[0], condition);
}

int main(void)
{
    struct CMUnitTest tests[CK_LENGTH(rows) + 1] = {cmocka_unit_test(test_a_mask_is_one_node)};
    size_t count = 1;
    ADD_ROWS(tests, count, rows, test_row);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
