/* Which of the target's matrix instructions a dot may use, by its types and its precision. */
#pragma once

#include "codegen/ir/ir.h"

/* `operands` are the dot's, perhaps swapped. */
bool ck_instruction_suits(const ck_pass *pass, const ck_matrix_instruction *row, const ck_node *dot,
                          ck_node *const *operands);

/* The fastest that suits it, or NULL. */
const ck_matrix_instruction *ck_instruction_for(const ck_pass *pass, const ck_node *dot);
