/* A simulated multiprocessor, as the driver sees it. It runs a launch's cubes one after another. */
#pragma once

#include "base/error.h"
#include "codegen/target.h"
#include "kernels/tile/prelude/simulator/machine.h"

typedef struct {
    ck_sim_machine *machine;
    const ck_sim_entry *entry;
    const char *name;
    void *const *arguments;
    uint32_t cubes;
    uint32_t units;
    uint32_t shared_bytes;
    const uint64_t (*ranges)[2]; /* of global memory that it may touch */
    int range_count;
} ck_sim_launch;

typedef struct ck_sim_core ck_sim_core;

/* The seed decides the order of cubes, planes and lanes. */
ck_sim_core *ck_sim_core_create(const ck_target *target, uint64_t seed);
void ck_sim_core_destroy(ck_sim_core *core);

/* Stops at the first fault. */
bool ck_sim_core_run(ck_sim_core *core, const ck_sim_launch *launch, ck_error *error);
