/* A table of gradients, each held to finite differences, and then to the reference evaluator on some devices.
 * Include it after cmocka.h. */
#pragma once

#include <string.h>

#include "tests/support/slopes.h"

typedef struct {
    const char *name;
    ck_gradient_call call;
    const char *runs;        /* as "cpu/f32 sim:sm_90a/bf16" */
    const char *expected[3]; /* in the first one's report; or not in it, after a "!" */
} ck_gradient_row;

static inline void ck_gradient_is_right(void **state)
{
    const ck_gradient_row *row = *state;
    ck_error error = {0};
    if (!ck_gradient_has_the_slopes(&row->call, &error))
        fail_msg("%s (%s)", error.message, error.pointer);
    for (const char *run = row->runs; *run; run += strspn(run, " ")) {
        char device[32] = {0};
        char type[8] = {0};
        assert_int_equal(sscanf(run, "%31[^/]/%7s", device, type), 2);
        ck_trial_require(device);
        CK_AUTO(ck_trial) trial = {0};
        ck_trial_assert(&trial, ck_gradient_bind(&trial, device, &row->call, type, NULL) &&
                                    ck_trial_check(&trial) &&
                                    ck_gradient_agrees_when_saved(&trial, &row->call, type));
        for (size_t at = 0; run == row->runs && at < CK_LENGTH(row->expected) && row->expected[at]; at++)
            ck_trial_assert_reported(&trial, row->expected[at]);
        run += strcspn(run, " ");
    }
}
