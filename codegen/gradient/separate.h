/* Which passes a gradient takes, and what it keeps between them. */
#pragma once

#include "codegen/gradient/derived.h"

/* A set of groups. */
typedef uint32_t ck_groups;

typedef struct {
    ck_write_list writes; /* of the results; none in a pass that only stores */
    ck_axes axes;
    ck_groups needs; /* all that must run before it */
    bool has_product;
    ck_axes scanned[2]; /* forwards and backwards */
} ck_group;

typedef struct {
    ck_node *value;
    int group;
} ck_stored;

typedef struct {
    int group_count;
    ck_group groups[CK_MAX_PASSES];
    int stored_count;
    ck_stored stored[CK_MAX_SCRATCH_TENSORS];
} ck_separation;

void ck_separate(ck_derived *derived, int most_groups, ck_separation *plan);
