/* Reads what `ptxas -v` prints. */
#pragma once

#include "base/arena.h"
#include "codegen/plan.h"

/* `report` with "registers", "spill_bytes" (stored plus loaded), "stack_bytes" and "warnings" added to each
 * of its "passes". The warnings are the C75xx ones: wgmma serialised, setmaxnreg ignored and their like. */
const char *ck_assembler_report_merge(ck_arena *arena, const char *report, const ck_plan *plan,
                                      const char *log);
