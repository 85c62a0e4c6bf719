/* The reference evaluator: interprets the checker's IR as it comes, with floats in f64, and shares no pass or
 * lowering with any target. */
#pragma once

#include "codegen/frontend.h"

/* `words` are a binding's, with host addresses set; new outputs and scratch are zeros. */
bool ck_reference_run(const ck_instance *instance, const uint64_t *words, ck_error *error);
