#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "tests/support/harness.h"

#include <cmocka.h>

#define DRAW(distribution, ...) \
    "{\"kernel\": \"random\", \"comptime\": {\"distribution\": \"" #distribution "\"}, " __VA_ARGS__ "}"
#define ARGUMENTS(...) "\"args\": " #__VA_ARGS__
#define IN(type) ", \"types\": {\"T\": \"" #type "\"}"

/* The three Philox4x32-10 lines of kat_vectors in Random123 (Salmon, Moraes, Dror and Shaw; D. E. Shaw
 * Research), with the counter as offset and stream and the key as seed, low words first. */
/* clang-format off */
static const ck_known_row published[] = {
    {"zeros", DRAW(bits, ARGUMENTS({"seed": 0, "count": 4})), "",
     "y=u32[4]:data(0x6627e8d5,0xe169c58d,0xbc57ac4c,0x9b00dbd8)"},
    {"ones",
     DRAW(bits, ARGUMENTS({"seed": "18446744073709551615", "offset": "18446744073709551615",
                           "stream": "18446744073709551615", "count": 4})),
     "", "y=u32[4]:data(0x408f276d,0x41c83b0e,0xa20bc7c6,0x6d5451fd)"},
    {"the digits of pi",
     DRAW(bits, ARGUMENTS({"seed": "2999170649027065890", "offset": "9629550131187509896",
                           "stream": "247824715720788526", "count": 3})),
     "", "y=u32[3]:data(0xd16cfe09,0x94fdcceb,0x5001e420)"},
};
/* clang-format on */

static const ck_known_row edges[] = {
    {"none", DRAW(uniform, ARGUMENTS({"seed" : 1, "count" : 0})), "", "y=f32[0]"},
    {"never", DRAW(bernoulli, ARGUMENTS({"seed" : 1, "count" : 999, "probability" : 0})), "",
     "y=bool[999]:data(0)"},
    {"always", DRAW(bernoulli, ARGUMENTS({"seed" : 1, "count" : 999, "probability" : 1})), "",
     "y=bool[999]:data(1)"},
    {"no such chance", DRAW(bernoulli, ARGUMENTS({"seed" : 1, "count" : 1, "probability" : 2})), "",
     "!probability"},
    {"uniform integers", DRAW(uniform, ARGUMENTS({"seed" : 1, "count" : 1}) IN(i32)), "",
     "!need a float type"},
};

#define MANY ARGUMENTS({"seed" : 7, "count" : 40001, "probability" : 0.25})

static const struct distribution {
    const char *name;
    const char *params;
    double mean;
    double variance;
    double below;
    bool is_run_on_the_cpu;
} distributions[] = {
    {"uniform", DRAW(uniform, MANY), 0.5, 1.0 / 12, 1, false},
    {"uniform bf16 never rounds up to 1", DRAW(uniform, MANY IN(bf16)), 255.0 / 512, 1.0 / 12, 1, true},
    {"uniform f16 never rounds up to 1", DRAW(uniform, MANY IN(f16)), 0.5, 1.0 / 12, 1, false},
    {"uniform e5m2 never rounds up to 1", DRAW(uniform, MANY IN(e5m2)), 7.0 / 16, 63.0 / 768, 1, false},
    {"normal", DRAW(normal, MANY), 0, 1, 7, true},
    {"bernoulli", DRAW(bernoulli, MANY), 0.25, 0.1875, 2, false},
};

static void test_distribution(void **state)
{
    const struct distribution *row = *state;
    CK_AUTO(ck_trial) trial = {0};
    ck_trial_assert(&trial,
                    ck_trial_bind(&trial, "cpu", row->params, "") &&
                        (row->is_run_on_the_cpu ? ck_trial_check(&trial) : ck_trial_run_reference(&trial)));
    int64_t count = ck_view_elements(&ck_trial_tensor_find(&trial, "y")->view);
    double sum = 0;
    double squares = 0;
    double neighbours = 0;
    double last = 0;
    for (int64_t at = 0; at < count; at++) {
        double y = ck_trial_get(&trial, CK_TRIAL_EXPECTED, "y", at);
        assert_true(fabs(y) < row->below);
        double score = (y - row->mean) / sqrt(row->variance);
        sum += score;
        squares += score * score - 1;
        neighbours += score * last;
        last = score;
    }
    /* Four standard errors; a square's variance is at most 2 in these distributions. */
    double allowed = 4 * sqrt((double)count);
    assert_true(fabs(sum) < allowed && fabs(neighbours) < allowed && fabs(squares) < sqrt(2) * allowed);
}

static void test_an_offset_goes_on_with_the_sequence(void **state)
{
    (void)state;
    CK_AUTO(ck_trial) whole = {0};
    CK_AUTO(ck_trial) rest = {0};
    const char *from_start = DRAW(bits, ARGUMENTS({"seed" : 5, "offset" : 4294967000, "count" : 3000}));
    const char *from_later = DRAW(bits, ARGUMENTS({"seed" : 5, "offset" : 4294967600, "count" : 600}));
    ck_trial_assert(&whole, ck_trial_bind(&whole, "cpu", from_start, "") && ck_trial_run_reference(&whole));
    ck_trial_assert(&rest, ck_trial_bind(&rest, "cpu", from_later, "") && ck_trial_run_reference(&rest));
    assert_memory_equal(ck_trial_address(&whole, CK_TRIAL_EXPECTED, "y", 2400),
                        ck_trial_address(&rest, CK_TRIAL_EXPECTED, "y", 0), 600 * sizeof(uint32_t));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_an_offset_goes_on_with_the_sequence)};
    const char *device = getenv("CUBEK_TEST_DEVICE");
    return ck_trial_run_known("cpu", published, CK_LENGTH(published)) +
           ck_trial_run_known(device ? device : "sim:sm_90a", &published[2], 1) +
           ck_trial_run_known(device, edges, CK_LENGTH(edges)) +
           CK_RUN_TABLE(test_distribution, distributions) + cmocka_run_group_tests(tests, NULL, NULL);
}
