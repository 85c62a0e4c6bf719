#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#define CALL(kernel, ...) "{\"kernel\": \"" #kernel "\", \"comptime\": " #__VA_ARGS__ "}"

/* clang-format off */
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

int main(void)
{
    return ck_trial_run_known(getenv("CUBEK_TEST_DEVICE"), packings, CK_LENGTH(packings)) +
           CK_RUN_TABLE(test_format, formats);
}
