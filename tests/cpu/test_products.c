/* Thin products, packed codes and dot instructions, against the reference evaluator and at each width of
 * vector.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "server/compiler/host.h"
#include "tests/cpu/processors.h"

typedef struct {
    const char *name;
    uint32_t features;
    const char *reported;
    const char *params;
    const char *tensors;
} product_row;

// clang-format off
#define MATMUL CK_JSON({"kernel": "matmul"})
#define TILED(...) "{\"kernel\": \"matmul\", \"schedule\": {\"tile\": " #__VA_ARGS__ "}}"
#define QUANTIZED(...) "{\"kernel\": \"quantized_matmul\", \"comptime\": " #__VA_ARGS__ "}"
/* `w` is the weight at n and k. */
#define DECODER(type, w) CK_JSON({"kernel": {"inputs": {"a": "f32[M, K]", "q": type, "s": "f16[N, S]"}, \
    "outputs": {"c": "f32[M, N]"}, "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["n"], "tile": {"n": 6, "k": 96}, \
    "body": [w, "c[m, n] = dot(a[m, k], f32(w), over=k)"]}})
#define BYTES_OF_ANY_SIZE(type) "a=" type "[13,75] b=" type "[75,83]"
#define THIN "thin f32 dot along k"

static const product_row rows[] = {
    {"one row of bf16", 0, THIN, MATMUL, "a=bf16[1,109] b=bf16[109,39]:T"},
    {"three rows of f16, in batches", 0, THIN, MATMUL, "a=f16[2,3,77] b=f16[2,77,35]:T"},
    {"seven rows, in steps", 0, THIN, TILED({"m": 8, "n": 5, "k": 40}), "a=f32[7,100] b=f32[100,11]:T"},
    {"one row by columns", 0, "thin f32 dot along n", MATMUL, "a=bf16[1,109] b=bf16[109,139]"},
    {"five rows by codes that are packed along the columns", 0, "thin f32 dot along n",
     CK_JSON({"kernel": {"inputs": {"a": "f16[M, K]", "q": "i32[K, Q]", "s": "f16[S, N]"}, "outputs": {"c": "f32[M, N]"},
              "axes": {"m": "M", "n": "N", "k": "K"}, "grid": ["n"], "tile": {"n": 96},
              "body": ["c[m, n] = dot(a[m, k], (q[k, n // 8] >> n % 8 * 4 & 15) * s[k // 16, n], over=k)"]}}),
     "a=f16[5,43] q=i32[43,21] s=f16[3,170]"},
    {"signed codes", 0, "codes of 4 bits", QUANTIZED({"format": "i4"}), "a=f32[1,173] q=u8[38,87] scales=f16[38,6]"},
    {"zeros and offsets, in blocks shorter than a run", 0, "codes of 2 bits", QUANTIZED({"format": "u2", "block": 48}),
     "a=bf16[3,150] q=u8[9,38] scales=f16[9,4] zeros=u8[9,4]:range(0,3) offsets=f16[9,4]"},
    {"one row by a large matrix that lies along its columns", 0, "thin f32 dot along n", MATMUL, "a=bf16[1,1030] b=bf16[1030,4200] bias=bf16[4200]"},
    {"codes for many rows", 0, "codes of 4 bits", QUANTIZED({"format": "u4", "block": 64}),
     "a=f32[40,301] q=u8[50,151] scales=f32[50,5] zeros=u8[50,5]:range(0,15)"},
    {"codes in words", 0, "codes of 4 bits", DECODER("i32[N, Q]", "w = ((q[n, k // 8] >> k % 8 * 4 & 15) - 8) * s[n, k // 64]"),
     "a=f32[2,200] q=i32[7,25] s=f16[7,4]"},
    {"codes of one bit", 0, "codes of 1 bit", DECODER("u8[N, Q]", "w = s[n, 0] * (q[n, k >> 3] >> (k & 7) & 1)"),
     "a=f32[1,200] q=u8[7,25] s=f16[7,1]"},
    {"the high half first, through a table", 0, "!codes of", DECODER("u8[N, Q]", "w = s[n, q[n, k // 2] >> 4 - k % 2 * 4 & 15]"),
     "a=f32[1,200] q=u8[7,100] s=f16[7,16]"},
    {"codes that start inside a byte", 0, "!codes of", DECODER("u8[N, Q]", "w = (q[n, (k + 1) // 2] >> (k + 1) % 2 * 4 & 15) * s[n, (k + 16) // 32]"),
     "a=f32[1,200] q=u8[7,101] s=f16[7,7]"},
    {"runs end where codes or scales do", 0, "codes of 4 bits", DECODER("u8[P, Q]", "w = (q[n, k // 2] >> k % 2 * 4 & 15) + s[n, k // 32]"),
     "a=f32[1,290] q=u8[12,71] s=f16[15,3]"},
    {"runs start outside the tensor", 0, "codes of 4 bits", DECODER("u8[N, Q]", "w = (q[n - 1, (k - 32) // 2] >> k % 2 * 4 & 15) * s[n, k // 32]"),
     "a=f32[1,290] q=u8[15,145] s=f16[15,10]"},
    {"an operand reads the sums", 0, THIN,
     CK_JSON({"kernel": {"inputs": {"a": "f32[K]", "b": "f32[N, K]"}, "outputs": {"c": "f32[N]"}, "axes": {"n": "N", "k": "K"},
              "grid": [], "tile": {"k": 64}, "body": ["acc: f32[n] = 1", {"for": "k", "do": ["acc += dot(a[k], b[n, k] * acc, over=k)"]}, "c[n] = acc"]}}),
     "a=f32[100] b=f32[9,100]"},

    {"vpmaddwd of i8", CK_FEATURE(AVX2), "vpmaddwd", MATMUL, BYTES_OF_ANY_SIZE("i8")},
    {"vpmaddwd of transposed u8", CK_FEATURE(AVX2), "vpmaddwd", MATMUL, "a=u8[21,75]:T b=u8[75,33]"},
    {"vpmaddwd of a strided operand", CK_FEATURE(AVX2), "vpmaddwd",
     CK_JSON({"kernel": {"inputs": {"a": "i8[M, K]", "b": "i8[K, N]"}, "outputs": {"c": "i32[M, N]"}, "axes": {"m": "M", "n": "N", "k": "K"},
              "grid": [], "body": ["c[m, n] = dot(a[m, k], b[k, n], over=k)"]}}), "a=i8[9,21]:strides(50,2) b=i8[21,20]"},
    {"vpdpbusd of i8", CK_FEATURE(AVX_VNNI), "vpdpbusd", TILED({"k": 30, "n": 80}), BYTES_OF_ANY_SIZE("i8")},
    {"vpdpbusd of u8", CK_FEATURE(AVX512_VNNI), "vpdpbusd", MATMUL, "a=u8[21,75] b=u8[75,33]:T"},
    {"sdot", CK_FEATURE(DOT_PRODUCT), "sdot", MATMUL, BYTES_OF_ANY_SIZE("i8")},
    {"udot", CK_FEATURE(DOT_PRODUCT), "udot", MATMUL, BYTES_OF_ANY_SIZE("u8")},
    {"vdpbf16ps", CK_FEATURE(AVX512_BF16), "vdpbf16ps", MATMUL, BYTES_OF_ANY_SIZE("bf16")},

    {"thin, with no instruction", 0, "thin i32 dot", MATMUL, "a=i8[1,109] b=i8[109,39]:T"},
    {"thin, where vpmaddubsw would saturate", CK_FEATURE(AVX2), "vpmaddwd", MATMUL,
     "a=i8[1,109]:data(-128,-128,127) b=i8[109,39]:T:data(-128,-128,127,-128,5)"},
    {"thin vpmaddubsw at its limits", CK_FEATURE(AVX2), "vpmaddubsw", QUANTIZED({"activations": "i8"}),
     "a=f32[1,160]:data(127,127,-127,-127,3) q=u8[9,160]:data(128,128,128,128,127,1) scales=f16[9,5]"},
    {"thin vpdpbusd", CK_FEATURE(AVX_VNNI), "vpdpbusd", MATMUL, "a=i8[3,109] b=i8[109,39]:T"},
    {"thin sdot of signed codes", CK_FEATURE(DOT_PRODUCT), "sdot", QUANTIZED({"format": "i4", "activations": "i8"}),
     "a=f32[3,192]:data(127,-5,3.25,-90,0) q=u8[9,96] scales=f16[9,6]"},
    {"rounded activations of many rows", CK_FEATURE(AVX2), "vpmaddwd", QUANTIZED({"format": "u8", "activations": "i8"}),
     "a=f32[19,75]:data(127,-5,3.25,-90,0) q=u8[21,75] scales=f16[21,3] zeros=u8[21,3]"},
    {"rounded activations that end inside a run", CK_FEATURE(AVX2), "vpmaddubsw", QUANTIZED({"format": "u4", "activations": "i8"}),
     "a=f32[3,171]:data(127,-5,3.25,-90,0) q=u8[9,86] scales=f16[9,6] zeros=u8[9,6]:range(0,15) offsets=f16[9,6]"},
};
// clang-format on

/* To stay short, every fourth row runs on four lanes and the others on this processor. Naming a device
 * runs each at every width. */
static void test_row(void **state)
{
    const product_row *row = *state;
    for (int processor = 0; processor < ck_processor_count(); processor++) {
        int usual = (row - rows) % 4 == 3 ? 1 : 0;
        if (!getenv("CUBEK_TEST_DEVICE") && processor != usual % ck_processor_count())
            continue;
        CK_AUTO(ck_trial) trial = {0};
        ck_trial_assert(&trial, ck_trial_bind(&trial, "cpu", row->params, row->tensors));
        ck_processor_give_features(&trial, row->features);
        ck_trial_assert(&trial, ck_processor_compile(&trial, processor) && ck_trial_check(&trial));
        ck_trial_assert_reported(&trial, row->reported);
    }
}

#ifdef __x86_64__
static const struct foreign_row {
    const char *name;
    uint32_t features;
    const char *option;
    const char *tensors;
    const char *mnemonic;
} foreign_rows[] = {
    {"AVX-VNNI", CK_FEATURE(AVX_VNNI), "-march=alderlake", BYTES_OF_ANY_SIZE("u8"), "vpdpbusd"},
    {"AVX512-VNNI", CK_FEATURE(AVX512_VNNI), "-march=cascadelake", BYTES_OF_ANY_SIZE("i8"), "vpdpbusd"},
    {"AVX512-VNNI, thin", CK_FEATURE(AVX512_VNNI), "-march=cascadelake", "a=i8[3,109] b=i8[109,39]:T",
     "vpdpbusd"},
    {"AVX512-BF16", CK_FEATURE(AVX512_BF16), "-march=cooperlake", BYTES_OF_ANY_SIZE("bf16"), "vdpbf16ps"},
};

/* Few machines can run these, but any can assemble them. */
static void test_other_processor(void **state)
{
    const struct foreign_row *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    const ck_host_compiler compiler = {
        "cc", "", (const char *const[]){"-x", "c", "-O1", "-fPIC", "-w", row->option, NULL},
        (const char *const[]){NULL}};
    const char *macros = NULL;
    if (!ck_host_macros(&trial.arena, &compiler, &macros, &trial.error)) {
        ck_trial_release(&trial);
        skip();
    }
    assert_true(ck_features_of_macros(macros) & row->features);
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "cpu", MATMUL, row->tensors));
    ck_processor_give_features(&trial, ck_features_of_macros(macros));
    ck_trial_assert(&trial, ck_trial_compile(&trial));
    const char *source = ck_arena_format(&trial.arena, "%s%s", trial.program.prelude, trial.program.source);
    ck_trial_assert(&trial, ck_host_build(&trial.arena, &compiler, source, &trial.binary, &trial.error));
    ck_trial_assert_reported(&trial, row->mnemonic);
}
#endif

static void test_features_come_from_whole_macros(void **state)
{
    (void)state;
    assert_int_equal(
        ck_features_of_macros("#define __AVX2__ 1\n#define __AVXVNNIINT8__ 1\n#define __AVX512BF16__ 1\n"),
        CK_FEATURE(AVX2) | CK_FEATURE(AVX512_BF16));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_features_come_from_whole_macros)};
    int failed = CK_RUN_TABLE(test_row, rows) + cmocka_run_group_tests(tests, NULL, NULL);
#ifdef __x86_64__
    failed += CK_RUN_TABLE(test_other_processor, foreign_rows);
#endif
    return failed;
}
