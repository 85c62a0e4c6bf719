/* Derived kernels: a gradient, or a forward that saves its reductions for one.
 *
 *     flatten          the forward's passes become one flow of pure values (flow.h)
 *     differentiate    the flow gains the gradient of each value, last value first
 *     separate         each gradient gets a pass whose grid is its own axes, and what they share is stored
 *
 * The first two give a single formula, which the reference evaluator runs as it stands. The third hands its
 * passes to codegen/formula/. */
#pragma once

#include "base/text.h"
#include "codegen/formula/cut.h"
#include "codegen/frontend.h"

/* Lives in the arena, and keeps the error for the functions below. */
typedef struct ck_derived ck_derived;

/* NULL on failure. */
ck_derived *ck_derive(ck_arena *arena, const ck_instance *instance, ck_error *error);

/* A new pass that does all the work. */
ck_pass *ck_derived_formula(ck_derived *derived);
/* The pass whose words and tensors the cut's passes start from. */
ck_pass *ck_derived_frame(ck_derived *derived);
bool ck_derived_cut(ck_derived *derived, ck_cut *cut);

/* The tensors, by number, that a store along all their dimensions is sure to fill. */
uint64_t ck_derived_coverable(const ck_derived *derived);
/* Adds to the lists "saved" and "atomic" of a gradient's report. */
void ck_derived_report(const ck_derived *derived, cJSON *report);
/* As statements in the style of the language. */
void ck_derived_print(ck_derived *derived, ck_text *text);
