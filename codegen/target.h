/* What the compiler knows of each chip. Passes ask about these facts, never about a name. */
#pragma once

#include "base/common.h"

typedef enum {
    CK_FAMILY_CPU,
    CK_FAMILY_CUDA
} ck_family;

typedef struct {
    const char *name; /* TARGET in the language, and the vendor compiler's architecture */
    ck_family family;
    int plane_dim;
    int max_planes;        /* in a cube, a loader group included */
    int shared_bytes;      /* the most that one cube may have */
    bool has_plane_matrix; /* mma.sync */
    bool has_group_matrix; /* wgmma */
    bool has_bulk_copy;    /* TMA */
} ck_target;

/* Ended by a row whose name is NULL. */
extern const ck_target ck_targets[];

/* NULL for an unknown name. */
const ck_target *ck_target_find(const char *name);
