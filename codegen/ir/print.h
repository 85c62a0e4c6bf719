/* The IR as text, for people. */
#pragma once

#include "base/text.h"
#include "codegen/ir/ir.h"

void ck_pass_print(const ck_pass *pass, ck_text *text);
