/* Spells single elements in the part of C that CUDA C++ shares, over kernels/tile/prelude/scalar.h.
 * Strings live in the arena or for ever. */
#pragma once

#include "codegen/ir/ir.h"

/* "bool", "i8" to "u64", "f32", "f64"; "f16", "bf16", "e4m3" and "e5m2" are unsigned integers of their bits.
 */
const char *ck_spell_type(ck_dtype type);

/* Exact, and safe as an operand. */
const char *ck_spell_constant(ck_arena *arena, ck_dtype type, ck_scalar value);

/* An elementwise node on operands that are names, constants, calls or subscripts; each may be written more
 * than once. The result is not safe as an operand: assign it to a variable of the node's type. It leaves out
 * the tests that the operands' ranges make needless, as in a floor division of numbers that are not negative.
 */
const char *ck_spell_map(ck_arena *arena, const ck_node *node, const char *const *operands);

/* The same for a REDUCE's or a SCAN's `combine`. */
const char *ck_spell_combine(ck_arena *arena, ck_op combine, ck_dtype type, const char *left,
                             const char *right);

/* The same for a CAST. */
const char *ck_spell_cast(ck_arena *arena, ck_dtype to, ck_dtype from, const char *value);
