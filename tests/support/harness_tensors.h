/* The harness's notation for tensors, which harness.h describes. */
#pragma once

#include "tests/support/harness.h"

typedef struct {
    ck_trial_tensor tensor;
    int same_as; /* the earlier tensor whose storage this one shares, or -1 */
    ck_scalar grain;
    bool has_specials;
    bool has_range;
    ck_scalar range[2];
    int data_count;
    ck_scalar *data;
} ck_tensor_sketch;

/* Reads up to CK_MAX_TENSORS. Each gets its `bytes`, but no `start`. */
bool ck_sketches_parse(ck_arena *arena, const char *text, ck_tensor_sketch *sketches, int *count,
                       ck_error *error);

/* Writes the elements of the view, and no others. */
void ck_sketch_fill(const ck_tensor_sketch *sketch, uint64_t seed, unsigned char *storage);
