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

/* Whether the elements lie in row-major order with no gaps. The offset may be anything. */
bool ck_view_is_dense(const ck_view *view);

/* The part of the storage that the view reaches, in bytes: from *first up to *end, or both 0 when it has no
 * elements. *first is negative for a view that starts before its storage. False when a place overflows. */
bool ck_view_span(const ck_view *view, int64_t *first_bytes, int64_t *end_bytes);

/* False only when no two elements share a place. Exact, but for very large interleaved views, for which it
 * says true. For a view that has a span. */
bool ck_view_may_overlap(const ck_view *view);

/* Copy between a view's storage and its elements in row-major order. */
void ck_view_gather(const ck_view *view, const void *storage, void *dense);
void ck_view_scatter(const ck_view *view, void *storage, const void *dense);
