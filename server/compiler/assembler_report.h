/* Adds what a vendor's assembler made of each pass to a program's report. */
#pragma once

#include <cJSON.h>

#include "server/compiler/toolchain.h"

/* Adds "registers", "spill_bytes", "stack_bytes" and "warnings" to the report of the pass with that entry. */
typedef void ck_pass_reader(ck_arena *arena, const ck_binary *binary, const char *entry, cJSON *pass);

/* The binary's report, with `read` applied to each of its "passes". */
const char *ck_assembler_report_merge(ck_arena *arena, const ck_plan *plan, const ck_binary *binary,
                                      ck_pass_reader *read);

/* For what `ptxas -v` prints. Spills are the bytes stored plus those loaded. The warnings are the C75xx ones:
 * wgmma serialised, setmaxnreg ignored and their like. */
ck_pass_reader ck_assembler_log_read;
