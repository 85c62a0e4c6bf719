/* Holds a device, or the shared passes, to the reference evaluator's answer for a random kernel. */
#pragma once

#include "tests/random/generator.h"
#include "tests/support/harness.h"

typedef enum {
    CK_VERDICT_RIGHT,
    CK_VERDICT_TOO_LARGE, /* for the device under its first schedule, which is the one that the reference runs
                           */
    CK_VERDICT_WRONG,     /* the trial's error says how */
    CK_VERDICT_COUNT
} ck_verdict;

/* With no device, the IR after the shared passes is interpreted in place of generated code. */
ck_verdict ck_random_kernel_judge(ck_trial *trial, const char *device, ck_random_kernel kernel);
