/* A GPU that another part of this process owns, such as PyTorch. It has no stream or memory of its own: only
 * `zero`, `permit`, `launch`, `synchronize` and the calls for modules serve, and only during a visit. */
#pragma once

#include "server/device/device.h"

/* One vendor's way of lending. `table` is its ck_cuda_driver or ck_hip_runtime. */
typedef struct {
    /* The calling thread's context if it is on this GPU, else NULL, which stands for the GPU's usual one. */
    void *(*find_context)(const void *table, int ordinal);
    ck_device *(*borrow)(const void *table, int ordinal, void *context, ck_error *error);

    /* Work goes on the stream from the first until the second, which takes what the first gave, and leaves
     * the thread as it was found. One thread visits a device at a time. */
    intptr_t (*begin_visit)(ck_device *device, void *stream);
    void (*end_visit)(ck_device *device, intptr_t earlier);
} ck_lender;

extern const ck_lender ck_cuda_lender;
extern const ck_lender ck_hip_lender;
