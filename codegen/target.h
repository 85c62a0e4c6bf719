/* What the compiler knows of each chip. Passes ask about these facts, never about a name. */
#pragma once

#include "base/text.h"

typedef enum {
    CK_FAMILY_CPU,
    CK_FAMILY_CUDA,
    CK_FAMILY_HIP
} ck_family;

typedef struct {
    const char *name; /* TARGET in the language, and the vendor compiler's architecture */
    ck_family family;
    int plane_dim;
    int max_planes;        /* in a cube, a loader group included */
    int shared_bytes;      /* the most that one cube may have */
    int registers;         /* of 32 bits, that all the units of a cube share; on AMD at least these */
    int first_rocm;        /* the first release that compiles for it, as 100 * major + minor */
    bool has_plane_matrix; /* mma.sync and ldmatrix */
    bool has_mfma;
    bool has_group_matrix; /* wgmma */
    bool has_async_copy;   /* cp.async */
    bool has_bulk_copy;    /* TMA */
} ck_target;

/* Ended by a row whose name is NULL. Of two rows that run on one chip, the later suits it better. */
extern const ck_target ck_targets[];

/* NULL for an unknown name. */
const ck_target *ck_target_find(const char *name);

/* Adds the primitives that a GPU's generated source may call. */
void ck_target_write_prelude(const ck_target *target, ck_text *prelude);
