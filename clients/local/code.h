/* The code that a kernel has loaded, by device and facts. */
#pragma once

#include "clients/local/call.h"

typedef struct {
    ck_local_device *device;
    ck_module *module;
    uint64_t covered_tensors;       /* as in its plan */
    const ck_scratch_plan *scratch; /* NULL for none */
    const char *json;
} ck_loaded_code;

/* Asks the daemon unless it is loaded already. It lasts as long as the launcher. */
const ck_loaded_code *ck_code_find(cubek_kernel *kernel, const ck_read_call *read, const ck_binding *binding,
                                   bool allows_prepasses, cubek_error *error);

void ck_code_unload_all(cubek_kernel *kernel);
