/* The gradients of the library's kernels. The finite differences are of their own passes, so they also show
 * that each `formula` says what those do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "tests/gradient/rows.h"

// clang-format off
#define NO_ATOMICS "\"atomic\":[]"
#define NOTHING_SAVED "\"saved\":[]"
#define MASKED(kernel, mask) "{\"use\": \"" kernel "\", \"recipes\": {\"mask\": \"" mask "\"}}"
#define COMPTIME(...) "\"comptime\": " #__VA_ARGS__
#define HEADS "q=@[2,4,33,16] k=@[2,2,40,16] v=@[2,2,40,8]"
#define QKV "[\"q\", \"k\", \"v\"]"

static const ck_gradient_row rows[] = {
    {"matmul", {.kernel = "\"matmul\"", "a=@[9,70] b=@[70,11] bias=@[11]"}, "cpu/f32", {NO_ATOMICS, NOTHING_SAVED}},
    {"matmul, broadcast", {.kernel = "\"matmul\"", "a=@[3,9,20] b=@[20,11]"}, "cpu/f32", {NO_ATOMICS}},
    {"matmul, broadcast in part", {.kernel = "\"matmul\"", "a=@[2,1,3,5,6] b=@[4,1,6,7]"}, "cpu/f32", {NO_ATOMICS}},
    {"an epilogue's gradient is stored once", {.kernel = CK_JSON({"use": "matmul", "recipes": {"epilogue": "gelu(x)"}}), "a=@[40,24] b=@[24,48]"},
     "cpu/f32 sim:sm_90a/bf16", {"\"stored\"", "\"saved\":[\"f32[batch, m, n] @"}},
    {"attention", {.kernel = MASKED("attention", "j <= i + 30"), "q=@[1,1,130,64] k=@[1,1,160,64] v=@[1,1,160,64]"},
     "sim:sm_90a/bf16 sim:gfx942/f16 cpu/f32", {NO_ATOMICS, "wgmma"}},
    {"shared heads, empty rows and lse", {.kernel = MASKED("attention", "j <= i - 3"), HEADS " lengths=i32[2]:data(31,0)", .outputs = "[\"lse\"]"}, "", {0}},
    {"shared heads", {.kernel = MASKED("attention", "j <= i - 3"), HEADS " lengths=i32[2]:data(31,0)"}, "cpu/f32", {NO_ATOMICS}},
    {"a bias, sinks and keep", {.kernel = "\"attention\"", HEADS " bias=@[1,4,1,40] sinks=f32[4] keep=bool[2,1,33,40]"}, "cpu/f32", {NO_ATOMICS}},
    {"a learned table", {.kernel = CK_JSON({"use": "attention", "inputs": {"table": "T[H, W]"}, "recipes": {"mask": "j <= i", "score": "s + table[h, i - j]"}}),
     HEADS " table=@[4,33]", "[\"q\", \"table\"]"}, "cpu/f32 cpu/bf16", {"\"atomic\":[\"d_table\"]"}},
    {"paged_attention", {.kernel = MASKED("paged_attention", "j <= i + 9"), "q=@[2,4,5,8] k=@[6,4,2,8] v=@[6,4,2,8] pages=i32[2,4]:range(0,5) lengths=i32[2]:data(13,6)"}, "cpu/f32", {0}},
    {"varlen_attention", {.kernel = MASKED("varlen_attention", "j <= i + b"),
     "q=@[30,4,8] k=@[40,2,8] v=@[40,2,8] query_starts=i32[4]:data(1,12,12,28) key_starts=i32[4]:data(0,17,20,39) sinks=f32[4]"}, "cpu/f32", {NO_ATOMICS}},
    {"softmax", {.kernel = "\"softmax\"", "x=@[5,37]:range(-9,9)"}, "cpu/f32", {NO_ATOMICS}},
    {"its logarithm, down columns", {.kernel = "\"softmax\"", "x=@[37,5]", .params = COMPTIME({"axis": 0, "logarithm": true})}, "", {0}},
    {"layer_norm", {.kernel = "\"layer_norm\"", "x=@[5,37] weight=@[37] bias=@[37]"}, "cpu/f32 sim:sm_90a/bf16", {NO_ATOMICS}},
    {"layer_norm of many rows, in one walk", {.kernel = "\"layer_norm\"", "x=@[301,37] weight=@[37] bias=@[37]"}, "cpu/f32 cpu/bf16",
     {"\"split\":[\"b\"]", "!\"stored\"", NO_ATOMICS}},
    {"rms_norm", {.kernel = "\"rms_norm\"", "x=@[2,3,37] weight=@[37]"}, "", {0}},
    {"a product of elements", {.kernel = "\"reduce\"", "x=@[4,5]:data(1,2,0.5,3,1,2,0,1,3,2,0,1,0,2,3,-1,2,1,2,1)", .params = COMPTIME({"op": "prod"})}, "", {0}},
    {"a mean of all", {.kernel = "\"reduce\"", "x=@[4,9]", .params = COMPTIME({"op": "mean", "axis": "all"})}, "", {0}},
    {"a long running product", {.kernel = "\"scan\"", "x=@[2,5000]:range(0.99,1.01)", .params = COMPTIME({"op": "prod"})}, "cpu/f64", {"\"stored\""}},
    {"a running sum", {.kernel = "\"scan\"", "x=@[7,3]", .params = COMPTIME({"axis": 0, "reverse": true, "exclusive": true})}, "", {0}},
    {"linear_cross_entropy", {.kernel = CK_JSON({"use": "linear_cross_entropy"}), "x=@[6,300] w=@[90,300] targets=i64[6]:data(3,-1,89,0,7,7)"}, "cpu/f32", {NO_ATOMICS, "\"stored\""}},
    {"conv2d", {.kernel = "\"conv2d\"", "x=@[2,4,9,8] w=@[8,4,3,3] bias=@[8]", .params = COMPTIME({"stride": [2, 1], "padding": [1, 2], "dilation": [1, 2]})}, "cpu/f32", {NO_ATOMICS}},
    {"conv2d in groups", {.kernel = "\"conv2d\"", "x=@[2,6,5,6] w=@[4,3,3,2]"}, "cpu/f32", {NO_ATOMICS}},
    {"conv2d, depthwise", {.kernel = "\"conv2d\"", "x=@[2,6,5,6] w=@[6,1,3,3]", .params = COMPTIME({"padding": [1, 1]})}, "", {0}},
    {"grouped_matmul", {.kernel = CK_JSON({"use": "grouped_matmul", "recipes": {"epilogue": "sin(x) + 1"}}), "a=@[30,12] b=@[3,12,10] starts=i32[4]:data(2,11,11,27)"}, "cpu/f32", {NO_ATOMICS}},
    {"grouped_matmul of gathered rows", {.kernel = "\"grouped_matmul\"", "a=@[9,12] b=@[3,12,10] starts=i32[4]:data(0,4,11,20) rows=i32[20]:range(0,8)"}, "", {0}},
    {"quantized_matmul", {.kernel = "\"quantized_matmul\"", "a=@[3,64] q=u8[5,32] scales=f32[5,2] bias=@[5]", .params = COMPTIME({"format": "i4"})}, "cpu/f32", {NO_ATOMICS}},
    {"resample", {.kernel = "\"resample\"", "x=@[2,9,11]", .params = "\"args\": {\"height\": 5, \"width\": 14}, " COMPTIME({"filter": "cubic"})}, "cpu/f32", {0}},
    {"resample in stages", {.kernel = "\"resample\"", "x=@[1,40,50]", .params = "\"args\": {\"height\": 5, \"width\": 4}, " COMPTIME({"antialias": true})}, "cpu/f32", {0}},
    {"resample3d", {.kernel = "\"resample3d\"", "x=@[1,4,5,6]", .params = "\"args\": {\"depth\": 6, \"height\": 3, \"width\": 7}"}, "", {0}},
    {"sort", {.kernel = "\"sort\"", "x=@[3,20]"}, "cpu/f32", {0}},
    {"topk", {.kernel = "\"topk\"", "x=@[3,90]", .params = COMPTIME({"k": 3})}, "", {0}},
};
// clang-format on

int main(void)
{
    return CK_RUN_TABLE(ck_gradient_is_right, rows);
}
