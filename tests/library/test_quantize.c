#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#define CALL(kernel, ...) "{\"kernel\": \"" #kernel "\", \"comptime\": " #__VA_ARGS__ "}"

/* clang-format off */
#define ROUNDED_SCALE CK_JSON({"kernel": "quantize", "types": {"Scale": "bf16"}})
#define UNSIGNED(output) CK_JSON({"kernel": "quantize", "comptime": {"format": "u4"}, "outputs": ["q", "scales", output]})
#define SIXTEEN(even, odd) FOUR(even, odd) "," FOUR(even, odd) "," FOUR(even, odd) "," FOUR(even, odd)
#define FOUR(even, odd) #even "," #odd "," #even "," #odd

static const ck_known_row packings[] = {
    {"i8", CALL(quantize, {"block": 2}), "x=f32[4]:data(-254,5,0,0)",
     "q=u8[4]:data(0x81,2,0,0) scales=f32[2]:data(2,0)"},
    {"i4, with an odd row", CALL(quantize, {"format": "i4"}), "x=f32[3]:data(7,-1,2.5)",
     "q=u8[2]:data(0xF7,0x02) scales=f32[1]:data(1)"},
    {"i2", CALL(quantize, {"format": "i2", "block": "row"}), "x=f32[2,2]:data(3,-2,0.1,1)",
     "q=u8[2,1]:data(0x0D,0x04) scales=f32[2,1]:data(3,1)"},
    {"e4m3", CALL(quantize, {"format": "e4m3", "block": "tensor"}), "x=f32[2,1]:data(-448,1)",
     "q=u8[2,1]:data(0xFE,0x38) scales=f32[2,1]:data(1)"},
    {"e2m1 ties to even", CALL(quantize, {"format": "e2m1"}),
     "x=f32[8]:data(0.25,0.75,1.25,1.75,2.5,3.5,5,-6)", "q=u8[4]:data(0x20,0x42,0x64,0xF6)"},
    {"every e2m1 code", CALL(dequantize, {"format": "e2m1"}),
     "q=u8[5]:data(0x10,0x32,0x54,0x76,0xF9) scales=f32[1]:data(2)",
     "y=f32[10]:data(0,1,2,3,4,6,8,12,-1,-12)"},
    {"one scale for the tensor", CALL(dequantize, {"block": "tensor"}),
     "q=u8[2,1]:data(0xFF,3) scales=f32[1]:data(2)", "y=f32[2,1]:data(-2,6)"},
    {"a NaN marks its block", CALL(quantize, {"block": "row"}), "x=f32[2,2]:data(1,nan,0,127)",
     "scales=f32[2,1]:data(nan,1)"},
    {"a block that splits a byte", CALL(quantize, {"format": "i4", "block": 3}), "x=f32[6]",
     "!fills whole bytes"},
    {"too few scales", CALL(dequantize, {"block": 4}), "q=u8[9] scales=f32[2]",
     "!one element for each block"},
    {"codes follow the rounded scale", ROUNDED_SCALE, "x=f32[2]:data(127.4,100.6)",
     "q=u8[2]:data(127,101) scales=bf16[1]:data(1)"},
    {"u4 with an offset", UNSIGNED("offsets"), "x=f32[3]:data(33,3,8.2)",
     "q=u8[2]:data(0x0F,0x03) scales=f32[1]:data(2) offsets=f32[1]:data(3)"},
    {"u4 with a zero", UNSIGNED("zeros"), "x=f32[2,2]:data(-6,24,4,30)",
     "q=u8[2,1]:data(0xF0,0xF2) scales=f32[2,1]:data(2,2) zeros=u8[2,1]:data(3,0)"},
    {"zeros and offsets", CALL(dequantize, {"format": "u2", "block": 2}),
     "q=u8[1]:data(0xE4) scales=f16[2]:data(2,0.5) zeros=u8[2]:data(1,3) offsets=f16[2]:data(10,20)",
     "y=f32[4]:data(8,10,19.5,20)"},
    {"u4 with neither", CALL(quantize, {"format": "u4"}), "x=f32[6]", "!one of the outputs zeros and offsets"},
    {"zeros of a signed format", CALL(dequantize, {}), "q=u8[2] scales=f32[1] zeros=u8[1]", "!zeros need the format"},
    {"u8 by rounded activations", CALL(quantized_matmul, {"format": "u8", "activations": "i8"}),
     "a=f32[1,2]:data(254,-2.9) q=u8[1,2]:data(255,0) scales=f16[1,1]:data(2) zeros=u8[1,1]:data(5) offsets=f16[1,1]:data(1)",
     "c=f32[1,1]:data(127272)"},
    {"rounded activations by floats", CALL(quantized_matmul, {"format": "e4m3", "activations": "i8"}),
     "a=f32[1,2] q=u8[1,2] scales=f32[1,1]", "!need a format of integers"},
    {"Q8_0", CALL(repack_gguf, {}),
     "blocks=u8[34]:data(0,0x3C," SIXTEEN(1, 2) "," SIXTEEN(0xFE, 0x80) ")",
     "q=u8[32]:data(" SIXTEEN(1, 2) "," SIXTEEN(0xFE, 0x80) ") scales=f16[1]:data(1)"},
    {"Q4_0", CALL(repack_gguf, {"kind": "Q4_0"}), "blocks=u8[18]:data(0,0xC0," SIXTEEN(0xF0, 0x98) ")",
     "q=u8[16]:data(8,8,8,8,8,8,8,8,0x17,0x17,0x17,0x17,0x17,0x17,0x17,0x17) scales=f16[1]:data(-2)"},
    {"Q4_1", CK_JSON({"kernel": "repack_gguf", "comptime": {"kind": "Q4_1"}, "outputs": ["q", "scales", "offsets"]}),
     "blocks=u8[20]:data(0,0x38,0,0x42," SIXTEEN(0x21, 0x43) ")",
     "q=u8[16]:data(0x31,0x31,0x31,0x31,0x31,0x31,0x31,0x31,0x42,0x42,0x42,0x42,0x42,0x42,0x42,0x42) "
     "scales=f16[1]:data(0.5) offsets=f16[1]:data(3)"},
    {"a row that is not whole blocks", CALL(repack_gguf, {}), "blocks=u8[35]", "!must be whole blocks"},
    {"GPTQ", CALL(repack_gptq, {}),
     "qweight=i32[1,2]:data(0x76543210,-2) qzeros=i32[1,1]:data(0xF7) qscales=f16[1,2]:data(1,2)",
     "q=u8[2,4]:data(0x10,0x32,0x54,0x76,0xFE,0xFF,0xFF,0xFF) scales=f16[2,1]:data(1,2) zeros=u8[2,1]:data(8,0)"},
    {"GPTQ in another order", CALL(repack_gptq, {"packing": "gptq_v2", "bits": 8}),
     "qweight=i32[1,1]:data(0x04030201) qzeros=i32[2,1]:data(7,200) qscales=f16[2,1] order=i32[4]:data(1,3,0,2)",
     "q=u8[1,4]:data(2,4,1,3) zeros=u8[1,2]:data(7,200)"},
    {"AWQ", CALL(repack_gptq, {"packing": "awq"}),
     "qweight=i32[2,1]:data(0x75316420,0x11111111) qzeros=i32[1,1]:data(0x02461357) qscales=f16[1,8]",
     "q=u8[8,1]:data(0x10,0x11,0x12,0x13,0x14,0x15,0x16,0x17) zeros=u8[8,1]:data(7,6,5,4,3,2,1,0)"},
};
/* clang-format on */

/* clang-format off */
static const struct format {
    const char *name;
    const char *comptime;
    int rows;
    int length;
    int block; /* elements of a row that share a scale */
    int fraction_bits; /* of a float format */
    double least_step;
    const char *device;
} formats[] = {
    {"i8 in blocks", CK_JSON({"format": "i8", "block": 16}), 5, 2100, 16, 0, 1, NULL},
    {"i4 in blocks", CK_JSON({"format": "i4", "block": 32}), 70, 131, 32, 0, 1, "cpu"},
    {"i4 in blocks, simulated", CK_JSON({"format": "i4", "block": 64}), 9, 256, 64, 0, 1, "sim:sm_90a"},
    {"i2 by rows", CK_JSON({"format": "i2", "block": "row"}), 6, 1101, 1101, 0, 1, NULL},
    {"e4m3 for the tensor", CK_JSON({"format": "e4m3", "block": "tensor"}), 6, 1030, 1030, 3, 0x1p-9, "cpu"},
    {"e2m1 in blocks", CK_JSON({"format": "e2m1", "block": 48}), 7, 200, 48, 1, 0.5, NULL},
};
/* clang-format on */

/* Binds a kernel to what `quantized` gave, which it then runs on the evaluator and the row's device. */
static void run_after(ck_trial *trial, const ck_trial *quantized, const struct format *row,
                      const char *kernel, const char *arguments, const char *more_tensors)
{
    const ck_trial_tensor *codes = ck_trial_tensor_find(quantized, "q");
    const ck_trial_tensor *scales = ck_trial_tensor_find(quantized, "scales");
    const char *params =
        ck_arena_format(&trial->arena, "{\"kernel\": \"%s\", \"comptime\": %s, \"args\": {%s}}", kernel,
                        row->comptime, arguments);
    const char *tensors =
        ck_arena_format(&trial->arena, "q=u8[%d,%d] scales=f32[%d,%d] %s", row->rows,
                        (int)codes->view.shape[1], row->rows, (int)scales->view.shape[1], more_tensors);
    ck_trial_assert(trial, ck_trial_bind(trial, quantized->device, params, tensors));
    memcpy(ck_trial_address(trial, CK_TRIAL_INITIAL, "q", 0),
           ck_trial_address(quantized, CK_TRIAL_EXPECTED, "q", 0), codes->bytes);
    memcpy(ck_trial_address(trial, CK_TRIAL_INITIAL, "scales", 0),
           ck_trial_address(quantized, CK_TRIAL_EXPECTED, "scales", 0), scales->bytes);
    ck_trial_assert(trial, row->device ? ck_trial_check(trial) : ck_trial_run_reference(trial));
}

static void check_round_trip(const ck_trial *quantized, const ck_trial *restored, const struct format *row)
{
    int64_t blocks = ck_divide_up(row->length, row->block);
    for (int64_t at = 0; at < (int64_t)row->rows * row->length; at++) {
        double x = ck_trial_get(quantized, CK_TRIAL_INITIAL, "x", at);
        double scale = ck_trial_get(quantized, CK_TRIAL_EXPECTED, "scales",
                                    at / row->length * blocks + at % row->length / row->block);
        double step = row->least_step;
        if (row->fraction_bits > 0 && x != 0)
            step = fmax(step, ldexp(1, ilogb(x / scale) - row->fraction_bits));
        /* Beside half a step, the scale, the quotient and the product are each rounded to f32. */
        assert_true(fabs(ck_trial_get(restored, CK_TRIAL_EXPECTED, "y", at) - x) <=
                    step / 2 * scale + fabs(x) * 0x1p-22);
    }
}

static void check_product(ck_trial *product, const ck_trial *restored, const struct format *row)
{
    memcpy(product->memory[CK_TRIAL_ACTUAL], product->memory[CK_TRIAL_EXPECTED], product->memory_bytes);
    for (int64_t at = 0; at < ck_view_elements(&ck_trial_tensor_find(product, "c")->view); at++) {
        int64_t m = at / row->rows;
        int64_t n = at % row->rows;
        double sum = ck_trial_get(product, CK_TRIAL_INITIAL, "bias", n);
        for (int64_t k = 0; k < row->length; k++)
            sum += ck_trial_get(product, CK_TRIAL_INITIAL, "a", m * row->length + k) *
                   ck_trial_get(restored, CK_TRIAL_EXPECTED, "y", n * row->length + k);
        ck_scalar_store(CK_F16, ck_trial_address(product, CK_TRIAL_ACTUAL, "c", at),
                        (ck_scalar){.real = sum});
    }
    ck_trial_assert(product, ck_trial_compare(product));
}

static void test_format(void **state)
{
    struct format row = *(const struct format *)*state;
    if (getenv("CUBEK_TEST_DEVICE"))
        row.device = getenv("CUBEK_TEST_DEVICE");
    if (row.device)
        ck_trial_require(row.device);
    CK_AUTO(ck_arena) arena = {0};
    CK_AUTO(ck_trial) quantized = {0};
    const char *params =
        ck_arena_format(&arena, "{\"kernel\": \"quantize\", \"comptime\": %s}", row.comptime);
    const char *input = ck_arena_format(&arena, "x=f32[%d,%d]:range(-3,2)", row.rows, row.length);
    ck_trial_assert(&quantized, ck_trial_bind(&quantized, row.device ? row.device : "cpu", params, input));
    for (int64_t at = 0; at < row.length; at++)
        ck_trial_set(&quantized, "x", row.length + at, 0);
    ck_trial_assert(&quantized, row.device ? ck_trial_check(&quantized) : ck_trial_run_reference(&quantized));

    CK_AUTO(ck_trial) restored = {0};
    run_after(&restored, &quantized, &row, "dequantize",
              ck_arena_format(&arena, "\"length\": %d", row.length), "");
    check_round_trip(&quantized, &restored, &row);

    CK_AUTO(ck_trial) product = {0};
    run_after(&product, &quantized, &row, "quantized_matmul", "",
              ck_arena_format(&arena, "a=f16[2,3,%d] bias=f16[%d]", row.length, row.rows));
    check_product(&product, &restored, &row);
}

/* clang-format off */
#define DECODER(weight) CK_JSON({"kernel": {"inputs": {"a": "bf16[M, K]", "q": "u8[N, K]", "s": "f32[N, S]"}, \
    "outputs": {"c": "f32[M, N]"}, "axes": {"m": "M", "n": "N", "k": "K"}, "tile": {"m": 16, "n": 16, "k": 32}, \
    "body": [weight, "c[m, n] = dot(a[m, k], w, over=k)"]}}), "a=bf16[5,70] q=u8[9,70] s=f32[9,4]"

static const ck_rule_row scaled_dots[] = {
    {"a scale and an offset leave the dot", "sim:sm_80", DECODER("w = s[n, 3] + s[n, k // 64] * q[n, k]"), "mma.sync"},
};

static const ck_trial_row kept_scales[] = {
    {"a scale that changes within a tile", DECODER("w = s[n, (k + 16) // 32] * q[n, k]")},
    {"codes that bf16 would round", DECODER("w = s[n, k // 32] * (3 * i32(q[n, k]) + 1)")},
};
/* clang-format on */

int main(void)
{
    return ck_trial_run_known(getenv("CUBEK_TEST_DEVICE"), packings, CK_LENGTH(packings)) +
           CK_RUN_TABLE(test_format, formats) + CK_RUN_TABLE(ck_is_right_by_its_rule, scaled_dots) +
           ck_trial_run_rows("sim:sm_80", kept_scales, CK_LENGTH(kept_scales));
}
