/* How a tensor's elements lie in its storage. */
#pragma once

#include "protocol/dtype.h"

enum {
    CK_MAX_RANK = 8
};

typedef struct {
    ck_dtype dtype;
    int rank;
    int64_t shape[CK_MAX_RANK];
    int64_t strides[CK_MAX_RANK]; /* in elements; may be zero or negative */
    int64_t offset;               /* of element [0, ..., 0], in elements */
} ck_view;

/* Sets row-major strides and no offset. False when the size in bytes would pass 2^62. */
bool ck_view_make_dense(ck_view *view);

/* For a view whose shape ck_view_make_dense would accept. */
int64_t ck_view_elements(const ck_view *view);
