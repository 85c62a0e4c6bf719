/* What the CUDA and HIP devices do alike with a binary and its plan. */
#pragma once

#include "server/device/device.h"

typedef struct {
    ck_arena arena;
    const ck_plan *plan;
    const void *image; /* drivers read it in place: it is aligned for that, and lasts as long as the module */
    void *handle;      /* these two are the driver's */
    void *entries[CK_MAX_PASSES];
} ck_gpu_module;

ck_gpu_module *ck_gpu_module_create(const void *binary, size_t bytes, const ck_plan *plan);
void ck_gpu_module_destroy(ck_gpu_module *module);

typedef struct {
    const ck_pass_plan *pass;
    void *entry;
    const uint64_t *words;
    uint64_t cubes; /* at least 1 */
    /* Places for the pass's maps, then its parameters, then NULL, so that the simulator can count them. A
     * driver copies as many bytes as each parameter has, which are a word's low ones. */
    void *arguments[CK_MAX_MAPS + CK_MAX_PARAMETERS + 1];
} ck_gpu_launch;

typedef bool ck_gpu_launcher(ck_device *device, ck_gpu_launch *launch, ck_error *error);

/* Gives `launcher` each pass that has any cubes, and then ends what `permit` allowed. */
bool ck_gpu_launch_passes(ck_device *device, const ck_module *module, const uint64_t *words,
                          ck_gpu_launcher *launcher, ck_error *error);

/* A `limit` error if the launch has more cubes than that. */
bool ck_gpu_check_cubes(const ck_gpu_launch *launch, uint64_t most, ck_error *error);

/* Sets the id, target and toolchain. `kind` starts the id of a real GPU, and is NULL for a simulated one. */
void ck_gpu_name(ck_device_info *info, const char *kind, int ordinal, const ck_target *target);
