/* Random gradients, against finite differences in f64. On a device they are also held to the reference
 * evaluator's. For a longer run, or to see one again: random_gradients DEVICE|reference FIRST_SEED COUNT */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "codegen/backend.h"
#include "codegen/misfit.h"
#include "tests/random/judge.h"
#include "tests/random/smooth.h"

static bool is_right(const char *device, const ck_gradient_call *call, const char *type, ck_trial *trial)
{
    if (!ck_gradient_has_the_slopes(call, &trial->error))
        return false;
    return strcmp(device, "reference") == 0 ||
           (ck_gradient_bind(trial, device, call, type, NULL) && ck_trial_check(trial) &&
            ck_gradient_agrees_when_saved(trial, call, type));
}

static void test_batch(void **state)
{
    const ck_random_batch *row = *state;
    if (strcmp(row->name, "reference") != 0)
        ck_trial_require(row->name);
    uint64_t too_large = 0;
    uint64_t wrong = 0;
    for (uint64_t seed = row->first_seed; seed < row->first_seed + row->count; seed++) {
        CK_AUTO(ck_trial) trial = {.size_of_terms = 1};
        ck_gradient_call call = ck_random_smooth_make(&trial.arena, seed);
        bool has_failed = !is_right(row->name, &call, "f64", &trial);
        bool is_too_large = has_failed && (trial.error.kind == CK_ERROR_LIMIT ||
                                           strstr(trial.error.message, CK_TILES_DO_NOT_FIT));
        too_large += is_too_large;
        wrong += has_failed && !is_too_large;
        if (has_failed)
            printf("seed %" PRIu64 ": %s (%s, column %d)\n", seed, trial.error.message, trial.error.pointer,
                   trial.error.column);
        if (row->count == 1)
            printf("  %s\n  %s\n  %s\n", call.kernel, call.params, call.tensors);
        fflush(stdout);
    }
    printf("%s: %" PRIu64 " right, %" PRIu64 " too large, %" PRIu64 " wrong\n", row->name,
           row->count - too_large - wrong, too_large, wrong);
    assert_int_equal(wrong, 0);
    assert_true(too_large <= row->count / 10);
}

int main(int argc, char **argv)
{
    static const ck_random_batch batches[] = {
        {"reference", 0, 200}, {"cpu", 1000, 8}, {"sim:sm_90a", 2000, 2}};
    if (argc == 1)
        return CK_RUN_TABLE(test_batch, batches);
    if (argc != 4) {
        fprintf(stderr, "usage: %s [DEVICE|reference FIRST_SEED COUNT]\n", argv[0]);
        return 2;
    }
    const ck_random_batch asked[] = {{argv[1], strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10)}};
    return CK_RUN_TABLE(test_batch, asked);
}
