/* A float default makes a request's whole number a float, which still serves as an integer. */
#include <stdlib.h>

#include "tests/frontend/support.h"

/* y[i] is the expression, with these comptime values and the let `late`. */
#define WITH(comptime, type, expression)                                                                \
    "{\"kernel\": {\"comptime\": {" comptime "}, \"inputs\": {\"x\": \"u8[N]\"},"                       \
    "\"let\": {\"late\": \"N // c\"}, \"outputs\": {\"y\": \"" type "[N]\"}, \"axes\": {\"i\": \"N\"}," \
    "\"body\": [\"y[i] = " expression "\"]}"
#define TWO(type, expression) WITH("\"c\": 0.5", type, expression) ", \"comptime\": {\"c\": 2}}"
#define BYTES "x=u8[4]:data(1,10,100,200)"

/* clang-format off */
static const ck_known_row rows[] = {
    {"it does not wrap", TWO("f32", "x[i] - c"), BYTES, "y=f32[4]:data(-1,8,98,198)"},
    {"it has negative powers", TWO("f32", "c ** -i"), BYTES, "y=f32[4]:data(1,0.5,0.25,0.125)"},
    {"it saturates when stored", TWO("u8", "x[i] * c - 4"), BYTES, "y=u8[4]:data(0,16,196,255)"},
    {"zero keeps its sign", WITH("\"c\": -0.0", "f32", "1 / c") "}", BYTES, "y=f32[4]:data(-inf)"},
    {"a list with a float makes floats", WITH("\"c\": 1, \"d\": [1, 0.5]", "f32", "x[i] - d[0]") ", \"comptime\": {\"d\": [2]}}",
     BYTES, "y=f32[4]:data(-1,8,98,198)"},
    {"an integer stays one", WITH("\"c\": 2", "f32", "x[i] - c") "}", BYTES, "y=f32[4]:data(255,8,98,198)"},

    {"as an index", TWO("u8", "x[c]"), BYTES, "y=u8[4]:data(100)"},
    {"within an index", TWO("u8", "x[min(i * c, 3) if i > 0 else c - 1]"), BYTES, "y=u8[4]:data(10,100,200,200)"},
    {"through a let", TWO("u8", "x[i % late]"), BYTES, "y=u8[4]:data(1,10,1,10)"},
    {"in a shift and a mask", TWO("u8", "x[i] >> c & 2 ** c - 1"), BYTES, "y=u8[4]:data(0,2,1,2)"},
    {"as a place in a list", TWO("u8", "(5, 6, 7)[c] + (1, 2)[i // c]"), BYTES, "y=u8[4]:data(8,8,9,9)"},
    {"as a distance", TWO("u8", "shuffle_down(x[i], c, over=i)"), BYTES, "y=u8[4]:data(100,200,100,200)"},
    {"past the digits of f32", TWO("i64", "i + 100000001 + c"), BYTES,
     "y=i64[4]:data(100000003,100000004,100000005,100000006)"},
    {"compared past them", TWO("bool", "i + 100000000 + c > i - i + 100000003"), BYTES, "y=bool[4]:data(0,0,1,1)"},
    {"compared with a narrow integer", TWO("bool", "-c < x[i] < c * 200"), BYTES, "y=bool[4]:data(1)"},
    {"compared where integers would wrap", TWO("bool", "(i + 4000000000) * c * 2000000000 > 0"), BYTES, "y=bool[4]:data(1)"},
    {"compared where they would give 0", TWO("bool", "c ** -i > 0 and (i + 1) // (c - 2) > 0"), BYTES, "y=bool[4]:data(1)"},
    {"as a size, a tile and a bound",
     REQUEST("kernel": {"comptime": {"c": 0.5}, "inputs": {"x": "u8[N]"}, "let": {"R": "N // c"},
                        "outputs": {"y": "i32[R]"}, "axes": {"r": "R", "k": "N"}, "grid": ["r"], "tile": {"k": "c"},
                        "body": [{"for": "k", "to": "R + c - 1", "do": ["y[r] += sum(i32(x[k]), over=k)"]}]},
             "comptime": {"c": 2}),
     BYTES, "y=i32[2]:data(111)"},

    {"not if it has a fraction", WITH("\"c\": 2.5", "u8", "x[i * c]") "}", BYTES, "!must be an integer"},
    {"not after a division", TWO("u8", "x[i / c]"), BYTES, "!must be an integer"},
    {"not once it has a type", TWO("u8", "x[f32(c)]"), BYTES, "!must be an integer"},
};
/* clang-format on */

/* The chain is far deeper than an expression may be. */
static void test_a_long_chain_of_names_is_widened(void **state)
{
    (void)state;
    CK_AUTO(ck_text) body = {0};
    ck_text_add(&body, "{\"kernel\": {\"outputs\": {\"y\": \"f64[M, N]\"}, \"body\": [\"v0 = n * 0.1\"");
    for (int at = 1; at < 500; at++)
        ck_text_format(&body, ", \"v%d = (v%d + v%d) / 2 + 0 + 0 + 0 + 0 + 0 + 0 + 0 + 0\"", at, at - 1,
                       at - 1);
    ck_text_add(&body, ", \"y[m, n] = v499\"]}}");
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial,
                    ck_trial_bind(&trial, "cpu", whole_request(&trial.arena, body.data), USUAL_TENSORS) &&
                        check_all(&trial) && ck_trial_run_reference(&trial));
    assert_true(ck_trial_get(&trial, CK_TRIAL_EXPECTED, "y", 1) == 0.1);
}

/* Tiles are skipped by reasoning about integers. */
static void test_a_mask_stays_in_integers(void **state)
{
    (void)state;
    const char *window = CK_JSON({"comptime": {"window": 128}, "kernel": {"use": "attention", "comptime": {"window": 0.5},
                                             "recipes": {"mask": "i + J - I - window < j and j // window <= i // window"}}});
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial, ck_trial_bind_shapes(&trial, "sm_90a", window,
                                                 "q=f16[1,1,999,64] k=f16[1,1,999,64] v=f16[1,1,999,64]"));
    const ck_pass *pass = ck_check(&trial.arena, &trial.instance, 0, 0, &trial.error);
    assert_non_null(pass);
    int comparisons = 0;
    for (const ck_node *node = pass->body.first; node; node = ck_node_following(node)) {
        if (node->op == CK_OP_LESS || node->op == CK_OP_LESS_EQUAL) {
            assert_int_equal(node->operands[0]->type, CK_I64);
            comparisons++;
        }
    }
    assert_int_equal(comparisons, 3); /* with the one that ends the keys */
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_mask_stays_in_integers),
                                       cmocka_unit_test(test_a_long_chain_of_names_is_widened)};
    return ck_trial_run_known(getenv("CUBEK_TEST_DEVICE"), rows, CK_LENGTH(rows)) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
