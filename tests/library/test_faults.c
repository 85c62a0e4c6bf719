/* The kinds of fault that kernel libraries are known to ship, each as a small case with a known answer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#define CALL(kernel, ...) "{\"kernel\": \"" #kernel "\", \"comptime\": " #__VA_ARGS__ "}"
#define ATTENTION CK_JSON({"kernel": "attention", "outputs": ["lse"]})
#define MASKED(mask) "{\"kernel\": {\"use\": \"attention\", \"recipes\": {\"mask\": \"" mask "\"}}}"
#define RESIZE(height, width, ...)                                                      \
    "{\"kernel\": \"resample\", \"args\": {\"height\": " #height ", \"width\": " #width \
    "}, \"comptime\": " #__VA_ARGS__ "}"

/* Equal scores, so that a row's result is the mean of the values that it keeps. */
#define LEVEL(heads, queries, keys) "q=f32[1," #heads "," #queries ",1]:data(0) k=f32[1,1," #keys ",1] "

/* Faults of a description, which the reference evaluator shows as well as any device. */
/* clang-format off */
static const ck_known_row meanings[] = {
    {"a row whose keys are all hidden", ATTENTION,
     LEVEL(1, 2, 2) "v=f32[1,1,2,1]:data(4,8) keep=bool[1,1,2,2]:data(0,0,0,1)",
     "o=f32[1,1,2,1]:data(0,8) lse=f32[1,1,2]:data(-inf,0)"},
    {"split keys that are all hidden", ATTENTION,
     LEVEL(1, 1, 600) "v=f32[1,1,600,1] keep=bool[1,1,1,600]:data(0)",
     "o=f32[1,1,1,1]:data(0) lse=f32[1,1,1]:data(-inf)"},
    {"split keys under a huge bias", ATTENTION,
     LEVEL(1, 1, 600) "v=f32[1,1,600,1]:data(1,3) bias=f32[1,1,1,600]:data(-3e38)", "o=f32[1,1,1,1]:data(2)"},
    {"no keys, causal", MASKED("j <= i + J - I"), LEVEL(1, 3, 0) "v=f32[1,1,0,2]", "o=f32[1,1,3,2]:data(0)"},
    {"the top-left diagonal", MASKED("j <= i"), LEVEL(1, 2, 3) "v=f32[1,1,3,1]:data(2,4,9)",
     "o=f32[1,1,2,1]:data(2,3)"},
    {"the bottom-right diagonal", MASKED("j <= i + J - I"), LEVEL(1, 3, 2) "v=f32[1,1,2,1]:data(2,4)",
     "o=f32[1,1,3,1]:data(0,2,3)"},
    {"heads that run together keep their own diagonals", MASKED("j <= i"),
     LEVEL(3, 2, 600) "v=f32[1,1,600,1]:data(2,4,99)", "o=f32[1,3,2,1]:data(2,3)"},
    {"lengths outside the keys", ATTENTION,
     "q=f32[2,1,1,1]:data(0) k=f32[2,1,600,1] v=f32[2,1,600,1]:data(1,3) lengths=i32[2]:data(-5,9999)",
     "o=f32[2,1,1,1]:data(0,2)"},
    {"heads of no elements score alike", ATTENTION, "q=f32[1,1,1,0] k=f32[1,1,2,0] v=f32[1,1,2,1]:data(1,3)",
     "o=f32[1,1,1,1]:data(2)"},
    {"heads that do not divide", ATTENTION, "q=f32[1,3,1,1] k=f32[1,2,1,1] v=f32[1,2,1,1]",
     "!multiple of the key heads"},

    {"argmin takes the first NaN", CALL(reduce, {"op": "argmin"}), "x=f32[4]:data(-inf,nan,1,nan)",
     "y=i64[]:data(1)"},
    {"argmax of a split row of equals", CALL(reduce, {"op": "argmax"}), "x=f32[70000]:data(-inf)",
     "y=i64[]:data(0)"},
    {"argmax of a split row with NaNs", CALL(reduce, {"op": "argmax"}), "x=f32[70000]:data(inf,1,nan)",
     "y=i64[]:data(2)"},
    {"an empty sum", CALL(reduce, {"op": "sum"}), "x=f32[3,0]", "y=f32[3]:data(0)"},
    {"an empty product", CALL(reduce, {"op": "prod"}), "x=i16[3,0]", "y=i16[3]:data(1)"},
    {"an empty max", CALL(reduce, {"op": "max"}), "x=f32[3,0]", "!empty axis"},
    {"a mean of integers", CALL(reduce, {"op": "mean"}), "x=i32[3]", "!floats only"},
    {"an unknown op", CALL(reduce, {"op": "median"}), "x=f32[3]", "!op must be"},
    {"a sum of bytes wraps", CALL(reduce, {}), "x=u8[3]:data(200)", "y=u8[]:data(88)"},
    {"a softmax of nothing but -inf", CALL(softmax, {}), "x=f32[2,2]:data(-inf,-inf,-inf,5)",
     "y=f32[2,2]:data(nan,nan,0,1)"},
    {"a split softmax of nothing but -inf", CALL(softmax, {}), "x=f32[40000]:data(-inf)",
     "y=f32[40000]:data(nan)"},
    {"a norm of a constant row", CALL(layer_norm, {}), "x=f32[3]:data(1e30)", "y=f32[3]:data(0)"},
    {"empty rows", CALL(layer_norm, {}), "x=f32[3,0]", "y=f32[3,0]"},
    {"a batch of 0 against a batch of 1", CALL(matmul, {}), "a=f32[1,2,2] b=f32[0,2,3]", "c=f32[0,2,3]"},
    {"an empty k leaves the bias", CALL(matmul, {}), "a=f32[2,0] b=f32[0,2] bias=f32[2]:data(1,2)",
     "c=f32[2,2]:data(1,2)"},

    {"align_corners to one pixel", RESIZE(1, 1, {"align_corners": true}), "x=f32[2,3]:data(7,1,2,3,4,5)",
     "y=f32[1,1]:data(7)"},
    {"bytes that overshoot are clamped", RESIZE(1, 4, {"filter": "cubic"}), "x=u8[1,2]:data(0,255)",
     "y=u8[1,4]:data(0,58,197,255)"},
    {"bytes tie to even", RESIZE(1, 2, {}), "x=u8[1,4]:data(0,1,1,2)", "y=u8[1,2]:data(0,2)"},
    {"a box filter leaves out its ends",
     CK_JSON({"kernel": {"use": "resample", "recipes": {"weight": "1"}},
              "args": {"height": 1, "width": 1}, "comptime": {"filter": "custom"}}),
     "x=f32[1,3]:data(1,2,9)", "y=f32[1,1]:data(2)"},
    {"a NaN stays within the filter's reach", RESIZE(2, 3, {}), "x=f32[2,3]:data(1,2,3,4,nan,inf)",
     "y=f32[2,3]:data(1,2,3,4,nan,inf)"},
    {"no pixels to enlarge", RESIZE(2, 2, {}), "x=f32[0,3]", "!empty image"},
    {"no pixels wanted", RESIZE(0, 2, {"antialias": true, "filter": "cubic"}), "x=f32[3,3]", "y=f32[0,2]"},
    {"a negative size", RESIZE(-1, 2, {}), "x=f32[3,3]", "!must not be negative"},
    {"a filter larger than the image", CALL(conv2d, {}), "x=f32[1,1,2,2] w=f32[1,1,4,4]",
     "!larger than the padded image"},
    {"channels that do not divide", CALL(conv2d, {}), "x=f32[1,5,2,2] w=f32[2,2,1,1]",
     "!multiple of those of w"},
    {"a stride of 0", CALL(conv2d, {"stride": [0, 1]}), "x=f32[1,1,2,2] w=f32[1,1,1,1]", "!invalid_argument"},
};
/* clang-format on */

/* Faults that generated code could have. */
/* clang-format off */
static const ck_known_row lowerings[] = {
    {"a bias of -inf, sliced from its second column", ATTENTION,
     LEVEL(1, 2, 2) "v=f32[1,1,2,1]:data(4,8) bias=f32[1,1,2,2]:pad(1):offset(1):data(-inf,-inf,0,-inf)",
     "o=f32[1,1,2,1]:data(0,4) lse=f32[1,1,2]:data(-inf,0)"},
    {"NaN past lengths, with a head of 96", ATTENTION,
     "q=f16[1,1,1,96]:data(0) k=f16[1,1,3,96]:T:data(1) "
     "v=f16[1,1,3,1]:data(2,4,nan) lengths=i32[1]:data(2)",
     "o=f16[1,1,1,1]:data(3)"},
    {"NaN in the rest of a page", CK_JSON({"kernel": "paged_attention"}),
     "q=f16[1,1,1,1] k=f16[2,2,1,1]:data(1,nan,1,1) v=f16[2,2,1,1]:data(6,nan,1,2) "
     "pages=i32[1,2]:data(1,0) lengths=i32[1]:data(3)",
     "o=f16[1,1,1,1]:data(3)"},
    {"no keys, and values of 512", ATTENTION, "q=bf16[1,1,2,128] k=bf16[1,1,0,128] v=bf16[1,1,0,512]",
     "o=bf16[1,1,2,512]:data(0) lse=f32[1,1,2]:data(-inf)"},
    {"a batch above 65,535, with a stride of 0",
     CK_JSON({"kernel": "matmul", "schedule": {"scope": "unit", "tile": {"m": 1, "n": 1, "k": 1}}}),
     "a=f32[65539,1,1]:data(1,2,3) b=f32[65539,1,1]:strides(0,0,0):data(5)",
     "c=f32[65539,1,1]:data(5,10,15)"},
    {"more than 65,535 cubes",
     CK_JSON({"kernel": "rms_norm", "args": {"eps": 0},
              "schedule": {"scope": "cube", "planes": 1, "tile": {"b": 1}}}),
     "x=f32[65539,1]:data(2,-4,8)", "y=f32[65539,1]:data(1,-1,1)"},
    {"a transposed left operand", CALL(matmul, {}), "a=bf16[2,3]:T:data(1,2,3,4,5,6) b=bf16[3,1]:data(1,10,0)",
     "c=bf16[2,1]:data(21,54)"},
    {"plane sums of widths 7 and 48",
     CK_JSON({"kernel": {"inputs": {"x": "i32[48]"}, "outputs": {"y": "i32[2]"},
                         "axes": {"few": 7, "many": 48}, "grid": [], "scope": "plane",
                         "body": ["y[0] = sum(x[few], over=few)", "y[1] = sum(x[many], over=many)"]}}),
     "x=i32[48]:data(1,10)", "y=i32[2]:data(34,264)"},
    {"max keeps a NaN, down a few columns", CALL(reduce, {"op": "max", "axis": 0}),
     "x=f32[2,3]:data(nan,-2,-3,1,nan,-4)", "y=f32[3]:data(nan,nan,-3)"},
    {"argmax of equals, in a width of 48", CALL(reduce, {"op": "argmax"}), "x=f32[2,48]:flip(1):data(0,7,7)",
     "y=i64[2]:data(1)"},
    {"an f16 mean whose sum is beyond f16", CALL(reduce, {"op": "mean"}), "x=f16[7]:data(60000)",
     "y=f16[]:data(60000)"},
    {"an empty mean", CALL(reduce, {"op": "mean"}), "x=f32[3,0]", "y=f32[3]:data(nan)"},
    {"a reverse sum keeps a small tail",
     CALL(scan, {"reverse": true}), "x=f32[3]:data(inf,1,2)", "y=f32[3]:data(inf,3,2)"},
    {"nearest gives equal runs over a long row", RESIZE(1, 150000, {"filter": "nearest"}),
     "x=u8[1,50000]:data(1,2)", "y=u8[1,150000]:data(1,1,1,2,2,2)"},
    {"a shrink by 90 times keeps a level", RESIZE(3, 3, {"filter": "cubic", "antialias": true}),
     "x=f32[271,271]:strides(0,0):data(5)", "y=f32[3,3]:data(5)"},
    {"votes and scans reach all 64 places",
     CK_JSON({"kernel": {"inputs": {"x": "i32[64]"}, "outputs": {"votes": "u64[]", "last": "i32[1]"},
                         "axes": {"n": 64}, "grid": [], "scope": "plane",
                         "body": ["votes[()] = ballot(x[n] > 1, over=n)",
                                  "last[n - 63] = cumsum(x[n], over=n)"]}}),
     "x=i32[64]:data(1,2)", "votes=u64[]:data(0xAAAAAAAAAAAAAAAA) last=i32[1]:data(96)"},
    {"division floors, a whole scalar is a float, and an atomic counts once",
     CK_JSON({"kernel": {"inputs": {"x": "i32[N]", "factor": "f32"},
                         "outputs": {"y": "i32[N]", "total": "f32[1]"},
                         "axes": {"n": "N"}, "grid": ["n"],
                         "body": ["y[n] = -(-x[n] // 4)", "total[0] += x[n] * factor / 2"]},
              "args": {"factor": 3}}),
     "x=i32[90]:strides(-2):data(-5,5,1)", "y=i32[90]:data(-1,2,1) total=f32[1]:data(45)"},
    {"overlapping atomics, as in a transposed convolution",
     CK_JSON({"kernel": {"inputs": {"x": "f32[3]"}, "outputs": {"y": "f32[5]"}, "axes": {"n": 3, "r": 3},
                         "grid": ["n"], "body": ["y[2 * n + 2 * r - 2] += x[n] * (r + 1)"]}}),
     "x=f32[3]:data(1,10,100)", "y=f32[5]:data(12,0,123,0,230)"},
    {"sizes that fit 32 bits, and a product that does not",
     CK_JSON({"kernel": {"inputs": {"x": "u8[R, C]"}, "outputs": {"y": "i64[2]"},
                         "axes": {"n": 2}, "grid": ["n"],
                         "body": ["y[n] = R * C - n * x[R - 1, n]"], "tile": {"n": 2}}}),
     "x=u8[70000,70000]:strides(0,0):data(1)", "y=i64[2]:data(4900000000,4899999999)"},
};
/* clang-format on */

#define DOUBLING(body)                                                                        \
    "{\"kernel\": {\"inputs\": {\"x\": \"f32[B, N]\"}, \"outputs\": {\"y\": \"f32[B, N]\"}, " \
    "\"axes\": {\"b\": \"B\", \"n\": \"N\"}, \"grid\": [\"b\", \"n\"], \"body\": [\"" body "\"]}}"

/* A cache that gives one call the code of another. */
static const struct pair {
    const char *name;
    ck_trial_row calls[2];
} pairs[] = {
    {"a stride of 0 and a dense batch",
     {{.params = DOUBLING("y[b, n] = 2 * x[b, n]"), .tensors = "x=f32[3,8]:strides(0,1)"},
      {.params = DOUBLING("y[b, n] = 2 * x[b, n]"), .tensors = "x=f32[3,8]"}}},
    {"a kernel and its edited copy",
     {{.params = DOUBLING("y[b, n] = 2 * x[b, n]"), .tensors = "x=f32[3,8]"},
      {.params = DOUBLING("y[b, n] = 3 * x[b, n]"), .tensors = "x=f32[3,8]"}}},
};

static bool have_one_key(const ck_instance *one, const ck_instance *other)
{
    return strcmp(ck_description_canonical(one->description), ck_description_canonical(other->description)) ==
               0 &&
           one->facts.bytes == other->facts.bytes &&
           memcmp(one->facts.data, other->facts.data, one->facts.bytes) == 0;
}

static void test_pair(void **state)
{
    const ck_trial_row *calls = ((const struct pair *)*state)->calls;
    CK_AUTO(ck_trial) one = {0};
    CK_AUTO(ck_trial) other = {0};
    ck_trial_assert(&one, ck_trial_bind(&one, "cpu", calls[0].params, calls[0].tensors));
    ck_trial_assert(&other, ck_trial_bind(&other, "cpu", calls[1].params, calls[1].tensors));
    assert_false(have_one_key(&one.instance, &other.instance));
}

int main(void)
{
    const char *device = getenv("CUBEK_TEST_DEVICE");
    return ck_trial_run_known(device, meanings, CK_LENGTH(meanings)) +
           (device ? 0 : ck_trial_run_known("sim:sm_90a", lowerings, CK_LENGTH(lowerings))) +
           ck_trial_run_known(device ? device : "cpu", lowerings, CK_LENGTH(lowerings)) +
           CK_RUN_TABLE(test_pair, pairs);
}
