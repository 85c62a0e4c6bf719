#include "codegen/target.h"

#include <string.h>

#define NVIDIA(architecture, shared_kib)                                                 \
    .name = (architecture), .family = CK_FAMILY_CUDA, .plane_dim = 32, .max_planes = 32, \
    .shared_bytes = (shared_kib)*1024, .has_plane_matrix = true

const ck_target ck_targets[] = {
    {.name = "cpu", .family = CK_FAMILY_CPU, .plane_dim = 32, .max_planes = 32},
    {NVIDIA("sm_80", 163)},
    {NVIDIA("sm_86", 99)},
    {NVIDIA("sm_89", 99)},
    {NVIDIA("sm_90a", 227), .has_group_matrix = true, .has_bulk_copy = true},
    {NVIDIA("sm_100", 227)},
    {NVIDIA("sm_120", 99)},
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
