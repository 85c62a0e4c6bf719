/* Sizes are ragged, so that edges are tested too, and small, since the reference evaluator is slow. */
#include "clients/selftest/calls.h"

#define HEADS(type, length, depth)                                                                          \
    "q=" type "[1,2," #length "," #depth "];k=" type "[1,1," #length "," #depth "];v=" type "[1,1," #length \
    "," #depth "]"
#define CAUSAL .recipes = "mask=j <= i"

#define JSON(...) #__VA_ARGS__

// clang-format off
static const char gathered_rows[] = JSON({
    "inputs": {"a": "bf16[R, K]", "b": "bf16[N, K]", "order": "i32[M]"}, "outputs": {"c": "bf16[M, N]"},
    "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["m", "n"], "tile": {"m": 128, "n": 64, "k": 64}, "planes": 8,
    "body": ["sums: f32[m, n] = 0", {"for": "k", "do": ["sums += dot(a[order[m], k], b[n, k], over=k)"]}, "c[m, n] = sums"]});

/* The dots of attention's gradients for k and v. */
static const char four_dots[] = JSON({
    "inputs": {"q": "bf16[L, D]", "k": "bf16[L, D]", "v": "bf16[L, D]", "pull": "bf16[L, D]", "shift": "f32[L]"},
    "outputs": {"for_k": "bf16[L, D]", "for_v": "bf16[L, D]"},
    "axes": {"i": "L", "j": "L", "d": "D"}, "grid": ["j"], "tile": {"j": 128, "i": 32}, "planes": 8,
    "body": ["keys: f32[j, d] = 0", "values: f32[j, d] = 0",
             {"for": "i", "where": "j <= i", "do": [
                 "score = dot(k[j, d], q[i, d], over=d)", "gain = dot(v[j, d], pull[i, d], over=d)",
                 "weight = exp(score * 0.125 - shift[i])", "values += dot(bf16(weight), pull[i, d], over=i)",
                 "keys += dot(bf16(weight * gain), q[i, d], over=i)"]},
             "for_k[j, d] = keys", "for_v[j, d] = values"]});

static const char block_scales[] = JSON({
    "inputs": {"a": "e4m3[M, K]", "b": "e5m2[N, K]", "sa": "f32[M, S]", "sb": "f32[T, S]"}, "outputs": {"c": "f32[M, N]"},
    "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["m", "n"], "tile": {"m": 256, "n": 128, "k": 128}, "planes": 8,
    "body": [
        "acc: f32[m, n] = 0",
        {"for": "k", "do": ["acc += dot(a[m, k], b[n, k], over=k) * sa[m, first(k) // 128] * sb[n // 128, first(k) // 128]"]},
        "c[m, n] = acc"]});

static const char latent_attention[] = JSON({
    "inputs": {"q": "bf16[H, C]", "cache": "bf16[J, C]"}, "outputs": {"o": "bf16[H, C]"},
    "axes": {"h": "H", "j": "J", "c": "C"}, "grid": ["h"], "tile": {"h": 64, "j": 64}, "planes": 8,
    "body": [
        "top: f32[h] = -inf", "total: f32[h] = 0", "acc: f32[h, c] = 0",
        {"for": "j", "do": [
            "both = cache[j, c]", "s = dot(q[h, c], both, over=c) * 0.04", "now = max(top, max(s, over=j))",
            "p = exp(s - now)", "shrink = exp(top - now)", "top = now", "total = total * shrink + sum(p, over=j)",
            "acc = acc * shrink + dot(bf16(p), both, over=j)"]},
        "o[h, c] = acc / total"]});

static const char recurrence[] = JSON({
    "inputs": {"a": "i32[M, N]", "b": "i32[M, N]"}, "outputs": {"h": "i32[M, N]"}, "axes": {"m": "M", "n": "N"},
    "recipes": {"then(a1, b1, a2, b2)": ["return a1 * a2, b1 * a2 + b2"]},
    "body": ["_, h[m, n] = scan(then, (a[m, n] | 1, b[m, n]), (1, 0), over=n)"], "grid": ["m"]});

static const char neighbours[] = JSON({
    "inputs": {"x": "i32[M, N]"}, "outputs": {"y": "i32[M, N]"}, "axes": {"m": "M", "n": "N"}, "grid": ["m"], "tile": {"m": 4},
    "body": ["y[m, n] = shuffle_up(x[m, n], 5, over=n) - shuffle_xor(x[m, n], 134, over=n)"]});

const ck_test_call ck_test_calls[] = {
    {"matmul, f32", .operands = "matmul;a=f32[70,90];b=f32[90,50];bias=f32[50]"},
    {"matmul, tf32", .operands = "matmul;a=f32[70,100];b=f32[100,72]", .comptime = "precision=tf32"},
    {"matmul, tf32 that is transposed first", .operands = "matmul;a=f32[515,72];b=f32[72,24]", .comptime = "precision=tf32", .scope = CK_ON_GPU},
    {"matmul, u8", .operands = "matmul;a=u8[70,160]:0..255;b=u8[160,80]:0..255", .scope = CK_ON_GPU},
    {"matmul, bf16", .operands = "matmul;a=bf16[200,328];b=bf16[328,264]"},
    {"matmul, f16 with an epilogue", .operands = "matmul;a=f16[2,70,136];b=f16[136,72]", .recipes = "epilogue=max(x, 0)"},
    {"matmul, rows that are not aligned", .operands = "matmul;a=bf16[67,131];b=bf16[131,69]"},
    {"matmul, a repacked operand", .operands = "matmul;a=bf16[515,72];b=bf16[72,21]", .scope = CK_ON_GPU},
    {"matmul, i8 that is transposed first", .operands = "matmul;a=i8[515,80]:-128..127;b=i8[80,32]:-128..127", .scope = CK_ON_GPU},
    {"matmul, i8", .operands = "matmul;a=i8[70,160]:-128..127;b=i8[160,80]:-128..127"},
    {"matmul, e5m2", .operands = "matmul;a=e5m2[70,272];b=e5m2[272,48]", .types = "O=f32", .scope = CK_ON_GPU},
    {"matmul, e4m3", .operands = "matmul;a=e4m3[70,128];b=e4m3[128,80]", .types = "O=f32"},
    {"matmul, a long sum in parts", .operands = "matmul;a=bf16[5,2048];b=bf16[2048,64]"},
    {"matmul, the tiles of a large product", .operands = "matmul;a=bf16[200,392];b=bf16[392,264]",
     .schedule = "{\"tile\": {\"m\": 128, \"n\": 256, \"k\": 64}, \"planes\": 8}", .scope = CK_ON_GPU},
    {"matmul, a residual", .operands = "matmul;a=bf16[140,72];b=bf16[72,264];r=bf16[140,264]",
     .inputs = "r=O[M, N]", .recipes = "epilogue=x + r[m, n]",
     .schedule = "{\"tile\": {\"m\": 128, \"n\": 256, \"k\": 64}, \"planes\": 8}", .scope = CK_ON_GPU},
    {"matmul, more tiles than multiprocessors", .operands = "matmul;a=bf16[#,72];b=bf16[72,64]",
     .schedule = "{\"tile\": {\"m\": 128, \"n\": 64, \"k\": 64}, \"planes\": 8}", .scope = CK_ON_GPU},
    {"matmul, e5m2 that is transposed first", .operands = "matmul;a=e5m2[515,144];b=e5m2[144,136]", .types = "O=f32",
     .schedule = "{\"tile\": {\"m\": 128, \"n\": 256, \"k\": 128}, \"planes\": 8}", .scope = CK_ON_WGMMA},
    {"matmul, more columns than one instruction takes", .operands = "matmul;a=bf16[70,72];b=bf16[72,328]",
     .schedule = "{\"tile\": {\"m\": 64, \"n\": 320, \"k\": 32}, \"planes\": 4}", .scope = CK_ON_WGMMA},
    {"matmul, two planes", .operands = "matmul;a=bf16[70,264];b=bf16[264,72]",
     .schedule = "{\"tile\": {\"m\": 32, \"n\": 64, \"k\": 32}, \"planes\": 2}", .scope = CK_ON_GPU},

    {"matmul, u8 by i8", .operands = "matmul;a=u8[70,160]:0..255;b=i8[160,80]:-128..127"},
    {"grouped_matmul", .operands = "grouped_matmul;a=bf16[300,72];b=bf16[3,72,80];starts=i32:[5,140,140,290]"},
    {"scaled_matmul", .operands = "scaled_matmul;a=e4m3[70,272];b=e4m3[272,136];a_scales=f32[70,3];b_scales=f32[3,2]"},
    {"linear_cross_entropy", .operands = "linear_cross_entropy;x=bf16[20,72];w=bf16[1100,72];targets=i64[20]:-1..1099"},

    {"attention, f32", .operands = "attention;" HEADS("f32", 70, 24), .optional_output = "lse"},
    {"attention, causal", .operands = "attention;" HEADS("bf16", 300, 128), CAUSAL},
    {"attention, a late wait", .operands = "attention;" HEADS("f16", 350, 64), CAUSAL,
     .schedule = "{\"tile\": {\"i\": 128, \"j\": 160}, \"planes\": 8, \"wait\": \"late\"}", .scope = CK_ON_GPU},
    {"attention, a window", .operands = "attention;" HEADS("f16", 420, 64), .recipes = "mask=j <= i and i - j < 150"},
    {"attention, documents", .operands = "attention;" HEADS("bf16", 270, 32) ";document=i32[270]:0..2",
     .inputs = "document=i32[J]", .recipes = "mask=j <= i and document[i] == document[j]"},
    {"attention, ALiBi", .operands = "attention;" HEADS("bf16", 140, 64), .recipes = "score=s - f32(abs(j - i)) * exp2(-f32(h + 3))"},
    {"attention, a soft cap", .operands = "attention;" HEADS("bf16", 140, 64), .recipes = "score=30 * tanh(s * (1 / 30))"},
    {"attention, one query", .operands = "attention;q=bf16[2,4,1,64];k=bf16[2,1,600,64];v=bf16[2,1,600,64];lengths=i32:[600,77]"},
    {"paged_attention", .operands = "paged_attention;q=bf16[2,2,20,64];k=bf16[6,48,1,64];v=bf16[6,48,1,64];pages=i32:[[4,0,2],[5,1,3]];"
     "lengths=i32:[144,50]"},
    {"paged_attention, many queries and odd pages", .operands = "paged_attention;q=bf16[1,1,140,64];k=bf16[4,100,1,64];v=bf16[4,100,1,64];"
     "pages=i32:[[3,0,2]];lengths=i32:[290]"},
    {"paged_attention, sinks and an fp8 cache", .operands = "paged_attention;q=bf16[2,4,1,64];k=e4m3[6,256,1,64];v=e4m3[6,256,1,64];"
     "pages=i32:[[4,0,2,1],[5,1,3,0]];lengths=i32:[1000,50];sinks=f32[4]"},
    {"varlen_attention", .operands = "varlen_attention;q=bf16[220,2,64];k=bf16[300,1,64];v=bf16[300,1,64];query_starts=i32:[0,150,220];"
     "key_starts=i32:[0,170,300]", CAUSAL},
    {"gathered rows", .operands = "gathered;a=bf16[50,328];b=bf16[72,328];order=i32[140]:-1..50", .description = gathered_rows,
     .scope = CK_ON_GPU},
    {"four dots that share tiles", .operands = "four;q=bf16[200,64];k=bf16[200,64];v=bf16[200,64];pull=bf16[200,64];shift=f32[200]",
     .description = four_dots, .scope = CK_ON_GPU},
    {"latent attention", .operands = "latent;q=bf16[20,512];cache=bf16[150,512]", .description = latent_attention, .scope = CK_ON_WGMMA},
    {"fp8 with block scales", .operands = "scaled;a=e4m3[140,272];b=e5m2[136,272];sa=f32[140,3];sb=f32[2,3]",
     .description = block_scales, .scope = CK_ON_WGMMA},

    {"softmax, bf16", .operands = "softmax;x=bf16[37,1024]"},
    {"softmax, of columns", .operands = "softmax;x=f32[100,37]", .comptime = "axis=0"},
    {"softmax, long rows", .operands = "softmax;x=f32[2,40000]"},
    {"softmax, a large output", .operands = "softmax;x=f64[1024,4096]", .scope = CK_ON_CPU},
    {"layer_norm", .operands = "layer_norm;x=bf16[9,1000];weight=bf16[1000];bias=bf16[1000]"},
    {"layer_norm, long rows", .operands = "layer_norm;x=bf16[2,20008];weight=bf16[20008];bias=bf16[20008]", .scope = CK_ON_GPU},
    {"rms_norm", .operands = "rms_norm;x=f16[9,4096];weight=f16[4096]"},
    {"reduce, a sum of columns", .operands = "reduce;x=f32[300,70]", .comptime = "axis=0"},
    {"reduce, the argmax of all", .operands = "reduce;x=f32[70,1000]", .comptime = "op=argmax;axis=all"},
    {"scan, rows", .operands = "scan;x=i32[9,1000]"},
    {"scan, one long row", .operands = "scan;x=i64[40000]", .comptime = "reverse=true"},
    {"a linear recurrence", .operands = "recurrence;a=i32[5,3000];b=i32[5,3000]", .description = recurrence},
    {"sort, short rows", .operands = "sort;x=bf16[70,100]", .comptime = "descending=true", .optional_output = "indices"},
    {"sort, merged rows", .operands = "sort;x=f32[2,17000]", .optional_output = "indices"},
    {"topk", .operands = "topk;x=f16[3,9000]", .comptime = "k=50"},
    {"sample", .operands = "sample;logits=f32[3,5000];chance=f32:[0.1,0.5,0.9];top_k=40;top_p=0.9"},
    {"shuffles at known distances", .operands = "neighbours;x=i32[9,300]", .description = neighbours, .scope = CK_ON_GPU},
    {"resample, shrinking", .operands = "resample;x=f32[2,90,120];height=25;width=33", .comptime = "filter=cubic;antialias=true"},
    {"resample, growing", .operands = "resample;x=f32[2,20,30];height=47;width=64"},
    {"resample3d", .operands = "resample3d;x=f32[6,10,12];depth=9;height=7;width=20"},
    {"conv2d", .operands = "conv2d;x=bf16[2,16,12,12];w=bf16[24,16,3,3];bias=bf16[24]", .comptime = "padding=[1,1]"},
    {"conv2d, the tiles of a large one", .operands = "conv2d;x=bf16[2,32,9,9];w=bf16[136,32,1,1]",
     .schedule = "{\"tile\": {\"member\": 128, \"pixel\": 128, \"c\": 64}, \"planes\": 8}", .scope = CK_ON_GPU},
    {"conv2d, depthwise", .operands = "conv2d;x=f32[2,8,15,15];w=f32[8,1,3,3]", .comptime = "stride=[2,2]"},
    {"quantize", .operands = "quantize;x=f32[9,256]"},
    {"dequantize", .operands = "dequantize;q=u8[9,128]:0..255;scales=f32[9,8]", .comptime = "format=i4"},
    {"quantized_matmul", .operands = "quantized_matmul;a=bf16[3,256];q=u8[70,128]:0..255;scales=f32[70,2]", .comptime = "format=i4;block=128"},
    {"quantized_matmul, many rows", .operands = "quantized_matmul;a=bf16[130,640];q=u8[136,320]:0..255;scales=f32[136,5]",
     .comptime = "format=i4;block=128", .scope = CK_ON_GPU},
    {"quantized_matmul, activations of 8 bits", .operands = "quantized_matmul;a=f32[3,256];q=u8[70,128]:0..255;scales=f16[70,8]",
     .comptime = "format=i4;activations=i8"},
    {"repack_gguf", .operands = "repack_gguf;blocks=u8[9,72]:0..99", .comptime = "kind=Q4_0"},
    {"repack_gptq", .operands = "repack_gptq;qweight=i32[8,16];qzeros=i32[2,2];qscales=f16[2,16]"},
    {"random, bits", .operands = "random;seed=7;count=1001", .comptime = "distribution=bits"},
    {"random, normal", .operands = "random;seed=7;count=1001", .comptime = "distribution=normal"},
    {0},
};
// clang-format on
