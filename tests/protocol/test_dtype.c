#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include "protocol/dtype.h"

#include <cmocka.h>

static const struct encoding {
    const char *name;
    ck_dtype type;
    ck_scalar value;
    uint64_t bits;
} encodings[] = {
    {"f16 one", CK_F16, {.real = 1}, 0x3C00},
    {"f16 negative zero", CK_F16, {.real = -0.0}, 0x8000},
    {"f16 least subnormal", CK_F16, {.real = 0x1p-24}, 0x0001},
    {"f16 half of it ties to zero", CK_F16, {.real = 0x1p-25}, 0},
    {"f16 just under overflow", CK_F16, {.real = 65519.99}, 0x7BFF},
    {"f16 overflows to infinity", CK_F16, {.real = 65520}, 0x7C00},
    {"bf16 pi", CK_BF16, {.real = M_PI}, 0x4049},
    {"bf16 is not rounded twice", CK_BF16, {.real = 1 + 0x1p-8 + 0x1p-40}, 0x3F81},
    {"bf16 negative infinity", CK_BF16, {.real = -INFINITY}, 0xFF80},
    {"e4m3 greatest", CK_E4M3, {.real = 448}, 0x7E},
    {"e4m3 saturates", CK_E4M3, {.real = -INFINITY}, 0xFE},
    {"e4m3 NaN", CK_E4M3, {.real = NAN}, 0x7F},
    {"e5m2 greatest", CK_E5M2, {.real = 57344}, 0x7B},
    {"e5m2 saturates", CK_E5M2, {.real = 1e30}, 0x7B},
    {"f32 one tenth", CK_F32, {.real = 0.1}, 0x3DCCCCCD},
    {"f64 one tenth", CK_F64, {.real = 0.1}, 0x3FB999999999999A},
    {"i8 wraps", CK_I8, {.integer = -129}, 0x7F},
    {"u64 keeps its top bit", CK_U64, {.integer = -1}, UINT64_MAX},
    {"bool is one byte of 0 or 1", CK_BOOL, {.integer = 256}, 1},
};

static void test_encoding(void **state)
{
    const struct encoding *row = *state;
    assert_int_equal(ck_scalar_encode(row->type, row->value), row->bits);
}

static void test_narrow_floats_round_to_nearest_even(void **state)
{
    (void)state;
    for (ck_dtype type = 0; type < CK_DTYPE_COUNT; type++) {
        uint64_t highest = ck_is_narrow_float(type) ? ck_scalar_encode(type, ck_dtype_highest(type)) : 0;
        for (uint64_t bits = 0; bits < highest; bits++) {
            ck_scalar low = ck_scalar_decode(type, bits);
            double middle = (low.real + ck_scalar_decode(type, bits + 1).real) / 2;
            assert_int_equal(ck_scalar_encode(type, low), bits);
            assert_int_equal(ck_scalar_encode(type, (ck_scalar){.real = nextafter(middle, 0)}), bits);
            assert_int_equal(ck_scalar_encode(type, (ck_scalar){.real = middle}), bits + bits % 2);
            assert_int_equal(ck_scalar_encode(type, (ck_scalar){.real = nextafter(middle, 1e99)}), bits + 1);
        }
    }
}

static void test_bf16_is_the_top_half_of_f32(void **state)
{
    (void)state;
    for (uint64_t bits = 0; bits <= UINT16_MAX; bits++) {
        ck_scalar narrow = ck_scalar_decode(CK_BF16, bits);
        ck_scalar wide = ck_scalar_decode(CK_F32, bits << 16);
        assert_true(isnan(wide.real) ? isnan(narrow.real) : narrow.integer == wide.integer);
    }
}

static void test_limits(void **state)
{
    (void)state;
    assert_int_equal(ck_dtype_lowest(CK_I8).integer, -128);
    assert_int_equal(ck_dtype_highest(CK_U16).integer, 65535);
    assert_int_equal(ck_dtype_lowest(CK_I64).integer, INT64_MIN);
    assert_int_equal(ck_dtype_highest(CK_U64).integer, UINT64_MAX);
    assert_true(ck_dtype_lowest(CK_F16).real == -65504);
}

static void test_elements_need_no_alignment(void **state)
{
    (void)state;
    unsigned char bytes[] = {9, 9, 9, 9};
    ck_scalar_store(CK_I16, bytes + 1, (ck_scalar){.integer = -2});
    assert_memory_equal(bytes, "\x09\xFE\xFF\x09", 4);
    assert_int_equal(ck_scalar_load(CK_I16, bytes + 1).integer, -2);
    assert_int_equal(ck_scalar_load(CK_U16, bytes + 1).integer, 65534);
}

static void test_names(void **state)
{
    (void)state;
    ck_dtype type = CK_BOOL;
    assert_true(ck_dtype_find("bfloat16", &type) && type == CK_BF16);
    assert_true(ck_dtype_find("index", &type) && type == CK_I64);
    assert_true(ck_dtype_find("e5m2", &type) && type == CK_E5M2);
    assert_false(ck_dtype_find("F32", &type));
}

int main(void)
{
    struct CMUnitTest rows[CK_LENGTH(encodings)];
    for (size_t row = 0; row < CK_LENGTH(encodings); row++)
        rows[row] =
            (struct CMUnitTest){encodings[row].name, test_encoding, NULL, NULL, (void *)&encodings[row]};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_narrow_floats_round_to_nearest_even),
        cmocka_unit_test(test_bf16_is_the_top_half_of_f32),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_elements_need_no_alignment),
        cmocka_unit_test(test_names),
    };
    return cmocka_run_group_tests(rows, NULL, NULL) + cmocka_run_group_tests(tests, NULL, NULL);
}
