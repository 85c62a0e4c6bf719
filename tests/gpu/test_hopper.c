/* The sm_90a paths on the simulator, against the reference evaluator. Sizes leave a tail on each axis. */
#include "tests/gpu/kernels.h"

#define HEADS(queries, keys) "q=bf16[1,1," #queries ",64] k=bf16[1,1," #keys ",64] v=bf16[1,1," #keys ",64]"
#define FOUR(value) value "," value "," value "," value
#define RUN(value) FOUR(FOUR(FOUR(#value "," #value)))
#define CODES(format, block) \
    CK_JSON({"kernel" : "quantized_matmul", "comptime" : {"format" : format, "block" : block}})

// clang-format off
static const ck_trial_row rows[] = {
    {"persistent cubes lap their ring", OWN_PRODUCT, "p=bf16[260,136] w=bf16[136,264]"},
    {"both operands transposed", OWN_PRODUCT, "p=f16[136,72]:T w=f16[72,40]:T"},
    {"rows that end inside 16 bytes", OWN_PRODUCT, "p=bf16[70,64] w=bf16[64,37]:pad(3) z=bf16[70,37]:pad(3)"},
    {"an unaligned operand beside one by TMA", OWN_PRODUCT, "p=bf16[70,131] w=bf16[131,40]"},
    {"an empty sum", OWN_PRODUCT, "p=bf16[8,0] w=bf16[0,8]"},
    {"one stage", OWN_PRODUCT_WITH("tile": {"r": 64, "u": 48, "s": 32}, "stages": 1), "p=bf16[70,72] w=bf16[72,56]"},
    {"few rows become the columns", OWN_PRODUCT_WITH("tile": {"r": 16, "u": 128, "s": 64}),
     "p=bf16[19,136] w=bf16[136,136]"},
    {"a split sum", MATMUL, "a=bf16[3,1096] b=bf16[1096,72]:T"},
    {"two accumulators", GATED, "x=bf16[130,136] gate=bf16[72,136] up=bf16[72,136]"},
    {"a window far outside its tensor",
     CK_JSON({"kernel": {"inputs": {"a": "bf16[R, K]", "b": "bf16[K, N]", "starts": "i64[B]"},
              "outputs": {"c": "f32[B, 64, N]"}, "axes": {"batch": "B", "m": 64, "n": "N", "k": "K"},
              "grid": ["batch", "n"], "tile": {"n": 64},
              "body": ["c[batch, m, n] = dot(a[starts[batch] // 2 + m, k], b[k, n], over=k)"]}}),
     "a=bf16[70,64] b=bf16[64,16] starts=i64[4]:data(20,-40,8589934592,-8589934592)"},
    {"causal attention", CAUSAL, HEADS(270, 270)},
    {"a window skips tiles", WINDOW, HEADS(400, 300)},
    {"a soft cap", SOFT_CAP, HEADS(130, 130) ":range(-40,40)"},
    {"documents", DOCUMENTS, HEADS(260, 260) " doc=i32[260]:range(0,2)"},
    {"a dense mask", CK_JSON({"kernel": "attention"}), HEADS(130, 260) " keep=bool[1,1,130,260]"},
    {"a dense mask with whole, cut and empty tiles", CK_JSON({"kernel": "attention"}),
     HEADS(70, 400) " keep=bool[1,1,1,400]:data(" RUN(1) "," RUN(0) "," RUN(1) ",1,1,1,0)"},
    {"a mask of blocks",
     ATTENTION_WITH("inputs": {"blocks": "bool[P, Q]", "side": "index = 100"},
                    "recipes": {"mask": "blocks[i // 128, (j + 5) // side]"}),
     HEADS(140, 400) " blocks=bool[2,5]:data(0,1,0,0,1,1,1,0,0,0)"},
    {"keys that end before their tensor", CK_JSON({"kernel": "attention"}),
     HEADS(70, 260) " lengths=i32[1]:data(139)"},
    {"a user's attention", OWN_ATTENTION, "asks=bf16[1,1,140,72] tags=bf16[1,1,140,72] goods=bf16[1,1,140,40]"},
    {"codes of 4 bits", CODES("i4", 128), "a=bf16[3,288] q=u8[70,144] scales=f32[70,3]"},
    {"codes that end inside a byte", CODES("i4", 32), "a=f16[3,61]:pad(3) q=u8[70,31]:pad(1) scales=f32[70,2]"},
};
// clang-format on

int main(void)
{
    return ck_trial_run_rows("sim:sm_90a", rows, CK_LENGTH(rows));
}
