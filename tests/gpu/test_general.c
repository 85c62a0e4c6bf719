/* Rules of the general GPU path that random kernels seldom reach, on the simulator. */
#include "tests/gpu/kernels.h"

#define DIVISION(divisor)                                             \
    MAP_WITH("y[m, n] = (n - 20) // d * 1000 + (m - n) % d", "inputs" \
             : {"x" : "u8[M, N]", "d" : "index"}, "outputs"           \
             : {"y" : "i64[M, N]"})                                   \
    ", \"args\": {\"d\": " #divisor "}}"

// clang-format off
static const ck_trial_row rows[] = {
    {"a positive divisor", DIVISION(7), "x=u8[5,45]"},
    {"a negative divisor", DIVISION(-7), "x=u8[5,45]"},
    {"a divisor of -1", DIVISION(-1), "x=u8[5,45]"},
    {"a divisor of 0", DIVISION(0), "x=u8[5,45]"},
    {"places that share a byte",
     MAP_WITH("y[m, n] = x[m, n] + i16(q[m, n // 2]) + i16(q[m, (n >> 1) - 16]) + x[m, (n - 16) // 2]",
              "inputs": {"x": "i16[M, N]", "q": "u8[M, P]"}, "outputs": {"y": "i16[M, N]"},
              "tile": {"m": 16, "n": 128}) "}",
     "x=i16[17,203]:pad(5) q=u8[17,96] y=i16[17,203]:pad(5)"},
    {"a sum that ends inside a shared byte",
     CK_JSON({"kernel": {"inputs": {"x": "u8[M, N]", "q": "u8[M, P]"}, "outputs": {"y": "i32[M]"},
              "axes": {"m": "M", "n": "N"}, "grid": ["m"], "tile": {"m": 16},
              "body": ["y[m] = sum(i32(q[m, n // 2]), over=n)"]}}),
     "x=u8[16,127] q=u8[16,64]"},
    {"a quotient that is rounded stays exact",
     MAP_WITH("y[m, n] = floor(f32(41 * n) / 41) + x[m, n]", "inputs": {"x": "bf16[M, N]"},
              "outputs": {"y": "bf16[M, N]"}) "}",
     "x=bf16[2,40]:data(0)"},
    {"a reduction across 32 planes", CK_JSON({"kernel": "softmax"}), "x=f16[2,20001]:range(-6,6)"},
    {"rows of 16 planes each",
     CK_JSON({"kernel": {"inputs": {"x": "i32[M, N]"}, "outputs": {"y": "i32[M]"},
              "axes": {"m": "M", "n": "N"}, "grid": ["m"], "tile": {"m": 2}, "planes": 32,
              "body": ["y[m] = sum(x[m, n], over=n) + max(x[m, n], over=n)"]}}),
     "x=i32[3,4000]"},
    {"gathers in a loop", CK_JSON({"kernel": "resample", "comptime": {"filter": "lanczos3"},
                                   "args": {"height": 37, "width": 70}}), "x=f32[1,20,31]"},
};
// clang-format on

int main(void)
{
    return ck_trial_run_rows("sim:sm_90a", rows, CK_LENGTH(rows));
}
