/* Filters, products by tables, prefetches and transposes take the paths that they should, and are right on
 * each set of instructions that this processor has. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/cpu/processors.h"

typedef struct {
    const char *name;
    const char *params;
    const char *tensors;
    const char *expected[3]; /* in the report; or not in it, after a "!" */
} row;

// clang-format off
#define CONV(...) "{\"kernel\": \"conv2d\", \"comptime\": " #__VA_ARGS__ "}"
#define HALO "windows of a halo of x"
#define TABLES "dot by tables"
#define UNROLLED "unrolled taps"
#define SLIDES "slides along x"
#define IN_PLACE "x read in place"
#define LASTS "persistent"
#define COPY(statement) CK_JSON({"kernel": {"types": {"T": "any"}, "inputs": {"x": "T[L, M, N]"}, "outputs": {"y": "T[L, M, N]"}, \
    "axes": {"l": "L", "m": "M", "n": "N"}, "grid": ["l", "m", "n"], "tile": {"l": 2, "m": 20, "n": 24}, "body": [statement]}})

static const row rows[] = {
    {"a softmax fetches its next row", CK_JSON({"kernel": "softmax"}), "x=f32[3,1000]", {"prefetch"}},
    {"a scan's short store fetches nothing", CK_JSON({"kernel": "scan"}), "x=i32[3,1000]:range(-9,9)", {"!prefetch"}},
    {"nor does the adding up of columns", CK_JSON({"kernel": "reduce", "comptime": {"axis": 0}}), "x=i32[40,1000]:range(-9,9)", {"!prefetch"}},
    {"3 x 3, with tails along every axis", CONV({"padding": [1, 1]}), "x=f32[3,37,9,11] w=f32[70,37,3,3] bias=f32[70]",
     {HALO, TABLES, "!gather"}},
    {"channels last, in groups", CONV({"padding": [1, 2], "stride": [2, 2]}),
     "x=bf16[2,32,9,14]:strides(4032,1,448,32) w=bf16[48,16,3,5]:strides(240,1,80,16) y=bf16[2,48,5,7]:strides(1680,1,336,48)",
     {HALO, TABLES, "!gather"}},
    {"channels last, in a wide picture", CONV({"padding": [1, 1]}),
     "x=f32[1,32,2,56]:strides(3584,1,1792,32) w=f32[64,32,3,3]:strides(288,1,96,32) y=f32[1,64,2,56]:strides(7168,1,3584,64)",
     {HALO, TABLES, "!gather"}},
    {"more rows and steps than a table holds", CK_JSON({"kernel": "conv2d", "schedule": {"tile": {"b": 1, "row": 33, "column": 33, "c": 43}}}),
     "x=f32[1,43,37,37] w=f32[9,43,5,5]", {HALO, TABLES}},
    {"a dilation too wide for a halo", CONV({"dilation": [19, 1]}), "x=f32[1,8,41,9] w=f32[16,8,3,3]", {TABLES}},
    {"1 x 1 with a stride", CONV({"stride": [2, 2]}), "x=f32[2,140,13,13] w=f32[24,140,1,1]", {"!" HALO}},
    {"depthwise, with a stride", CONV({"padding": [1, 1], "stride": [2, 2]}), "x=f32[2,5,19,41] w=f32[5,1,3,3] bias=f32[5]",
     {HALO, UNROLLED, "!gather from shuffled"}},
    {"depthwise, channels last", CONV({"padding": [1, 1]}),
     "x=f16[1,19,5,6]:strides(570,1,114,19) w=f16[19,1,3,3] y=f16[1,19,5,6]:strides(570,1,114,19)", {"!" HALO, SLIDES}},
    {"depthwise, channels last, in several tiles each way", CONV({"padding": [1, 1]}),
     "x=f32[2,70,5,67]:strides(23450,1,4690,70):special w=f32[70,1,3,3] bias=f32[70] y=f32[2,70,5,67]:strides(23450,1,4690,70)",
     {SLIDES, LASTS}},
    {"a slide by 2 with more padding than taps", CONV({"padding": [6, 7], "stride": [2, 2]}),
     "x=bf16[2,24,7,10]:strides(1680,1,240,24) w=bf16[24,1,5,5] y=bf16[2,24,8,10]:strides(1920,1,240,24)", {SLIDES}},
    {"a slide by as much as its taps, with dilated lines", CONV({"stride": [1, 3], "dilation": [2, 1]}),
     "x=f32[1,16,6,11]:strides(1056,1,176,16) w=f32[16,1,2,3] y=f32[1,16,4,3]:strides(192,1,48,16)", {SLIDES}},
    {"a slide along a picture narrower than its filter", CONV({"padding": [3, 3]}),
     "x=f32[1,9,2,2]:strides(36,1,18,9) w=f32[9,1,7,7] y=f32[1,9,2,2]:strides(36,1,18,9)", {SLIDES}},
    {"a user's causal filter of each channel of a sequence",
     CK_JSON({"kernel": {"inputs": {"x": "f16[T, C]", "w": "f16[C, 4]"}, "outputs": {"y": "f16[T, C]"},
              "axes": {"t": "T", "c": "C", "r": 4}, "grid": ["t", "c"], "tile": {"t": 20, "c": 32},
              "body": ["y[t, c] = max(dot(x[t + r - 3, c], w[c, r], over=r), 0)"]}}),
     "x=f16[45,40] w=f16[40,4]", {SLIDES}},
    {"a slide whose channels share their weights, and begin inside the tensor and end outside it",
     CK_JSON({"kernel": {"inputs": {"x": "f32[H, W, C]", "w": "f32[3, 2]"}, "outputs": {"y": "f32[H, W, C]"},
              "axes": {"h": "H", "v": "W", "c": "C", "r": 3, "s": 2}, "grid": ["h", "v", "c"], "tile": {"h": 3, "v": 8, "c": 16},
              "body": ["y[h, v, c] = dot(w[r, s], x[h - r, v + s, c + 21], over=(r, s))"]}}),
     "x=f32[4,11,40] w=f32[3,2]", {SLIDES}},
    {"slides that add up",
     CK_JSON({"kernel": {"inputs": {"x": "f32[L, T, C]", "w": "f32[L, 3, C]"}, "outputs": {"y": "f32[T, C]"},
              "axes": {"l": "L", "t": "T", "c": "C", "r": 3}, "grid": ["t", "c"], "tile": {"t": 8, "c": 32},
              "body": ["acc: f32[t, c] = 1", {"for": "l", "do": ["acc += dot(x[l, t + r - 1, c], w[l, r, c], over=r)"]},
                       "y[t, c] = acc"]}}),
     "x=f32[3,19,37] w=f32[3,3,37]", {SLIDES}},
    {"small depthwise pictures are turned", CONV({"padding": [1, 1]}), "x=f32[2,40,7,7] w=f32[40,1,3,3] bias=f32[40]",
     {HALO, UNROLLED, "transpose of x"}},
    {"1 x 1, channels last", CONV({}),
     "x=f32[2,40,5,9]:strides(1800,1,360,40) w=f32[70,40,1,1] y=f32[2,70,5,9]:strides(3150,1,630,70)", {TABLES, IN_PLACE, LASTS}},
    {"1 x 1 in place inside the picture, and copied at its padding", CONV({"padding": [1, 0]}),
     "x=f32[1,24,37,14]:strides(12432,1,336,24) w=f32[32,24,1,1] y=f32[1,32,39,14]:strides(17472,1,448,32)", {TABLES, IN_PLACE}},
    {"1 x 1, deep enough for a loop", CONV({}), "x=f32[2,700,3,7] w=f32[24,700,1,1] bias=f32[24]", {TABLES}},
    {"weights that last through several pictures, in groups", CK_JSON({"kernel": "conv2d", "comptime": {"padding": [1, 1]},
        "schedule": {"tile": {"b": 2, "row": 4, "column": 4, "member": 16}}}),
     "x=f32[5,12,6,6] w=f32[40,6,3,3]", {TABLES, LASTS}},
    {"a few filters that read several channels", CONV({"padding": [1, 1]}), "x=f32[2,6,9,20] w=f32[6,3,3,3] bias=f32[6]", {HALO}},
    {"too many taps to unroll", CONV({"padding": [3, 3]}), "x=f32[1,2,9,20]:special w=f32[2,1,7,7]", {HALO, "!" UNROLLED}},
    {"a user's flipped filter along one axis, after a ReLU",
     CK_JSON({"kernel": {"inputs": {"x": "f32[T, C]", "w": "f32[R, C, F]"}, "outputs": {"y": "f32[T, F]"},
              "axes": {"t": "T", "c": "C", "r": "R", "f": "F"}, "grid": ["t", "f"], "tile": {"t": 20, "f": 32},
              "body": ["y[t, f] = dot(max(x[t - r, c] + 0.25, 0), w[r, c, f], over=(r, c))"]}}),
     "x=f32[45,9] w=f32[4,9,40]", {HALO, TABLES}},
    {"a formula with no tiles",
     CK_JSON({"kernel": {"inputs": {"x": "f32[B, C, H, W]", "w": "f32[F, C, 3, 3]"}, "outputs": {"y": "f32[B, F, H, W]"},
              "axes": {"b": "B", "f": "F", "h": "H", "v": "W", "c": "C", "r": 3, "s": 3},
              "body": ["y[b, f, h, v] = dot(w[f, c, r, s], x[b, c, h + r - 1, v + s - 1], over=(c, r, s))"]}}),
     "x=f32[2,40,9,40] w=f32[20,40,3,3]", {HALO, TABLES, "!gather"}},
    {"a user's filter of volumes",
     CK_JSON({"kernel": {"inputs": {"x": "f32[D, H, W, C]", "w": "f32[2, 3, 3, C, F]"}, "outputs": {"y": "f32[D, H, W, F]"},
              "axes": {"d": "D", "h": "H", "v": "W", "c": "C", "q": 2, "r": 3, "s": 3, "f": "F"}, "grid": ["d", "h", "v"],
              "tile": {"d": 3, "h": 4, "v": 4},
              "body": ["y[d, h, v, f] = dot(x[d + q, h + r - 1, v + s - 1, c], w[q, r, s, c, f], over=(q, r, s, c))"]}}),
     "x=f32[4,5,6,3] w=f32[2,3,3,3,16]", {HALO, TABLES}},
    {"bytes 3 apart, up to the tensor's last", COPY("y[l, m, n] = x[l, m - 1, n - 2] + x[l, m, n]"), "x=u8[3,5,48]:strides(720,144,3)",
     {"spaced bytes of x"}},
    {"bytes 5 apart", COPY("y[l, m, n] = x[l, m, n + 1]"), "x=i8[2,3,50]:strides(750,250,5)", {"spaced bytes of x"}},
    {"bytes that run backwards", COPY("y[l, m, n] = x[l, m, n]"), "x=bool[2,3,50]:strides(400,100,-2)", {"spaced bytes of x"}},
    {"a transposed load that leaves the tensor", COPY("y[l, m, n] = x[l - 1, m - 3, n + 5]"),
     "x=f32[3,45,50]:T", {"transpose of"}},
    {"a transposed store that leaves the tensor", COPY("y[l + 1, m + 9, n + 5] = x[l, m, n]"),
     "x=u8[3,45,50] y=u8[3,45,50]:T", {"transpose of"}},
    {"a transpose of short rows that follow each other",
     CK_JSON({"kernel": {"inputs": {"x": "i16[L, 3, 3]"}, "outputs": {"y": "i16[3, 3, L]"}, "axes": {"l": "L", "m": 3, "n": 3},
              "grid": ["l"], "tile": {"l": 32}, "body": ["y[m, n, l] = x[l, m, n]"]}}),
     "x=i16[45,3,3]:pad(1)", {"transpose of x"}},
};
// clang-format on

static void takes_its_path_and_is_right(void **state)
{
    const row *test = *state;
    for (int processor = 0; processor < ck_processor_count(); processor++) {
        CK_AUTO(ck_trial) trial = {0};
        ck_trial_assert(&trial, ck_trial_bind(&trial, "cpu", test->params, test->tensors) &&
                                    ck_processor_compile(&trial, processor) && ck_trial_check(&trial));
        for (size_t at = 0; at < CK_LENGTH(test->expected) && test->expected[at]; at++)
            ck_trial_assert_reported(&trial, test->expected[at]);
    }
}

int main(void)
{
    return CK_RUN_TABLE(takes_its_path_and_is_right, rows);
}
