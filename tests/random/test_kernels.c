/* Random kernels against the reference evaluator. For a longer run, or to see one kernel again:
 *
 *     random_kernels DEVICE FIRST_SEED COUNT       DEVICE is a device's id, or "passes" */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/random/judge.h"

#include <cmocka.h>

typedef struct {
    const char *name;
    uint64_t first_seed;
    uint64_t count;
} batch;

static const batch quick_batches[] = {
    {"passes", 0, 400},
    {"cpu", 1000, 12},
    {"sim:sm_90a", 2000, 8},
};

static void test_batch(void **state)
{
    const batch *row = *state;
    const char *device = strcmp(row->name, "passes") == 0 ? NULL : row->name;
    if (device)
        ck_trial_require(device);
    uint64_t counts[CK_VERDICT_COUNT] = {0};
    for (uint64_t seed = row->first_seed; seed < row->first_seed + row->count; seed++) {
        CK_AUTO(ck_trial) trial = {0};
        ck_random_kernel kernel = ck_random_kernel_make(&trial.arena, seed);
        ck_verdict verdict = ck_random_kernel_judge(&trial, device, kernel);
        counts[verdict]++;
        if (verdict == CK_VERDICT_WRONG)
            printf("seed %" PRIu64 ": %s (%s, column %d)\n", seed, trial.error.message, trial.error.pointer,
                   trial.error.column);
        if (verdict == CK_VERDICT_WRONG || row->count == 1)
            printf("  %s\n %s\n", kernel.params, kernel.tensors);
        fflush(stdout);
    }
    printf("%s: %" PRIu64 " right, %" PRIu64 " too large, %" PRIu64 " wrong\n", row->name,
           counts[CK_VERDICT_RIGHT], counts[CK_VERDICT_TOO_LARGE], counts[CK_VERDICT_WRONG]);
    assert_int_equal(counts[CK_VERDICT_WRONG], 0);
    assert_true(counts[CK_VERDICT_TOO_LARGE] <= (row->count + 9) / 10);
}

int main(int argc, char **argv)
{
    if (argc == 1)
        return CK_RUN_TABLE(test_batch, quick_batches);
    if (argc != 4) {
        fprintf(stderr, "usage: %s [DEVICE FIRST_SEED COUNT]\n", argv[0]);
        return 2;
    }
    const batch asked[] = {{argv[1], strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10)}};
    return CK_RUN_TABLE(test_batch, asked);
}
