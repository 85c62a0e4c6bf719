/* Runs batches of random kernels against the reference evaluator. */
#pragma once

#include "tests/random/generator.h"
#include "tests/support/harness.h"

typedef struct {
    /* A device's id; "passes", to interpret the rewritten IR; or a GPU's target, only to compile for it. */
    const char *name;
    uint64_t first_seed;
    uint64_t count;
} ck_random_batch;

typedef struct {
    ck_random_kernel (*make)(ck_arena *arena, uint64_t seed, int plane_dim);
    /* Its results are exact, and its schedules are meant to be taken as stated, though a few may not fit. */
    bool is_exact;
    const ck_random_batch *quick_batches;
    size_t quick_count;
} ck_random_suite;

/* Runs the quick batches, or the one that the arguments DEVICE FIRST_SEED COUNT give. It prints each kernel
 * that is wrong, and the kernel of a batch of one. */
int ck_random_main(const ck_random_suite *suite, int argc, char **argv);
