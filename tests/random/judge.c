#include "tests/random/judge.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "codegen/backend.h"
#include "codegen/bind/facts.h"
#include "codegen/ir/validate.h"
#include "codegen/passes/passes.h"

enum {
    ONE_FAR_IN = 7
};

typedef enum {
    RIGHT,
    TOO_LARGE,
    WRONG,
    VERDICT_COUNT
} verdict;

static const ck_random_suite *running;

static bool compare_exactly(ck_trial *trial)
{
    for (int at = 0; at < trial->binding.tensor_count; at++) {
        const ck_trial_tensor *tensor = &trial->tensors[at];
        if (trial->binding.tensors[at].role != CK_TENSOR_OUTPUT ||
            strncmp(tensor->name, CK_ROUNDED_PREFIX, strlen(CK_ROUNDED_PREFIX)) == 0)
            continue;
        ck_host_tensor actual = {&tensor->view, trial->memory[CK_TRIAL_ACTUAL] + tensor->start};
        ck_host_tensor expected = {&tensor->view, trial->memory[CK_TRIAL_EXPECTED] + tensor->start};
        ck_difference difference;
        if (!ck_compare(actual, expected, &(ck_tolerance){0}, &difference))
            return ck_fail(&trial->error, CK_ERROR_INTERNAL, "in '%s', %s", tensor->name,
                           difference.description);
    }
    return ck_trial_compare(trial);
}

static bool run_and_narrow(ck_pass *pass, ck_error *error)
{
    if (!ck_passes_run(pass, error))
        return false;
    ck_pass_narrow(pass);
    return ck_pass_validate(pass, "narrow", error);
}

/* Has the kernel compiled as it would be for huge sizes and strides, in 64 bits throughout. */
static void assume_far(ck_trial *trial)
{
    const ck_description *description = trial->instance.description;
    ck_launch_facts facts = ck_facts_decode(&trial->arena, description, trial->instance.facts);
    for (int at = 0; at < description->symbol_count; at++)
        facts.symbols[at].is_small = false;
    for (int at = 0; at < description->measure_count; at++) {
        if (facts.measures[at].kind == CK_MEASURE_SMALL)
            facts.measures[at].kind = CK_MEASURE_LARGE;
    }
    for (int at = 0; at < description->tensor_count; at++)
        facts.tensors[at].is_near = false;
    trial->instance.facts = ck_facts_encode(&trial->arena, description, &facts);
}

static bool run_and_compare(ck_trial *trial, const char *device)
{
    if (!ck_trial_run_reference(trial) ||
        !(device ? ck_trial_run_device(trial) : ck_trial_run_rewritten(trial, run_and_narrow)))
        return false;
    return running->is_exact ? compare_exactly(trial) : ck_trial_compare(trial);
}

static verdict judge(ck_trial *trial, const char *device, ck_random_kernel kernel, bool is_far)
{
    if (!ck_trial_bind(trial, device ? device : "cpu", kernel.params, kernel.tensors))
        return WRONG;
    if (is_far)
        assume_far(trial);
    /* The library's own schedules must always fit. */
    bool may_not_fit = running->is_exact || strstr(kernel.params, "\"schedule\"");
    if (device && !ck_trial_compile(trial))
        return may_not_fit && strstr(trial->error.message, CK_TILES_DO_NOT_FIT) ? TOO_LARGE : WRONG;
    /* The floats of an exact kernel are sized for its own tiles. */
    if (device && running->is_exact && strstr(trial->program.report, "schedules_passed_over"))
        return TOO_LARGE;
    bool only_compiles = device && ck_target_find(device) && trial->instance.target->family != CK_FAMILY_CPU;
    return (only_compiles ? ck_trial_build(trial) : run_and_compare(trial, device)) ? RIGHT : WRONG;
}

static void test_batch(void **state)
{
    const ck_random_batch *row = *state;
    const char *device = strcmp(row->name, "passes") == 0 ? NULL : row->name;
    if (device)
        ck_trial_require(device);
    const ck_target *target = ck_trial_target(device ? device : "cpu");
    assert_non_null(target);
    uint64_t counts[VERDICT_COUNT] = {0};
    for (uint64_t seed = row->first_seed; seed < row->first_seed + row->count; seed++) {
        CK_AUTO(ck_trial) trial = {0};
        ck_random_kernel kernel = running->make(&trial.arena, seed, target->plane_dim);
        verdict found = judge(&trial, device, kernel, seed % ONE_FAR_IN == 0);
        counts[found]++;
        if (found == WRONG)
            printf("seed %" PRIu64 ": %s (%s, column %d)\n", seed, trial.error.message, trial.error.pointer,
                   trial.error.column);
        if (found == WRONG || row->count == 1)
            printf("  %s\n %s\n", kernel.params, kernel.tensors);
        fflush(stdout);
    }
    printf("%s: %" PRIu64 " right, %" PRIu64 " too large, %" PRIu64 " wrong\n", row->name, counts[RIGHT],
           counts[TOO_LARGE], counts[WRONG]);
    assert_int_equal(counts[WRONG], 0);
    assert_true(counts[TOO_LARGE] <= (row->count + 9) / 10);
}

int ck_random_main(const ck_random_suite *suite, int argc, char **argv)
{
    running = suite;
    if (argc == 1)
        return ck_run_table("quick", test_batch, suite->quick_batches, sizeof(ck_random_batch),
                            suite->quick_count);
    if (argc != 4) {
        fprintf(stderr, "usage: %s [DEVICE FIRST_SEED COUNT]\n", argv[0]);
        return 2;
    }
    const ck_random_batch asked[] = {{argv[1], strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10)}};
    return CK_RUN_TABLE(test_batch, asked);
}
