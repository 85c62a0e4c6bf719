/* Tensors written as `bf16[1,8,1024,64]` or `i32[16]:0..9`, and their seeded random elements. */
#pragma once

#include "base/error.h"
#include "protocol/view.h"

typedef struct {
    ck_view view; /* row-major */
    bool has_range;
    ck_scalar low;
    ck_scalar high;
} ck_random_tensor;

bool ck_random_tensor_parse(const char *text, ck_random_tensor *tensor, ck_error *error);

/* Without a range floats are standard normal, and integers uniform in 0..99. The elements depend only on the
 * seed, the name, the type and the range. */
void ck_random_tensor_fill(const ck_random_tensor *tensor, int64_t seed, const char *name, void *data);
