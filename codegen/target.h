/* What the compiler knows of each chip. Passes ask about these facts, never about a name. */
#pragma once

#include "base/text.h"
#include "codegen/matrices.h"

typedef enum {
    CK_FAMILY_CPU,
    CK_FAMILY_CUDA,
    CK_FAMILY_HIP
} ck_family;

typedef struct {
    const char *name; /* TARGET in the language, and the vendor compiler's architecture */
    ck_family family;
    int plane_dim;
    int max_planes;    /* in a cube, a loader group included */
    int shared_bytes;  /* the most that one cube may have */
    int registers;     /* of 32 bits, that all the units of a cube share; on AMD at least these */
    int typical_cores; /* multiprocessors or threads of a common device, for a call that names none */
    int first_rocm;    /* the first release that compiles for it, as 100 * major + minor */
    const ck_matrix_instruction *matrices;
    bool has_async_copy; /* cp.async */
    bool has_bulk_copy;  /* TMA */
    bool widens_fp8;     /* its mma.sync of fp8 is made of conversions to f16, in registers */
    uint32_t features;   /* of a processor, as in processor.h; none in ck_targets */
    uint32_t without;    /* the fast paths that are turned off; none in ck_targets */
} ck_target;

/* Ended by a row whose name is NULL. Of two rows that run on one chip, the later suits it better. */
extern const ck_target ck_targets[];

/* NULL for an unknown name. */
const ck_target *ck_target_find(const char *name);

/* A copy that compiles without these fast paths too. It is no row of ck_targets, so compare targets by name.
 */
ck_target ck_target_without(const ck_target *target, uint32_t without);

/* The set of fast paths that code for the target may take: those that the chip has, less those that are
 * turned off and those that only serve one that is. */
uint32_t ck_target_fast_paths(const ck_target *target);

static inline bool ck_target_allows(const ck_target *target, ck_fast_path_id id)
{
    return ck_target_fast_paths(target) & CK_FAST_BIT(id);
}

/* Whether the chip has matrix instructions of this fast path, turned off or not. */
bool ck_target_has_matrices(const ck_target *target, ck_fast_path_id id);

/* The same for operands of this type, in a dot that asks for this precision. */
bool ck_target_multiplies(const ck_target *target, ck_dtype type, ck_precision precision);

/* Adds the primitives that a GPU's generated source may call. */
void ck_target_write_prelude(const ck_target *target, ck_text *prelude);
