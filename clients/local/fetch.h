/* Asks the daemon for a call's binary and plan. */
#pragma once

#include "clients/local/call.h"
#include "protocol/tensor.h"

typedef struct {
    const ck_plan *plan;
    const ck_scratch_plan *scratch; /* NULL for none */
    ck_bytes binary;
    const char *key;
    const char *json; /* for cubek_binding_json */
    bool has_tunings; /* other sizes may then get other code */
} ck_fetched_code;

/* The result is in the arena. Without `allows_prepasses`, it has no scratch plan. */
bool ck_fetch_code(ck_arena *arena, const cubek_kernel *kernel, const ck_read_call *read,
                   const ck_binding *binding, bool allows_prepasses, ck_fetched_code *code,
                   cubek_error *error);
