/* Compares a device's output with the reference evaluator's. */
#pragma once

#include "codegen/frontend.h"

/* A float may be off by  relative * |expected| + of_typical * typical + absolute,  where `typical` is the
 * root mean square of the finite expected values. NaNs and infinities must be in the same places. */
typedef struct {
    double relative;
    double of_typical;
    double absolute;
    double off_by_one_share; /* of integers, which are otherwise exact */
    const char *reason;      /* for people; a string literal */
} ck_tolerance;

/* What rounding can explain in an output of this type, given the types that the kernel works in. */
bool ck_tolerance_find(const ck_instance *instance, ck_dtype output, ck_tolerance *tolerance,
                       ck_error *error);

/* A tensor in the host's memory. `storage` is where the view's offset counts from. */
typedef struct {
    const ck_view *view;
    const void *storage;
} ck_host_tensor;

typedef struct {
    int64_t wrong_count;
    double worst_share; /* the greatest difference over what was allowed there; above 1 is wrong */
    char
        description[256]; /* such as "3 of 640 differ; the worst is [2, 17]: 0.5, not 0.25 (allowed 0.002)" */
} ck_difference;

/* Whether they agree. Both have one type and shape, and any strides. */
bool ck_compare(ck_host_tensor actual, ck_host_tensor expected, const ck_tolerance *tolerance,
                ck_difference *difference);

/* How far element number `element`, in row-major order, lies from the start of the storage, in elements. */
int64_t ck_view_locate(const ck_view *view, int64_t element);
