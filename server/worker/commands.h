/* Carries out a turn's commands on a device. */
#pragma once

#include "server/registry.h"
#include "server/worker/mappings.h"
#include "server/worker/worker.h"

typedef struct {
    ck_device *device;
    ck_text slabs;   /* of ck_slab, by number; one with no bytes is absent */
    ck_text modules; /* of ck_module *, by slot */
    ck_registry recordings;
    ck_kept_files kept_files;
    const ck_plan *next_plan;
    ck_descriptors descriptors; /* that came with the turn */
    ck_text results;
    int new_descriptor; /* to go with the answer, or -1 */
} ck_executor;

bool ck_command_run(ck_executor *executor, const ck_command *command, ck_bytes data, ck_error *error);
