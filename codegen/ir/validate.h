/* Checks what ir.h and ops.h promise, so that a faulty rewrite fails one request where it went wrong. */
#pragma once

#include "codegen/ir/ir.h"

/* Operands are made before they are read and are in scope, and types and axes follow their operation's rule.
 * The error is `internal`, and names `after`: the step that ran last. */
bool ck_pass_validate(const ck_pass *pass, const char *after, ck_error *error);
