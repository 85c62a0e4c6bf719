/* Faults that random kernels have shown, each cut down to its cause. */
#include "tests/support/harness.h"

/* clang-format off */
static const ck_trial_row simulated[] = {
    {"a named layout that leaves units spare",
     CK_JSON({"kernel": {"inputs": {"x": "i32[16, 12]"},
                         "outputs": {"rows": "i32[16]", "runs": "i32[16, 12]"},
                         "axes": {"i": 16, "j": 12}, "grid": ["i"], "tile": {"i": 4},
                         "layouts": {"v": "contiguous"},
                         "body": ["v: i32[i, j] = x[i, j]", "rows[i] = sum(v, over=j)",
                                  "runs[i, j] = cumsum(v, over=i)"]}}),
     "x=i32[16,12]"},
    {"a tanh of a product that is stored as f32",
     CK_JSON({"kernel": {"use": "matmul", "recipes": {"epilogue": "tanh(x)"}}, "types": {"O": "f32"}}),
     "a=bf16[20,16] b=bf16[16,24]"},
    {"the layout of a mask over packed sequences",
     CK_JSON({"kernel": {"use": "varlen_attention", "recipes": {"mask": "j <= i"}},
              "schedule": {"scope": "unit", "tile": {"i": 2, "j": 4}, "layouts": {"kept": "unit"}}}),
     "q=f32[9,1,3] k=f32[12,1,3] v=f32[12,1,3] query_starts=i32[3]:data(0,4,9) key_starts=i32[3]:data(0,7,12)"},
};

static const ck_trial_row on_the_cpu[] = {
    {"a comparison of a repeated u64 that was cast, which crashed GCC 12",
     CK_JSON({"kernel": {"inputs": {"a": "f32[J, 5]", "b": "f32[M, N]", "c": "f32[5, J]", "d": "f32[J, 5]", "x": "u64[5, J, *I]",
                                    "p": "f32", "q": "f32[J]", "r": "f16[*I, J, 5]", "s": "f32[5, 16, S]"},
                         "outputs": {"y": "f32[1]", "z": "f32[*I]"}, "axes": {"i": "I", "j": "J", "k": 5}, "tile": {},
                         "body": [{"where": "e5m2(fma(a[j, k - 1], b[k, j], 1)) >= e5m2(c[k, j] - d[j, k])", "do": [
                                      "y[i] += floor(f32(bf16(fma(p, q[j], 1)) if i64(x[k, j, i]) <= k - 2 else bf16(r[i, j, k])))"]},
                                  "z[i] = s[i, 0, i]"]},
              "args": {"p": 3}, "schedule": {"tile": {"k": 4}}}),
     "a=f32[1,5]:T:range(-4,4):grain(1) b=f32[48,136]:range(-4,4):grain(1) c=f32[5,1]:range(-4,4):grain(1) "
     "d=f32[1,5]:offset(6):range(-4,4):grain(1) x=u64[5,1,16,2]:T:offset(9):strides(0,8,1,0) q=f32[1]:range(-4,4):grain(1) "
     "r=f16[16,2,1,5]:T:range(-4,4):grain(1) s=f32[5,16,48]"},
};
/* clang-format on */

int main(void)
{
    return ck_trial_run_rows("sim:sm_90a", simulated, CK_LENGTH(simulated)) +
           ck_trial_run_rows("cpu", on_the_cpu, CK_LENGTH(on_the_cpu));
}
