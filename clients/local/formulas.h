/* The shapes of a call's outputs as formulas of its sizes, for frameworks that trace with symbolic ones. */
#pragma once

#include "base/text.h"
#include "codegen/frontend.h"

/* Appends the list that cubek_output_formulas gives. Requirements are left to the launch. */
bool ck_write_output_formulas(ck_arena *arena, const ck_description *description, const ck_call *call,
                              ck_text *text, ck_error *error);
