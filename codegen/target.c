#include "codegen/target.h"

#include <string.h>

#include "kernels/embedded.h"

#define NVIDIA(architecture, shared_kib)                                                 \
    .name = (architecture), .family = CK_FAMILY_CUDA, .plane_dim = 32, .max_planes = 32, \
    .shared_bytes = (shared_kib)*1024, .registers = 65536

#define AMD(architecture, lanes, release)                                                                \
    .name = (architecture), .family = CK_FAMILY_HIP, .plane_dim = (lanes), .max_planes = 1024 / (lanes), \
    .shared_bytes = 64 * 1024, .registers = 131072, .first_rocm = (release)

#define AMPERE .matrices = ck_ampere_matrices, .has_async_copy = true
#define ADA .matrices = ck_ada_matrices, .has_async_copy = true

const ck_target ck_targets[] = {
    {.name = "cpu",
     .family = CK_FAMILY_CPU,
     .typical_cores = 8,
     .plane_dim = 32,
     .max_planes = 32,
     .matrices = ck_no_matrices},
    {NVIDIA("sm_75", 64), .typical_cores = 40, .matrices = ck_turing_matrices},
    {NVIDIA("sm_80", 163), .typical_cores = 108, AMPERE},
    {NVIDIA("sm_86", 99), .typical_cores = 84, AMPERE},
    {NVIDIA("sm_87", 163), .typical_cores = 16, AMPERE},
    {NVIDIA("sm_88", 99), .typical_cores = 16, AMPERE},
    {NVIDIA("sm_89", 99), .typical_cores = 128, ADA},
    /* An H100 with an A100's facts, so that it runs the source that an A100 would get. */
    {NVIDIA("sm_90", 163), .typical_cores = 132, AMPERE},
    {NVIDIA("sm_90a", 227), .typical_cores = 132, .matrices = ck_hopper_matrices, .has_async_copy = true,
     .has_bulk_copy = true},
    {NVIDIA("sm_100", 227), .typical_cores = 148, ADA, .widens_fp8 = true},
    {NVIDIA("sm_103", 227), .typical_cores = 148, ADA, .widens_fp8 = true},
    {NVIDIA("sm_110", 227), .typical_cores = 20, ADA, .widens_fp8 = true},
    {NVIDIA("sm_120", 99), .typical_cores = 170, ADA},
    {NVIDIA("sm_121", 99), .typical_cores = 48, ADA},
    {AMD("gfx90a", 64, 500), .typical_cores = 104, .matrices = ck_cdna_matrices},
    {AMD("gfx942", 64, 600), .typical_cores = 304, .matrices = ck_cdna_matrices},
    {AMD("gfx1100", 32, 505), .typical_cores = 48, .matrices = ck_rdna_matrices},
    {0},
};

const ck_target *ck_target_find(const char *name)
{
    for (const ck_target *target = ck_targets; target->name; target++) {
        if (strcmp(target->name, name) == 0)
            return target;
    }
    return NULL;
}

ck_target ck_target_without(const ck_target *target, uint32_t without)
{
    ck_target copy = *target;
    copy.without |= without;
    return copy;
}

#define PATH(id) CK_FAST_BIT(CK_FAST_##id)

static uint32_t fast_paths_of_chip(const ck_target *target)
{
    uint32_t paths =
        PATH(WIDE_ACCESS) | PATH(PACKED_CODES) | PATH(TILE_SKIPPING) | PATH(WHOLE_TILES) | PATH(PREFETCH);
    if (target->family == CK_FAMILY_CPU)
        return paths | PATH(BLOCKED_DOT) | PATH(TRANSPOSE) | PATH(GATHER) | PATH(STREAMING_STORE) |
               PATH(PERSISTENT);
    paths |= PATH(BANDS) | PATH(MASK_ONCE) | PATH(APPROXIMATE_MATH) | PATH(FUSED_SCALE) |
             PATH(FAST_DIVISION) | PATH(NEAR_SHUFFLE);
    paths |= PATH(STORE_PANELS) | PATH(PACKED_ROWS) | PATH(PARTIAL_RESULTS) | PATH(TILE_BOUNDS);
    CK_EACH_INSTRUCTION (row, target)
        paths |= CK_FAST_BIT(row->form->fast_path) | PATH(REPACK);
    if (target->has_async_copy)
        paths |= PATH(CP_ASYNC);
    if (paths & PATH(WGMMA))
        paths |= PATH(OVERLAP);
    if (target->has_bulk_copy)
        paths |= PATH(TMA_LOAD) | PATH(TMA_STORE) | PATH(LOADER_WALK) | PATH(LOADER_COPY) | PATH(PERSISTENT);
    return paths;
}

bool ck_target_has_matrices(const ck_target *target, ck_fast_path_id id)
{
    return fast_paths_of_chip(target) & CK_FAST_BIT(id);
}

bool ck_target_multiplies(const ck_target *target, ck_dtype type, ck_precision precision)
{
    CK_EACH_INSTRUCTION (row, target) {
        if (row->type == type && row->precision <= precision)
            return true;
    }
    return false;
}

uint32_t ck_target_fast_paths(const ck_target *target)
{
    uint32_t paths = fast_paths_of_chip(target) & ~target->without;
    if (!(paths & PATH(WGMMA)))
        paths &= ~(PATH(TMA_LOAD) | PATH(TMA_STORE) | PATH(OVERLAP));
    if (!(paths & PATH(TMA_LOAD)) && target->family != CK_FAMILY_CPU)
        paths &= ~(PATH(LOADER_WALK) | PATH(PERSISTENT));
    if (!(paths & PATH(TMA_LOAD)) || !(paths & PATH(CP_ASYNC)))
        paths &= ~PATH(LOADER_COPY);
    if (!(paths & PATH(WIDE_ACCESS)))
        paths &= ~(PATH(PACKED_CODES) | PATH(STREAMING_STORE) | PATH(REPACK));
    if (!(paths & PATH(WIDE_ACCESS)) || !(paths & PATH(STORE_PANELS)))
        paths &= ~PATH(PACKED_ROWS);
    return paths;
}

void ck_target_write_prelude(const ck_target *target, ck_text *prelude)
{
    ck_text_format(prelude, "#define PLANE_LANES %d\n\n", target->plane_dim);
    ck_text_add(prelude, ck_embedded_text("prelude/words.cuh"));
    ck_text_add(prelude, ck_embedded_text("prelude/scalar.h"));
    ck_text_add(prelude,
                ck_embedded_text(target->family == CK_FAMILY_HIP ? "prelude/hip.cuh" : "prelude/cuda.cuh"));
    ck_text_add(prelude, ck_embedded_text("prelude/gpu.cuh"));
    if (target->has_bulk_copy)
        ck_text_add(prelude, ck_embedded_text("prelude/hopper.cuh"));
}
