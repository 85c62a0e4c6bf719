/* The reference evaluator: interprets the checker's IR as it comes, with floats in f64, and shares no pass or
 * lowering with any target. */
#pragma once

#include "codegen/frontend.h"

/* `words` are a binding's, with host addresses set; new outputs and scratch are zeros. */
bool ck_reference_run(const ck_instance *instance, const uint64_t *words, ck_error *error);

/* Interprets one pass at any point before a back end has changed it, so that a rewrite can be tested on its
 * own. It also holds the pass to its claims: a value outside its `range`, or a WHERE whose `may` or `must` is
 * untrue, is an `internal` error. */
bool ck_reference_run_pass(const ck_pass *pass, const uint64_t *words, ck_error *error);
