/* What `compile` and `cache.show` both say of a compiled kernel. */
#pragma once

#include "server/worker/wire.h"

/* Reads the param `emit` as a set. */
bool ck_emit_read(const cJSON *params, unsigned *wanted, ck_error *error);

/* Appends `"report":{...}` and a member for each thing wanted. Any thread may call. */
void ck_emit_write_json(ck_text *text, const ck_artifact *artifact, unsigned wanted);
