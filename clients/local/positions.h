/* The binder knows tensors by their storages and offsets, and a caller has only addresses. */
#pragma once

#include "base/common.h"

/* The bytes that a tensor reaches, from its element [0, ..., 0]. Both are 0 if it is empty. */
typedef struct {
    int64_t first;
    int64_t end;
    bool is_written;
} ck_reach;

/* Where a tensor lies, as far as the binder may know: in which shared storage, or 0, and how many bytes
 * after a multiple of 16 that is before all of that storage. */
typedef struct {
    uint64_t storage;
    int64_t offset_bytes;
} ck_position;

/* Tensors whose bytes overlap share a storage, if one of them is written. */
void ck_find_positions(const ck_reach *reaches, void *const *addresses, int count, ck_position *positions);
